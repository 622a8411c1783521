// Command ids shows each ID scheme. It needs no server: leases and counters are
// kept in a temporary SQLite file.
package main

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"time"

	_ "github.com/libtnb/sqlite" // registers "sqlite"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/sqlstore"
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	dir, err := os.MkdirTemp("", "snowshard-ids")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	db, err := sql.Open("sqlite", filepath.Join(dir, "ids.db"))
	if err != nil {
		return err
	}
	defer db.Close()
	store := sqlstore.New(db, "sqlite")

	// Two of each, as two processes would have.
	for range 2 {
		g, err := idgen.NewSnowflake(ctx, store)
		if err != nil {
			return err
		}
		defer g.Close()
		id, err := g.Next()
		if err != nil {
			return err
		}
		p := g.Layout().Decode(id)
		fmt.Fprintf(out, "snowflake  %s  (%s, worker %d, sequence %d)\n", id, p.Time.Format(time.DateTime+".000 MST"), p.Worker, p.Sequence)
	}
	for range 2 {
		g, err := idgen.NewSegments(ctx, store, "orders")
		if err != nil {
			return err
		}
		defer g.Close()
		ids := make([]idgen.ID, 3)
		if err := g.Fill(ids); err != nil {
			return err
		}
		fmt.Fprintf(out, "segment    %v\n", ids)
	}

	serial, err := idgen.NewSerial(ctx, store, "invoices", idgen.SerialFormat{Zone: time.UTC, Restart: true})
	if err != nil {
		return err
	}
	for _, scheme := range []struct {
		name string
		idgen.StringGenerator
	}{{"serial", serial}, {"UUID v4", idgen.UUIDv4()}, {"UUID v7", idgen.UUIDv7()}, {"ObjectID", idgen.ObjectIDs()}} {
		for range 2 {
			key, err := scheme.NextString()
			if err != nil {
				return err
			}
			fmt.Fprintf(out, "%-10s %s\n", scheme.name, key)
		}
	}
	return nil
}
