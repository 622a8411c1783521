package memstore_test

import (
	"context"
	"fmt"
	"log"
	"testing"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/memstore"
	"github.com/snowshard/snowshard/idgen/storetest"
)

func TestLeases(t *testing.T) { storetest.Leases(t, memstore.New(nil)) }

func TestCounters(t *testing.T) { storetest.Counters(t, memstore.New(nil)) }

func Example() {
	store := memstore.New(nil)
	for range 2 {
		g, err := idgen.NewSnowflake(context.Background(), store)
		if err != nil {
			log.Fatal(err)
		}
		defer g.Close()
		id, err := g.Next()
		fmt.Println("worker", g.Layout().Decode(id).Worker, err)
	}
	// Output:
	// worker 0 <nil>
	// worker 1 <nil>
}
