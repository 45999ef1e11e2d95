package etcd_test

import (
	"context"
	"fmt"
	"log"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/anylock/anylock"
	"github.com/anylock/anylock/backend/etcd"
)

func ExampleNew() {
	ctx := context.Background()
	cli, err := clientv3.New(clientv3.Config{Endpoints: []string{"localhost:2379"}})
	if err != nil {
		log.Fatal(err)
	}
	defer cli.Close()

	client, err := anylock.New(ctx, etcd.New(cli))
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	// This also excludes concurrency.NewMutex(session, "anylock/report").
	err = anylock.Do(ctx, client, "report", func(ctx context.Context) error {
		fmt.Println("writing the report with token", anylock.LeaseFrom(ctx, "report").Token())
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
}
