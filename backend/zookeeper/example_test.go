package zookeeper_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/anylock/anylock"
	"github.com/anylock/anylock/backend/zookeeper"
)

func ExampleNew() {
	ctx := context.Background()
	servers := strings.Split(os.Getenv("ZOOKEEPER_SERVERS"), ",") // zk1:2181,zk2:2181,zk3:2181
	ensemble := zookeeper.New(servers, zookeeper.WithChroot("/billing"))
	client, err := anylock.New(ctx, ensemble)
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	err = anylock.Do(ctx, client, "invoices", func(ctx context.Context) error {
		fmt.Println("sending invoices with token", anylock.LeaseFrom(ctx, "invoices").Token())
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
}
