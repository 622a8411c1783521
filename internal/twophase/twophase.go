// Package twophase names the parts of a transaction on several databases, and
// settles those that a failure has left prepared.
//
// One database, the decider, inserts a "commit" record in its own part before
// any other part is prepared. Its COMMIT therefore decides all of them. Whoever
// needs the outcome inserts an "abort" record under the same key, which waits
// for the decider's transaction, and obeys the record that is there afterwards.
package twophase

import (
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/internal/topology"
)

// ID names a transaction.
type ID struct {
	Decider int
	// Token begins with the time, so that old decisions sort first.
	Token string
}

// NewID returns an ID that no other transaction has.
func NewID(decider int) ID { return ID{decider, tokenTime(time.Now()) + rand.Text()[:16]} }

func tokenTime(t time.Time) string { return fmt.Sprintf("%012x", t.UnixMilli()) }

func (id ID) String() string { return "snowshard-" + strconv.Itoa(id.Decider) + "-" + id.Token }

var idPattern = regexp.MustCompile(`^snowshard-(\d{1,6})-([0-9a-f]{12}[A-Z2-7]{16})$`)

// ParseID undoes String.
func ParseID(text string) (ID, bool) {
	parts := idPattern.FindStringSubmatch(text)
	if parts == nil {
		return ID{}, false
	}
	decider, _ := strconv.Atoi(parts[1])
	return ID{decider, parts[2]}, true
}

// Cluster is a set of databases that commit together.
type Cluster struct {
	dialect *dialect.Dialect
	pools   []*sql.DB
	// branches holds the second half of the name of each database's parts.
	branches []string
}

// New returns the cluster with this identity. Its pools must not wait for the
// program's transactions. A part's name holds its schema's, so that a copy of
// the databases on the same server leaves the original's transactions alone.
func New(d *dialect.Dialect, identity string, pools []*sql.DB, schemas []string) *Cluster {
	c := &Cluster{dialect: d, pools: pools}
	for database, schema := range schemas {
		c.branches = append(c.branches, fmt.Sprintf("-%d-%016x", database, xxhash.Sum64String(identity+"/"+schema)))
	}
	return c
}

// Databases returns their number.
func (c *Cluster) Databases() int { return len(c.pools) }

// Lack says what keeps a database from taking part, or returns "".
func (c *Cluster) Lack(ctx context.Context, database int) (lack string, err error) {
	if c.dialect.TwoPhase == nil {
		return "it has no two-phase commit", nil
	}
	if err := c.pools[database].QueryRowContext(ctx, c.dialect.TwoPhase.Lack).Scan(&lack); err != nil || lack != "" {
		return lack, err
	}
	if _, err = c.Prepared(ctx, database); err != nil && !dialect.Lost(err) && !dialect.Interrupted(err) {
		return fmt.Sprintf("its prepared transactions cannot be listed, for which MySQL wants GRANT XA_RECOVER_ADMIN: %v", err), nil
	}
	return "", err
}

// SQL fills one of the dialect's TwoPhase statements in for one part.
func (c *Cluster) SQL(statement string, id ID, database int) string {
	return strings.ReplaceAll(strings.ReplaceAll(statement, "{id}", id.String()), "{branch}", c.branches[database])
}

// Finish returns the statement that commits or rolls back a prepared part.
func (c *Cluster) Finish(id ID, database int, commit bool) string {
	if commit {
		return c.SQL(c.dialect.TwoPhase.Commit, id, database)
	}
	return c.SQL(c.dialect.TwoPhase.Rollback, id, database)
}

// Prepared lists the cluster's own transactions that are prepared in a database.
func (c *Cluster) Prepared(ctx context.Context, database int) (ids []ID, err error) {
	rows, err := c.pools[database].QueryContext(ctx, c.dialect.TwoPhase.List)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	var name string
	dest := make([]any, len(columns))
	for i := range dest {
		dest[i] = &name // the last one stays
	}
	for rows.Next() {
		if err := rows.Scan(dest...); err != nil {
			return nil, err
		}
		if text, ours := strings.CutSuffix(name, c.branches[database]); ours {
			if id, ok := ParseID(text); ok {
				ids = append(ids, id)
			}
		}
	}
	return ids, rows.Err()
}

func (c *Cluster) store(database int) topology.Store {
	return topology.Store{Querier: c.pools[database], Dialect: c.dialect}
}
