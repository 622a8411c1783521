package sqlstore_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/sqlstore"
)

func ExampleNew() {
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
	db.SetMaxOpenConns(1) // each connection would have its own memory

	g, err := idgen.NewCounted(context.Background(), sqlstore.New(db, "sqlite"), "orders")
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Println(g.Next())
	// Output: 1 <nil>
}

func ExampleSetupSQL() {
	script, err := sqlstore.SetupSQL("mysql")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(script)
	// Output:
	// CREATE TABLE IF NOT EXISTS snowshard_id_workers (slot INTEGER NOT NULL PRIMARY KEY, owner VARBINARY(255) NOT NULL, reserved_until BIGINT NOT NULL, writes BIGINT NOT NULL) ENGINE=InnoDB;
	// CREATE TABLE IF NOT EXISTS snowshard_id_layout (id INTEGER NOT NULL PRIMARY KEY, layout VARBINARY(255) NOT NULL) ENGINE=InnoDB;
	// CREATE TABLE IF NOT EXISTS snowshard_id_counters (name VARBINARY(255) NOT NULL PRIMARY KEY, stripe VARBINARY(255) NOT NULL, taken BIGINT NOT NULL) ENGINE=InnoDB;
}
