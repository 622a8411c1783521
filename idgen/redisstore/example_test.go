package redisstore_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/redis/go-redis/v9"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/redisstore"
)

func Example() {
	client := redis.NewClient(&redis.Options{Addr: os.Getenv("REDIS_ADDR")})
	defer client.Close()

	g, err := idgen.NewSnowflake(context.Background(), redisstore.New(client, "shop"))
	if err != nil {
		log.Print(err)
		return
	}
	defer g.Close()
	id, err := g.Next()
	fmt.Println(id > 0, err) // true <nil>
}
