package topology

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/snowshard/snowshard/internal/fault"
)

// version is that of the records that this release reads and writes.
const version = 1

const (
	databaseScope = "database"
	selfName      = "self"  // in every database: its identity
	countName     = "count" // in database 0: the number of databases
)

// identity says whose database this is, and which.
type identity struct {
	Version int    `json:"version"`
	Cluster string `json:"cluster"`
	Number  int    `json:"number"`
}

func encode[T any](record T) string {
	text, _ := json.Marshal(record) // these types always encode
	return string(text)
}

// decode reads a record whose version is at v.
func decode[T any](text string, record *T, v *int) error {
	if err := json.Unmarshal([]byte(text), record); err != nil {
		return fault.New(fault.ErrTopology, "", "restore "+recordTable+" from a backup", "a record cannot be read: %w", err)
	}
	if *v != version {
		return fault.New(fault.ErrTopology, "", "upgrade Snowshard", "a record has version %d, and this release reads %d", *v, version)
	}
	return nil
}

// identity returns the database's identity, or nil if it has none.
func (s Store) identity(ctx context.Context) (*identity, error) {
	exists, err := s.Exists(ctx)
	if err != nil || !exists {
		return nil, err
	}
	text, err := s.get(ctx, databaseScope, selfName)
	if err != nil || text == "" {
		return nil, err
	}
	id := &identity{}
	return id, decode(text, id, &id.Version)
}

// Identity returns the name of the set of databases that this one belongs to,
// and its number there. The name is "" if it has none.
func (s Store) Identity(ctx context.Context) (cluster string, number int, err error) {
	id, err := s.identity(ctx)
	if id == nil || err != nil {
		return "", 0, err
	}
	return id.Cluster, id.Number, nil
}

// Identify checks that each database is the one that was recorded in its
// position, records those that are new, and returns how many are recorded.
func Identify(ctx context.Context, stores []Store) (int, error) {
	count, found, err := identities(ctx, stores)
	if err != nil {
		return 0, err
	}
	for n, store := range stores {
		if found[n] != nil {
			continue
		}
		mine := identity{version, rand.Text(), n}
		if n > 0 {
			mine.Cluster = found[0].Cluster
		}
		if err := store.create(ctx, n); err != nil {
			return 0, err
		}
		text, err := store.swap(ctx, databaseScope, selfName, "", encode(mine))
		if found[n] = &mine; err == nil {
			err = decode(text, &mine, &mine.Version)
		}
		if err == nil {
			err = checkIdentity(found, n, count)
		}
		if err != nil {
			return 0, err
		}
	}
	return stores[0].raiseCount(ctx, count, len(stores))
}

// Recognise is Identify without its writes. It fails unless every recorded database is there.
func Recognise(ctx context.Context, stores []Store) (count int, err error) {
	if count, _, err = identities(ctx, stores); err == nil && count > len(stores) {
		err = fault.New(fault.ErrTopology, "", "list them all, in their first order", "%d databases are recorded, and %d were given", count, len(stores))
	}
	return count, err
}

// identities reads and checks the count of databases and the identity of each.
func identities(ctx context.Context, stores []Store) (int, []*identity, error) {
	count, err := stores[0].count(ctx)
	if err != nil {
		return 0, nil, err
	}
	// Database 0 is read last. A process that starts at the same time writes it
	// first, so no other is seen with an identity while it still has none.
	found := make([]*identity, len(stores))
	for n := len(stores) - 1; n >= 0; n-- {
		if found[n], err = stores[n].identity(ctx); err != nil {
			return 0, nil, fmt.Errorf("snowshard: database %d: %w", n, err)
		}
	}
	for n := range stores {
		if err := checkIdentity(found, n, count); err != nil {
			return 0, nil, err
		}
	}
	return count, found, nil
}

func checkIdentity(found []*identity, n, count int) error {
	const reorder = "list the databases in the order in which they were first used, each once"
	switch id := found[n]; {
	case id == nil && n < count:
		return fault.New(fault.ErrTopology, "", "check its address, or restore it", "database %d is not the one that was recorded: it has no identity", n)
	case id == nil:
		return nil
	case id.Number != n:
		return fault.New(fault.ErrTopology, "", reorder, "the database in position %d is recorded as database %d", n, id.Number)
	case found[0] == nil || id.Cluster != found[0].Cluster:
		return fault.New(fault.ErrTopology, "", "check the addresses of both", "database %d belongs with another database 0", n)
	}
	return nil
}

func (s Store) count(ctx context.Context) (int, error) {
	exists, err := s.Exists(ctx)
	if err != nil || !exists {
		return 0, err
	}
	text, err := s.get(ctx, databaseScope, countName)
	count, _ := strconv.Atoi(text)
	return count, err
}

func (s Store) raiseCount(ctx context.Context, count, want int) (int, error) {
	for count < want {
		old := ""
		if count > 0 {
			old = strconv.Itoa(count)
		}
		text, err := s.swap(ctx, databaseScope, countName, old, strconv.Itoa(want))
		if err != nil {
			return 0, err
		}
		if count, err = strconv.Atoi(text); err != nil {
			return 0, fault.New(fault.ErrTopology, "", "restore "+recordTable+" from a backup", "the count of databases cannot be read: %w", err)
		}
	}
	return count, nil
}

// LockCopies makes other transactions that change broadcast tables wait until
// the one that s is in ends.
func (s Store) LockCopies(ctx context.Context) error {
	return s.exec(ctx, "UPDATE "+recordTable+" SET record = record WHERE scope = ? AND name = ?", databaseScope, selfName)
}
