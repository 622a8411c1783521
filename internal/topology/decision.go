package topology

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fault"
)

// A decision says whether a transaction on several databases commits. Its record
// is the server's time, and then "abort", or "commit" and the prepared databases.
// Tokens are made by this program, and are safe to put in SQL text, which spares
// a round trip.
const decisionScope = "decision"

// Decision is one such record.
type Decision struct {
	Token    string
	Commit   bool
	Prepared []int
}

func (s Store) stamped(age time.Duration, text string) string {
	return strings.NewReplacer("{age}", strconv.Itoa(int(age.Seconds())), "{text}", text).Replace(s.Dialect.TwoPhase.Stamped)
}

func (s Store) decision(token, text string) string {
	return " INTO " + recordTable + " (scope, name, record) VALUES ('" + decisionScope + "', '" + token + "', " + s.stamped(0, text) + ")"
}

// ProposeCommit records, in the transaction that s is in, a decision that holds
// if that transaction commits.
func (s Store) ProposeCommit(ctx context.Context, token string, prepared []int) error {
	text := " commit"
	for _, database := range prepared {
		text += " " + strconv.Itoa(database)
	}
	_, err := s.ExecContext(ctx, s.Dialect.TwoPhase.Deciding+"INSERT"+s.decision(token, text))
	return err
}

// ProposeAbort waits for any transaction that has proposed to commit, and
// records an abort unless that one has committed.
func (s Store) ProposeAbort(ctx context.Context, token string) error {
	_, err := s.ExecContext(ctx, s.Dialect.Own.InsertIgnoring+s.decision(token, " abort")+s.Dialect.Own.IgnoreSuffix)
	return err
}

// Decision returns the record that has won.
func (s Store) Decision(ctx context.Context, token string) (Decision, error) {
	record, err := s.get(ctx, decisionScope, token)
	if err != nil {
		return Decision{}, err
	}
	return parseDecision(token, record)
}

func parseDecision(token, record string) (Decision, error) {
	words := strings.Fields(record)
	d, ok := Decision{Token: token}, len(words) == 2 && words[1] == "abort"
	if len(words) > 2 && words[1] == "commit" {
		d.Commit, ok = true, true
		for _, word := range words[2:] {
			database, err := strconv.Atoi(word)
			d.Prepared, ok = append(d.Prepared, database), ok && err == nil && database >= 0
		}
	}
	if !ok {
		return d, fault.New(fault.ErrTopology, "", "upgrade Snowshard", "decision %s reads %q", token, record)
	}
	return d, nil
}

// OldDecisions returns, in order, up to limit decisions whose tokens lie between
// after and before, and that are older than age by the server's clock. It
// passes over those that it cannot read.
func (s Store) OldDecisions(ctx context.Context, after, before string, age time.Duration, limit int) (old []Decision, err error) {
	query := fmt.Sprintf("SELECT name, record FROM %s WHERE scope = ? AND name > ? AND name < ? AND record < %s ORDER BY name LIMIT %d",
		recordTable, s.stamped(age, " z"), limit)
	var token, record string
	err = catalog.Each(ctx, s, s.Dialect.Bind(query), []any{decisionScope, after, before}, []any{&token, &record}, func() {
		if d, err := parseDecision(token, record); err == nil {
			old = append(old, d)
		}
	})
	return old, err
}

// ForgetDecisions deletes records.
func (s Store) ForgetDecisions(ctx context.Context, tokens []string) error {
	args := []any{decisionScope}
	for _, token := range tokens {
		args = append(args, token)
	}
	return s.exec(ctx, "DELETE FROM "+recordTable+" WHERE scope = ? AND name IN (?"+strings.Repeat(",?", len(tokens)-1)+")", args...)
}
