package admin_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/libtnb/sqlite"
	"gorm.io/gorm"

	"github.com/snowshard/snowshard/admin"
	"github.com/snowshard/snowshard/router"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func Example() {
	folder := must(os.MkdirTemp("", "shop"))
	defer os.RemoveAll(folder)
	ctx, file := context.Background(), filepath.Join(folder, "shop.db")
	db := must(gorm.Open(sqlite.Open(file)))
	db.Exec("CREATE TABLE orders (id integer PRIMARY KEY, user_id integer); INSERT INTO orders VALUES (1, 42), (2, 7)")
	_ = must(db.DB()).Close()

	c := must(admin.Open(ctx, sqlite.Open(file)))
	defer c.Close()
	moved := must(c.Import(ctx, "orders", admin.Target{Strategy: router.ByKey("user_id", 16)}, admin.Pace{}))
	fmt.Println(moved.Rows, moved.Retired)
	fmt.Println(must(c.Route(ctx, "orders", "42"))[0].Table)
	// Output:
	// 2 [{orders_old 0}]
	// orders_9
}
