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
func (s scheme) values(n int) ([]any, error) {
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
	err := s.integers.Fill(ids)
	for i, id := range ids {
		values[i] = int64(id)
	}
	return values, err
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
	case d.mock || d.pool != nil && p.dialect != nil && p.dialect.InMemory(d.modes):
		// No other process can share these databases.
		p.generator, err = idgen.Local(layout)
		return err
	case d.pool == nil || p.dialect == nil:
		return fault.New(ErrConfig, "", "pass a generator to WithGenerator",
			"a worker number can be leased only from MySQL, MariaDB, PostgreSQL or SQLite, through a *sql.DB")
	}

	// Renewals must not wait for the program's transactions, so they get a
	// connection of their own. With SQLite's single writer that would not help,
	// and could make the program's own writes fail: there the IDs' clock lags
	// until the transaction ends.
	pool, own := d.pool, false
	if !p.dialect.Embedded {
		if sibling, ok := sqlpool.Sibling(d.pool); ok {
			pool, own = sibling, true
			pool.SetMaxOpenConns(1)
			p.onClose(pool.Close)
		}
	}
	options := []idgen.Option{idgen.WithLayout(layout)}
	if !own {
		options = append(options, idgen.WithLag())
	}
	snowflake, err := idgen.NewSnowflake(ctx, sqlstore.New(pool, p.dialect.Name), options...)
	if err != nil {
		return fmt.Errorf("snowshard: lease a worker number: %w", err)
	}
	p.generator = snowflake
	p.onClose(snowflake.Close)
	return nil
}
