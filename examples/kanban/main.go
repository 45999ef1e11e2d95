// Kanban has two replicas move cards between columns, 100 moves at once, and
// then prints each column's positions. They should run from 1, with no gap and
// none twice. It replaces the table anylock_example_cards.
//
//	go run ./examples/kanban -db postgres://localhost/test [-url redis://localhost:6379]
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/anylock/anylock"
	_ "github.com/anylock/anylock/backend/all"
	"github.com/anylock/anylock/examples/internal/database"
	"github.com/anylock/anylock/sqltx"
)

const (
	cards = 20
	moves = 100
)

var columns = []string{"todo", "doing", "review", "done"}

func main() {
	log.SetFlags(0)
	store := flag.String("url", "", "the store to lock on (default $ANYLOCK_URL, or else memory)")
	data := flag.String("db", "", "the MySQL or PostgreSQL `URL` for the data (default: the store)")
	flag.Parse()
	url := cmp.Or(*store, os.Getenv("ANYLOCK_URL"), "mem://kanban")
	if err := run(context.Background(), url, cmp.Or(*data, url)); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, store, data string) error {
	db, err := database.Open(data)
	if err != nil {
		return err
	}
	defer db.Close()
	var replicas []board
	for range 2 {
		locks, err := anylock.Open(ctx, store)
		if err != nil {
			return err
		}
		defer locks.Close()
		replicas = append(replicas, board{db, sqltx.New(db.DB, locks)})
	}
	if err := deal(ctx, db); err != nil {
		return err
	}

	var group errgroup.Group
	for i := range moves {
		group.Go(func() error {
			return replicas[i%len(replicas)].move(ctx, 1+rand.N(cards), columns[rand.N(len(columns))])
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return show(ctx, db)
}

// deal puts every card in the first column.
func deal(ctx context.Context, db *database.DB) error {
	if err := db.Recreate(ctx, "anylock_example_cards", "id INT PRIMARY KEY, col VARCHAR(20), position INT"); err != nil {
		return err
	}
	for card := 1; card <= cards; card++ {
		if _, err := db.ExecContext(ctx, db.SQL("INSERT INTO anylock_example_cards VALUES (?, ?, ?)"), card, columns[0], card); err != nil {
			return err
		}
	}
	return nil
}

func show(ctx context.Context, db *database.DB) error {
	rows, err := db.QueryContext(ctx, "SELECT col, position FROM anylock_example_cards ORDER BY position")
	if err != nil {
		return err
	}
	defer rows.Close()
	positions := map[string][]int{}
	for rows.Next() {
		var column string
		var position int
		if err := rows.Scan(&column, &position); err != nil {
			return err
		}
		positions[column] = append(positions[column], position)
	}
	for _, column := range columns {
		fmt.Printf("%-6s %v\n", column, positions[column])
	}
	return rows.Err()
}
