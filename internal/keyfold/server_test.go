package keyfold

import (
	"database/sql"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/snowshard/snowshard/internal/testserver"
)

func TestMain(m *testing.M) { os.Exit(testserver.Main(m)) }

// farFirst starts the planes whose rows the server makes, all with an empty
// fold. A character there that had another would get a second row, and fail.
const farFirst = 0x30000

// uncovered calls i equal to j. It shows that the checks can fail.
const uncovered = "utf8mb3_roman_ci"

var (
	sharedPairs   = sync.OnceValue(unicodePairs)
	characterRows = sync.OnceValue(func() (rows []string) {
		for r := range characters {
			switch key := string(r); {
			case !Exact(key):
			case r < farFirst || fold(key) != "":
				rows = append(rows, fmt.Sprintf("(%d,x'%x',x'%x')", r, key, fold(key)))
			}
		}
		return rows
	})
)

func TestEqualUnderCollationFoldsAlike(t *testing.T) {
	for kind, want := range map[testserver.Kind]struct {
		newest     string
		collations int
	}{
		testserver.MySQL:   {"utf8mb4_0900_ai_ci", 17},
		testserver.MariaDB: {"utf8mb4_uca1400_ai_ci", 41},
	} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			db := testserver.NewDatabase(t, kind).Open(t)
			db.SetMaxOpenConns(1)
			exec(t, db, "SET max_heap_table_size = 1 << 30, tmp_table_size = 1 << 30, sort_buffer_size = 1 << 26")
			loadCharacters(t, db)
			loadPairs(t, db, want.newest)

			collations := coveredCollations(t, db, kind)
			require.GreaterOrEqual(t, len(collations), want.collations)
			for _, collation := range collations {
				t.Run(collation, func(t *testing.T) {
					assert.Empty(t, splitCharacters(t, db, collation))
					equal, split := comparePairs(t, db, collation)
					assert.Empty(t, split)
					bytewise := collation == "binary" || strings.HasSuffix(collation, "nopad_bin") || strings.HasSuffix(collation, "0900_bin")
					assert.Equal(t, bytewise, equal == 0, "only a bytewise collation has no equal pairs")
					t.Logf("%d equal pairs", equal)
				})
			}
			t.Run("a collation that is not covered fails", func(t *testing.T) {
				assert.NotEmpty(t, splitCharacters(t, db, uncovered))
				_, split := comparePairs(t, db, uncovered)
				assert.NotEmpty(t, split)
			})
		})
	}
}

func TestEqualInPostgresFoldsAlike(t *testing.T) {
	t.Parallel()
	db := testserver.NewDatabase(t, testserver.Postgres).Open(t)
	// citext compares the results of lower().
	collations := column(t, db, `SELECT collname FROM pg_collation
		WHERE collname IN ('C', 'C.utf8', 'en_US.utf8', 'und-x-icu', 'tr-x-icu', 'lt-x-icu')`)
	require.NotEmpty(t, collations)
	for _, collation := range collations {
		t.Run(collation, func(t *testing.T) {
			changed := column(t, db, fmt.Sprintf(`SELECT s || ' ' || lower(s) FROM (
				SELECT chr(n) COLLATE %q AS s FROM generate_series(1, 1114111) n WHERE n NOT BETWEEN 55296 AND 57343
				UNION ALL VALUES ('ΟΔΟΣ'), (U&'I\0307'), (U&'J\0301')) t WHERE lower(s) <> s`, collation))
			assert.GreaterOrEqual(t, len(changed), 26)
			for _, both := range changed {
				if upper, lower, _ := strings.Cut(both, " "); Exact(both) {
					assert.Equal(t, fold(upper), fold(lower), "%+q", both)
				}
			}
		})
	}
}

