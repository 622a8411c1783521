package main

import (
	"cmp"
	"database/sql"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	_ "github.com/go-sql-driver/mysql" // registers "mysql"
)

// collation is what one server knows about one collation.
type collation struct {
	name string
	// weights holds the WEIGHT_STRING of each character of the character set.
	weights map[rune]string
	// contractions holds the sequences that do not weigh the sum of their parts.
	contractions map[string]string
}

func (c *collation) charset() string {
	charset, _, _ := strings.Cut(c.name, "_")
	return charset
}

func (c *collation) isUCA() bool {
	return c.charset() == "utf8mb4" && !strings.Contains(c.name, "general")
}

// repertoire lists the planes in which some collation has explicit weights.
func repertoire() []rune {
	var runes []rune
	for r := range rune(unicode.MaxRune + 1) {
		if plane := r >> 16; utf8.ValidRune(r) && (plane <= 2 || plane == 14) {
			runes = append(runes, r)
		}
	}
	return runes
}

func readServer(dsn string, names []string) ([]*collation, error) {
	db, err := sql.Open("mysql", dsn)
	if err != nil {
		return nil, err
	}
	defer db.Close()
	var collations []*collation
	for _, name := range names {
		c := &collation{name: name, weights: map[rune]string{}, contractions: map[string]string{}}
		if err = c.readCharacters(db); err == nil && c.isUCA() {
			err = c.readContractions(db)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		collations = append(collations, c)
	}
	return collations, nil
}

func (c *collation) readCharacters(db *sql.DB) error {
	runes := repertoire()
	texts := make([]string, len(runes))
	for i, r := range runes {
		texts[i] = string(r)
	}
	weights, err := c.weigh(db, texts)
	if err != nil {
		return err
	}
	for i, r := range runes {
		// A character that latin1 lacks is converted to a question mark.
		if c.charset() != "latin1" || r == '?' || weights[i] != "?" {
			c.weights[r] = weights[i]
		}
	}
	return nil
}

// readContractions tries each letter and mark before its neighbours, the
// common accents and the middle dots, and then extends what it finds.
func (c *collation) readContractions(db *sql.DB) error {
	var heads []string
	for r := range rune(0x10000) {
		if mayContract(r) {
			heads = append(heads, string(r))
		}
	}
	for len(heads) > 0 {
		suspects, err := c.suspects(db, heads)
		if err != nil {
			return err
		}
		weights, err := c.weigh(db, suspects)
		if err != nil {
			return err
		}
		heads = nil
		for i, text := range suspects {
			_, size := utf8.DecodeLastRuneInString(text)
			head, last := text[:len(text)-size], text[len(text)-size:]
			if weights[i] != cmp.Or(c.contractions[head], c.predict(head))+c.predict(last) {
				c.contractions[text] = weights[i]
				heads = append(heads, text)
			}
		}
	}
	return nil
}

// suspects returns the extensions of the heads that start a contraction. One
// long string per head clears nearly all of them.
func (c *collation) suspects(db *sql.DB, heads []string) ([]string, error) {
	lines := make([]string, len(heads))
	for i, head := range heads {
		lines[i] = strings.Join(extensions(head), "0")
	}
	weights, err := c.weigh(db, lines)
	if err != nil {
		return nil, err
	}
	var suspects []string
	for i, head := range heads {
		if weights[i] != c.predict(lines[i]) {
			suspects = append(suspects, extensions(head)...)
		}
	}
	return suspects, nil
}

func mayContract(r rune) bool {
	return unicode.In(r, unicode.L, unicode.M) && !unicode.In(r, unicode.Han, unicode.Yi) && !isSyllable(r)
}

func extensions(head string) []string {
	texts := []string{head + "\u00b7", head + "\u0387"}
	for r := rune(0x300); r < 0x370; r++ {
		texts = append(texts, head+string(r))
	}
	first, _ := utf8.DecodeRuneInString(head)
	for r := first &^ 0xFF; r <= first|0xFF; r++ {
		if mayContract(r) {
			texts = append(texts, head+string(r))
		}
	}
	return texts
}

// predict returns the weights of a text if it holds no contraction.
func (c *collation) predict(text string) string {
	var b strings.Builder
	for _, r := range text {
		b.WriteString(c.weights[r])
	}
	return b.String()
}

// weigh returns the WEIGHT_STRING of each text.
func (c *collation) weigh(db *sql.DB, texts []string) ([]string, error) {
	query := fmt.Sprintf(`SELECT WEIGHT_STRING(CONVERT(CONVERT(UNHEX(h) USING utf8mb4) USING %s) COLLATE %s)
		FROM JSON_TABLE(?, '$[*]' COLUMNS (n FOR ORDINALITY, h TEXT PATH '$')) t ORDER BY n`, c.charset(), c.name)
	var weights []string
	for batch := range slices.Chunk(texts, 1000) {
		encoded := make([]string, len(batch))
		for i, text := range batch {
			encoded[i] = hex.EncodeToString([]byte(text))
		}
		array, err := json.Marshal(encoded)
		if err != nil {
			return nil, err
		}
		if weights, err = appendColumn(weights, db, query, string(array)); err != nil {
			return nil, err
		}
	}
	return weights, nil
}

func appendColumn(dst []string, db *sql.DB, query, arg string) ([]string, error) {
	rows, err := db.Query(query, arg)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var value string
		if err := rows.Scan(&value); err != nil {
			return nil, err
		}
		dst = append(dst, value)
	}
	return dst, rows.Err()
}
