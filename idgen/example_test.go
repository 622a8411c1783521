package idgen_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/memstore"
)

func ExampleNewSnowflake() {
	store := memstore.New(nil) // in production: sqlstore, redisstore or zkstore
	g, err := idgen.NewSnowflake(context.Background(), store, idgen.WithDatacenter(2))
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()

	ids := make([]idgen.ID, 2)
	err = g.Fill(ids)
	fmt.Println(ids[0] < ids[1], g.Layout().Decode(ids[0]).Datacenter, err)
	// Output: true 2 <nil>
}

func ExampleLayout_Decode() {
	fmt.Printf("%+v\n", idgen.DefaultLayout().Decode(2139149672248711169))
	// Output: {Time:2027-01-02 00:00:00 +0000 UTC Datacenter:3 Worker:17 Sequence:2049}
}

func ExampleID() {
	out, err := json.Marshal(struct{ ID idgen.ID }{1<<53 + 1})
	fmt.Println(string(out), err)
	// Output: {"ID":"9007199254740993"} <nil>
}

func ExampleNewSegments() {
	g, err := idgen.NewSegments(context.Background(), memstore.New(nil), "orders")
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()
	fmt.Println(g.Next())
	fmt.Println(g.Next())
	// Output:
	// 1 <nil>
	// 2 <nil>
}

func ExampleNewSerial() {
	g, err := idgen.NewSerial(context.Background(), memstore.New(nil), "invoice", idgen.SerialFormat{
		Zone:    time.UTC,
		Prefix:  "INV",
		Digits:  6,
		Restart: true,
		Now:     func() time.Time { return time.Date(2027, 1, 2, 9, 0, 0, 0, time.UTC) },
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(g.NextString())
	// Output: INV20270102000001 <nil>
}