func TestEqualInSQLiteFoldsAlike(t *testing.T) {
	db := testserver.NewDatabase(t, testserver.SQLite).Open(t)
	for collation, want := range map[string]int{"NOCASE": 2 * 26, "RTRIM": 0x4FF} {
		classes := column(t, db, `WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < 0x4FF),
			k(s) AS (SELECT 'k' || char(n) || 'k' FROM c UNION ALL SELECT 'k' || char(n) || 'k  ' FROM c)
			SELECT group_concat(s, char(0x500)) FROM k GROUP BY s COLLATE `+collation+` HAVING count(*) > 1`)
		assert.Len(t, classes, want, collation)
		for _, class := range classes {
			keys := strings.Split(class, "\u0500")
			for _, key := range keys[1:] {
				assert.Equal(t, fold(keys[0]), fold(key), "%s: %+q", collation, keys)
			}
		}
	}
}

func coveredCollations(t *testing.T, db *sql.DB, kind testserver.Kind) []string {
	query := "SELECT collation_name FROM information_schema.collations"
	if kind == testserver.MariaDB {
		query = "SELECT full_collation_name FROM information_schema.collation_character_set_applicability"
	}
	return slices.DeleteFunc(column(t, db, query), func(name string) bool { return !Covers(name) })
}

// loadCharacters stores every Exact character with its fold.
func loadCharacters(t *testing.T, db *sql.DB) {
	exec(t, db, "CREATE TABLE chars (cp INT, s VARCHAR(1) CHARSET utf8mb4, f VARBINARY(32)) ENGINE MEMORY")
	insert(t, db, "chars", characterRows())
	var counter []string
	for n := range unicode.MaxRune>>8 + 1 {
		counter = append(counter, fmt.Sprintf("(%d)", n))
	}
	exec(t, db, "CREATE TABLE counter (n INT PRIMARY KEY)")
	insert(t, db, "counter", counter)
	exec(t, db, fmt.Sprintf(`INSERT INTO chars SELECT cp, CONVERT(UNHEX(LPAD(HEX(cp), 8, '0')) USING utf32), '' FROM (
		SELECT a.n * 256 + b.n AS cp FROM counter a, counter b WHERE a.n >= %d AND b.n < 256) t`, farFirst>>8))
	require.Equal(t, []string{"F48FBFBF"}, column(t, db, "SELECT HEX(s) FROM chars WHERE cp = 1114111"))
}

// loadPairs stores Exact look-alikes, each with whether its sides fold alike.
func loadPairs(t *testing.T, db *sql.DB, newest string) {
	pairs := slices.Clone(sharedPairs())
	random := rand.New(rand.NewPCG(3, 4))
	for _, collation := range []string{
		newest, "utf8mb4_unicode_520_ci", "utf8mb4_unicode_ci", "utf8mb4_general_ci", "latin1_swedish_ci", uncovered,
	} {
		pairs = append(pairs, readSpeller(t, db, collation).pairs(random, 4000)...)
	}
	var rows []string
	for _, p := range pairs {
		if p[0] != p[1] && Exact(p[0]) && Exact(p[1]) {
			rows = append(rows, fmt.Sprintf("(%d,x'%x',x'%x',%t)", slices.Max([]rune(p[0]+p[1])), p[0], p[1], fold(p[0]) == fold(p[1])))
		}
	}
	exec(t, db, "CREATE TABLE pairs (cp INT, a VARCHAR(99), b VARCHAR(99), alike BOOL) CHARSET utf8mb4 ENGINE MyISAM")
	insert(t, db, "pairs", rows)
}

func readSpeller(t *testing.T, db *sql.DB, collation string) *speller {
	// The bulk of Han, Hangul, Yi and private use has one spelling per character.
	rows, err := db.Query(fmt.Sprintf(`SELECT cp, WEIGHT_STRING(%s) FROM chars WHERE %s AND (cp < 0x3500
		OR cp BETWEEN 0x4E00 AND 0x4EFF OR cp BETWEEN 0xA4D0 AND 0xACFF OR cp BETWEEN 0xF900 AND 0xFFFF
		OR cp BETWEEN 0x1D400 AND 0x1D7FF OR cp BETWEEN 0x1F100 AND 0x1F2FF) ORDER BY cp`,
		collated("s", collation), storable("s", collation)))
	require.NoError(t, err)
	defer rows.Close()
	s := &speller{weights: map[rune]string{}, byWeight: map[string][]rune{}}
	var all []rune
	for rows.Next() {
		var r rune
		var weight string
		require.NoError(t, rows.Scan(&r, &weight))
		s.weights[r], s.byWeight[weight], all = weight, append(s.byWeight[weight], r), append(all, r)
	}
	require.NoError(t, rows.Err())
	s.varied = slices.DeleteFunc(all, func(r rune) bool {
		return len(s.byWeight[s.weights[r]]) == 1 && len(s.weights[r]) <= len(s.weights['a'])
	})
	return s
}

