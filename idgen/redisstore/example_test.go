package redisstore_test

import (
	"context"
	"fmt"
	"log"

	"github.com/redis/go-redis/v9"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/redisstore"
)

func Example() {
	client := redis.NewClient(&redis.Options{Addr: "localhost:6379"})
	defer client.Close()

	g, err := idgen.NewSnowflake(context.Background(), redisstore.New(client, "shop"))
	if err != nil {
		log.Print(err)
		return
	}
	defer g.Close()
	fmt.Println(g.Next())
}
