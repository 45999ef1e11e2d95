package mysql_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"

	"github.com/anylock/anylock"
	"github.com/anylock/anylock/backend/mysql"
)

func ExampleNew() {
	ctx := context.Background()
	db, err := sql.Open("mysql", os.Getenv("MYSQL_DSN")) // app:password@tcp(localhost:3306)/shop
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
	db.SetMaxOpenConns(20) // the locks pin at most 8 of these

	client, err := anylock.New(ctx, mysql.New(db))
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	err = anylock.Do(ctx, client, "invoices", func(ctx context.Context) error {
		fmt.Println("sending invoices")
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleWithTokenTable() {
	ctx := context.Background()
	db, err := sql.Open("mysql", os.Getenv("MYSQL_DSN"))
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	client, err := anylock.New(ctx, mysql.New(db, mysql.WithTokenTable("anylock_tokens")),
		anylock.Require(anylock.Guarantees{DurableTokens: true}))
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
}
