package postgres_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/anylock/anylock"
	"github.com/anylock/anylock/backend/postgres"
)

func ExampleNew() {
	ctx := context.Background()
	db, err := sql.Open("pgx", os.Getenv("DATABASE_URL")) // postgres://app:password@localhost/shop
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
	db.SetMaxOpenConns(20) // the locks pin at most 8 of these

	client, err := anylock.New(ctx, postgres.New(db))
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

func ExampleWithBudget() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	// A database made from a pgxpool does not report its size.
	half := max(1, int(pool.Config().MaxConns)/2)
	db := stdlib.OpenDBFromPool(pool)
	defer db.Close()
	client, err := anylock.New(ctx, postgres.New(db, postgres.WithBudget(half)))
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
}
