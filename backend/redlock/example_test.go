package redlock_test

import (
	"context"
	"fmt"
	"os"
	"strings"

	goredis "github.com/redis/go-redis/v9"

	"github.com/anylock/anylock"
	"github.com/anylock/anylock/backend/redlock"
)

func ExampleNew() {
	ctx := context.Background()
	var nodes []*goredis.Client
	for addr := range strings.SplitSeq(os.Getenv("REDIS_ADDRS"), ",") { // three or more
		rdb := goredis.NewClient(&goredis.Options{Addr: addr})
		defer rdb.Close()
		nodes = append(nodes, rdb)
	}

	client, err := anylock.New(ctx, redlock.New(nodes))
	if err != nil {
		panic(err)
	}
	defer client.Close() // leaves the nodes' clients open

	err = anylock.Do(ctx, client, "account:42", func(context.Context) error {
		fmt.Println("holding the lock")
		return nil
	})
	if err != nil {
		panic(err)
	}
}
