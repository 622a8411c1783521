package zkstore_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/zkstore"
)

func Example() {
	conn, _, err := zk.Connect([]string{os.Getenv("ZOOKEEPER_ADDR")}, 10*time.Second)
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()

	// The count is kept in the node /shop/orders.
	g, err := idgen.NewSegments(context.Background(), zkstore.New(conn, "/shop").Atomic(), "orders")
	if err != nil {
		log.Print(err)
		return
	}
	defer g.Close()
	fmt.Println(g.Next()) // 1 <nil>
}
