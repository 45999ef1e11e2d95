package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/anylock/anylock"
	_ "github.com/anylock/anylock/backend/redis"
)

func main() {
	client, err := anylock.Open(context.Background(), os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	err = anylock.Do(context.Background(), client, "job", func(ctx context.Context) error {
		status, err := client.Inspect(ctx, "job")
		fmt.Println(status.Name, "has", len(status.Holders), "holder")
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
}
