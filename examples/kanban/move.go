package main

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/anylock/anylock/examples/internal/database"
	"github.com/anylock/anylock/sqltx"
)

type board struct {
	db  *database.DB
	txs *sqltx.Runner
}

// move puts a card at the top of a column. Only a read tells which column it
// leaves, so the columns are locked in the middle of the transaction. The card's
// own lock keeps that read true.
func (b board) move(ctx context.Context, card int, to string) error {
	return b.txs.Do(ctx, fmt.Sprint("kanban:card:", card), func(ctx context.Context, tx *sql.Tx) error {
		var from string
		if err := tx.QueryRowContext(ctx, b.db.SQL("SELECT col FROM anylock_example_cards WHERE id = ?"), card).Scan(&from); err != nil {
			return err
		}
		// This joins the transaction, and its locks last until the commit. Both
		// columns go in one call, so that opposite moves cannot deadlock.
		return b.txs.DoAll(ctx, []string{"kanban:column:" + from, "kanban:column:" + to}, func(ctx context.Context, tx *sql.Tx) error {
			return b.renumber(ctx, tx, card, from, to)
		})
	})
}

// renumber closes the gap in one column, and opens one in the other.
func (b board) renumber(ctx context.Context, tx *sql.Tx, card int, from, to string) error {
	var position int
	if err := tx.QueryRowContext(ctx, b.db.SQL("SELECT position FROM anylock_example_cards WHERE id = ?"), card).Scan(&position); err != nil {
		return err
	}
	exec := func(query string, args ...any) error {
		_, err := tx.ExecContext(ctx, b.db.SQL(query), args...)
		return err
	}
	if err := exec("UPDATE anylock_example_cards SET position = position - 1 WHERE col = ? AND position > ?", from, position); err != nil {
		return err
	}
	if err := exec("UPDATE anylock_example_cards SET position = position + 1 WHERE col = ?", to); err != nil {
		return err
	}
	return exec("UPDATE anylock_example_cards SET col = ?, position = 1 WHERE id = ?", to, card)
}
