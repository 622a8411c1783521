// Shop runs one data layer twice, on plain tables and on shards in two SQLite
// files, and shows that the reports are the same.
//
//	go run ./examples/shop
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/libtnb/sqlite"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	idplugin "github.com/snowshard/snowshard/plugin"
	"github.com/snowshard/snowshard/router"
)

func main() {
	if err := run(os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "shop:", err)
		os.Exit(1)
	}
}

func run(out io.Writer) error {
	dir, err := os.MkdirTemp("", "snowshard")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	file := func(name string) gorm.Dialector {
		return sqlite.Open(filepath.Join(dir, name) + "?_pragma=synchronous(off)")
	}

	plain, err := trade(file("plain.db"), nil)
	if err != nil {
		return err
	}
	// An order's items, payments and tags are in its shard. Users are not sharded.
	sharded, err := trade(file("shop0.db"), idplugin.New(
		idplugin.WithDatabases(file("shop1.db")),
		idplugin.WithCommitMode(idplugin.BestEffort), // SQLite files cannot commit together
		idplugin.Shard(&Order{}, router.ByID(8)),
		idplugin.Shard(&Item{}, router.ByKey("order_id", 8)),
		idplugin.Shard(&Payment{}, router.ByKey("order_id", 8)),
		idplugin.Shard("order_tags", router.ByKey("order_id", 8)),
		idplugin.Broadcast(&Tag{}),
	))
	if err != nil {
		return err
	}
	if sharded != plain {
		return fmt.Errorf("the reports differ:\n%s\n%s", plain, sharded)
	}
	_, err = fmt.Fprintf(out, "%s\nPlain tables gave the same report.\n", sharded)
	return err
}

// trade fills a shop, and reports on it.
func trade(dialector gorm.Dialector, plugin gorm.Plugin) (string, error) {
	db, err := gorm.Open(dialector, &gorm.Config{Logger: logger.Discard})
	if err == nil && plugin != nil {
		err = db.Use(plugin)
	}
	if err != nil {
		return "", err
	}
	pool, err := db.DB()
	if err != nil {
		return "", err
	}
	defer pool.Close()
	if err := db.AutoMigrate(&User{}, &Order{}, &Item{}, &Payment{}, &Tag{}); err != nil {
		return "", err
	}
	if err := fill(db); err != nil {
		return "", err
	}
	return report(store{db})
}

func fill(db *gorm.DB) error {
	tags := []Tag{{Name: "gift"}, {Name: "rush"}}
	if err := db.Create(&tags).Error; err != nil {
		return err
	}
	users := make([]User, 12)
	for u := range users {
		users[u] = User{Name: fmt.Sprintf("user%02d", u), City: []string{"Lima", "Oslo", "Pune"}[u%3]}
		for n := 5 * u; n < 5*u+5; n++ {
			users[u].Orders = append(users[u].Orders, Order{Cents: int64(500 + n*n*37%4001), Tags: tags[:n%3], Items: []Item{
				{Product: []string{"tea", "rice", "soap", "salt"}[n%4], Quantity: int64(n%7 + 1)}, {Product: "bag", Quantity: 1},
			}})
		}
	}
	return db.Create(&users).Error
}

func report(s store) (string, error) {
	payErr := s.payDearest(10)
	orders, total, pageErr := s.page(2, 3)
	sellers, sellersErr := s.bestSellers()
	income, incomeErr := s.incomeByCity()
	debtors, debtorsErr := s.usersWhoNeverPaid()

	var text strings.Builder
	fmt.Fprintf(&text, "Page 2 of %d orders:\n", total)
	for _, o := range orders {
		fmt.Fprintf(&text, "  %d cents by %s, %d items, %d tags\n", o.Cents, o.User.Name, len(o.Items), len(o.Tags))
	}
	fmt.Fprintf(&text, "Best sellers: %v\nIncome by city: %v\nNever paid: %v\n", sellers, income, debtors)
	return text.String(), errors.Join(payErr, pageErr, sellersErr, incomeErr, debtorsErr)
}
