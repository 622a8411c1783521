package idplugin

import (
	"context"
	"fmt"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/sqlstore"
	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/sqlpool"
)

// scheme makes one kind of key. At most one field is set; neither stands for
// the default generator.
type scheme struct {
	integers idgen.Generator
	strings  idgen.StringGenerator
}

// values returns n new keys, as int64 or string.
func (s scheme) values(n, tailBits int, tails []uint64) ([]any, error) {
	values := make([]any, n)
	if s.strings != nil {
		for i := range values {
			id, err := s.strings.NextString()
			if err != nil {
				return nil, err
			}
			values[i] = id
		}
		return values, nil
	}
	ids := make([]idgen.ID, n)
	err := s.fill(ids, tailBits, tails)
	for i, id := range ids {
		values[i] = int64(id)
	}
	return values, err
}

// fill gives each element an ID. With tails, it passes over the generator's IDs
// until one ends in the bits that the element needs; overwriting bits would repeat IDs.
func (s scheme) fill(ids []idgen.ID, tailBits int, tails []uint64) error {
	if tails == nil {
		return s.integers.Fill(ids)
	}
	block := make([]idgen.ID, 16)
	rest, passed := block[:0], 0
	for i := 0; i < len(ids); {
		if len(rest) == 0 {
			if err := s.integers.Fill(block); err != nil {
				return err
			}
			rest = block
		}
		if uint64(rest[0])&(1<<tailBits-1) == tails[i] {
			ids[i], passed = rest[0], 0
			i++
		} else if passed++; passed > 1024<<tailBits {
			return configError("", "KeyInID needs a generator whose IDs end in every value of %d bits", tailBits)
		}
		rest = rest[1:]
	}
	return nil
}

// layoutOf returns the layout whose bits a generator's IDs have.
func (p *Plugin) layoutOf(g idgen.Generator) idgen.Layout {
	if snowflake, ok := g.(interface{ Layout() idgen.Layout }); ok {
		return snowflake.Layout()
	}
	if p.options.layout != nil {
		return *p.options.layout
	}
	return idgen.DefaultLayout()
}

// startGenerator leases a worker number from database 0.
func (p *Plugin) startGenerator(ctx context.Context, d *database) (err error) {
	layout := p.layoutOf(nil)
	switch {
	case p.options.generator != nil:
		p.generator = p.options.generator
		return nil
	case d.Mock || d.Pool != nil && p.dialect != nil && p.dialect.InMemory(d.Modes):
		// No other process can share these databases.
		p.generator, err = idgen.Local(layout)
		return err
	case d.Pool == nil || p.dialect == nil:
		return fault.New(ErrConfig, "", "pass a generator to WithGenerator",
			"a worker number can be leased only from MySQL, MariaDB, PostgreSQL or SQLite, through a *sql.DB")
	}

	// Renewals must not wait for the program's transactions, so they get a
	// connection of their own. With SQLite's single writer they must wait anyway,
	// and the IDs' clock lags until the transaction ends.
	var store idgen.LeaseStore = sqlstore.New(d.Pool, p.dialect.Name)
	options := []idgen.Option{idgen.WithLayout(layout)}
	if p.options.observers != nil {
		options = append(options, idgen.WithHealth(p.leaseRenewed))
	}
	own, apart := sqlpool.Sibling(d.Pool)
	if !apart || p.dialect.Embedded {
		options = append(options, idgen.WithLag())
	}
	if apart {
		own.SetMaxOpenConns(1)
		p.onClose(own.Close)
		shared := store
		if store = sqlstore.New(own, p.dialect.Name); p.dialect.Embedded {
			own.SetMaxIdleConns(0) // the program may close and delete the file at any time
			p.quiet = &quietStore{LeaseStore: shared, apart: store, pool: d.Pool}
			defer p.quiet.started.Store(true)
			store = p.quiet
		}
	}
	snowflake, err := idgen.NewSnowflake(ctx, store, options...)
	if err != nil {
		return fmt.Errorf("snowshard: lease a worker number: %w", err)
	}
	p.generator = snowflake
	p.onClose(snowflake.Close)
	return nil
}
