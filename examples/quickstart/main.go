// Quickstart spreads orders over 2 databases and 8 tables, reads them back and
// draws the rows in each shard. It needs no server; to use MySQL, give it two
// databases:
//
//	go run ./examples/quickstart \
//		-mysql 'user:password@tcp(localhost:3306)/shop0' \
//		-mysql 'user:password@tcp(localhost:3306)/shop1'
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/libtnb/sqlite"
	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/snowshard/snowshard/idgen"
	idplugin "github.com/snowshard/snowshard/plugin"
	"github.com/snowshard/snowshard/router"
)

// Order is an ordinary GORM model.
type Order struct {
	ID     idgen.ID
	UserID int64 `gorm:"index"`
	Cents  int64
}

func main() {
	var dsns []string
	flag.Func("mysql", "`DSN` of a MySQL database; repeat it for each database", func(dsn string) error {
		dsns = append(dsns, dsn)
		return nil
	})
	orders := flag.Int("orders", 2000, "number of orders to create")
	flag.Parse()
	if err := run(os.Stdout, dsns, *orders); err != nil {
		fmt.Fprintln(os.Stderr, "quickstart:", err)
		os.Exit(1)
	}
}

func run(out io.Writer, dsns []string, orders int) error {
	if orders < 1 {
		return errors.New("-orders must be at least 1")
	}
	var databases []gorm.Dialector
	for _, dsn := range dsns {
		databases = append(databases, mysql.Open(dsn))
	}
	mode := idplugin.Atomic
	if databases == nil {
		mode = idplugin.BestEffort // SQLite files cannot commit together
		dir, err := os.MkdirTemp("", "snowshard")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		for _, name := range []string{"shop0.db", "shop1.db"} {
			databases = append(databases, sqlite.Open(filepath.Join(dir, name)+"?_pragma=synchronous(off)"))
		}
	}

	db, err := gorm.Open(databases[0], &gorm.Config{Logger: logger.Discard})
	if err != nil {
		return err
	}
	p := idplugin.New(
		idplugin.WithDatabases(databases[1:]...),
		idplugin.WithCommitMode(mode),
		idplugin.Shard(&Order{}, router.ByID(8)),
	)
	if err := db.Use(p); err != nil {
		return err
	}
	pool, err := db.DB()
	if err != nil {
		return err
	}
	defer pool.Close() // closes the plugin and every database
	if err := db.AutoMigrate(&Order{}); err != nil {
		return err
	}
	if err := writeAndRead(out, db, orders); err != nil {
		return err
	}
	return drawShards(out, p)
}

// writeAndRead is plain GORM: nothing in it knows about shards.
func writeAndRead(out io.Writer, db *gorm.DB, orders int) error {
	var last Order
	for i := range int64(orders) {
		last = Order{UserID: i % 100, Cents: 500 + i}
		if err := db.Create(&last).Error; err != nil {
			return err
		}
	}
	fmt.Fprintf(out, "Created %d orders.\n", orders)

	var found Order
	if err := db.First(&found, last.ID).Error; err != nil {
		return err
	}
	fmt.Fprintf(out, "Order %s, read from one shard, is user %d's.\n", found.ID, found.UserID)

	var theirs []Order
	if err := db.Where("user_id = ?", found.UserID).Find(&theirs).Error; err != nil {
		return err
	}
	fmt.Fprintf(out, "That user has %d orders, read from all shards.\n\n", len(theirs))
	return nil
}

// drawShards counts each physical table's rows, past the router.
func drawShards(out io.Writer, p *idplugin.Plugin) error {
	shards := p.Rule("orders").Locations()
	counts, fullest := make([]int, len(shards)), 1
	for i, at := range shards {
		if err := p.Pools()[at.Database].QueryRow("SELECT count(*) FROM `" + at.Table + "`").Scan(&counts[i]); err != nil {
			return err
		}
		fullest = max(fullest, counts[i])
	}
	for i, at := range shards {
		fmt.Fprintf(out, "database %d  %s  %-40s %d\n", at.Database, at.Table, strings.Repeat("█", 40*counts[i]/fullest), counts[i])
	}
	return nil
}