// splitCharacters returns classes of equal characters that have several folds.
func splitCharacters(t *testing.T, db *sql.DB, collation string) []string {
	s, where := collated("s", collation), storable("s", collation)
	if strings.HasPrefix(collation, "utf8mb4") || collation == "binary" {
		// Grouping a million rows is slow. All that sort from plane 4 on are
		// taken as one class, which is a stricter test, and one row stands for
		// those of them that fold to nothing.
		first, last := collated("_utf8mb4 x'F1808080'", collation), collated("_utf8mb4 x'F48FBFBF'", collation)
		far := fmt.Sprintf("%s BETWEEN %s AND %s", s, first, last)
		s, where = fmt.Sprintf("IF(%s, %s, %s)", far, first, s), fmt.Sprintf("f <> '' OR cp = 262144 OR NOT (%s)", far)
	}
	return column(t, db, fmt.Sprintf(`SELECT CONCAT(HEX(MIN(cp)), ' and ', HEX(MAX(cp))) FROM chars
		WHERE %s GROUP BY %s HAVING MIN(f) <> MAX(f) LIMIT 10`, where, s))
}

// comparePairs counts the equal pairs and returns those that fold apart.
func comparePairs(t *testing.T, db *sql.DB, collation string) (equal int, split []string) {
	from := fmt.Sprintf(" FROM pairs WHERE %s AND %s = %s", storable("CONCAT(a, b)", collation), collated("a", collation), collated("b", collation))
	require.NoError(t, db.QueryRow("SELECT COUNT(*)"+from).Scan(&equal))
	return equal, column(t, db, "SELECT CONCAT(HEX(a), ' = ', HEX(b))"+from+" AND NOT alike LIMIT 10")
}

func collated(expression, collation string) string {
	switch charset, _, _ := strings.Cut(collation, "_"); charset {
	case "binary":
		// When grouping, MariaDB cuts the result of CONVERT to one byte per character.
		return fmt.Sprintf("UNHEX(HEX(%s))", expression)
	case "utf8mb4":
		return fmt.Sprintf("%s COLLATE %s", expression, collation)
	default:
		return fmt.Sprintf("CONVERT(%s USING %s) COLLATE %s", expression, charset, collation)
	}
}

// storable is the condition that the collation's character set has the text.
func storable(expression, collation string) string {
	switch charset, _, _ := strings.Cut(collation, "_"); charset {
	case "ascii":
		return "cp < 128"
	case "latin1":
		return fmt.Sprintf("cp < 65536 AND HEX(CONVERT(CONVERT(%s USING latin1) USING utf8mb4)) = HEX(%[1]s)", expression)
	case "utf8", "utf8mb3":
		return "cp < 65536"
	}
	return "TRUE"
}

func exec(t *testing.T, db *sql.DB, statement string) {
	t.Helper()
	_, err := db.Exec(statement)
	require.NoError(t, err)
}

func insert(t *testing.T, db *sql.DB, table string, rows []string) {
	t.Helper()
	for batch := range slices.Chunk(rows, 10000) {
		exec(t, db, "INSERT INTO "+table+" VALUES "+strings.Join(batch, ","))
	}
}

func column(t *testing.T, db *sql.DB, query string) []string {
	t.Helper()
	rows, err := db.Query(query)
	require.NoError(t, err)
	defer rows.Close()
	var values []string
	for rows.Next() {
		var value string
		require.NoError(t, rows.Scan(&value))
		values = append(values, value)
	}
	require.NoError(t, rows.Err())
	return values
}
