package topology

import (
	"context"
	"fmt"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/router"
)

// Journal remembers which physical tables a change has reached, so that a
// change which cannot run twice can still be finished by running it again.
// Its user holds the schema lock. A nil Journal remembers nothing.
type Journal struct {
	store      Store
	scope, job string
	entries    map[string]string
}

const (
	started = "started"
	done    = "done"
)

func journalScope(table string) string { return "change/" + table }

// Journal opens the journal of one change, which text identifies.
func (s Store) Journal(ctx context.Context, table, text string) (*Journal, error) {
	j := &Journal{store: s, scope: journalScope(table), job: fmt.Sprintf("%016x", xxhash.Sum64String(text))}
	var err error
	j.entries, err = s.list(ctx, j.scope)
	return j, err
}

func place(at router.Location) string { return fmt.Sprintf("/%d/%s", at.Database, at.Table) }

// Run applies the change to one table, unless it already has been.
func (j *Journal) Run(ctx context.Context, at router.Location, apply func() error) error {
	if j == nil {
		return apply()
	}
	name := j.job + place(at)
	before := j.entries[name]
	if before == done {
		return nil
	}
	if _, err := j.store.swap(ctx, j.scope, name, before, started); err != nil {
		return err
	}
	err := apply()
	// If the journal cannot be told, the entry stays started: the outcome is unknown.
	outcome := ""
	if err == nil || before == started && dialect.AlreadyApplied(err) {
		outcome, err = done, nil
	} else if before == started || dialect.Lost(err) || dialect.Interrupted(err) {
		return err
	}
	if _, swapErr := j.store.swap(ctx, j.scope, name, started, outcome); err == nil {
		err = swapErr
	}
	return err
}

// Close forgets a change that has reached every table.
func (j *Journal) Close(ctx context.Context) error {
	if j == nil {
		return nil
	}
	return j.store.exec(ctx, "DELETE FROM "+recordTable+" WHERE scope = ? AND name LIKE ?", j.scope, j.job+"/%")
}

// Inherit gives a table the entries of the one that it was copied from.
func (s Store) Inherit(ctx context.Context, table string, from, to router.Location) error {
	entries, err := s.list(ctx, journalScope(table))
	for name, entry := range entries {
		if job, ok := strings.CutSuffix(name, place(from)); ok && err == nil {
			_, err = s.swap(ctx, journalScope(table), job+place(to), "", entry)
		}
	}
	return err
}
