package main

import (
	"context"
	"database/sql"
	"errors"

	"github.com/anylock/anylock/sqltx"
)

// withAnylock counts a call. The lock needs no row, so it also covers the first
// call of the day.
func (r *replica) withAnylock(ctx context.Context, c call) error {
	return sqltx.New(r.db.DB, r.locks).Do(ctx, c.key(), func(ctx context.Context, tx *sql.Tx) error {
		return r.count(ctx, tx, c, selectCalls)
	})
}

const selectCalls = "SELECT id, calls FROM anylock_example_quota WHERE client = ? AND day = ? ORDER BY id LIMIT 1"

// count reads, decides and writes, which is right only for one caller at a time.
func (r *replica) count(ctx context.Context, tx *sql.Tx, c call, query string) error {
	var id, calls int
	err := tx.QueryRowContext(ctx, r.db.SQL(query), c.client, c.day).Scan(&id, &calls)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return r.insert(ctx, tx, c)
	case err != nil:
		return err
	}
	const update = "UPDATE anylock_example_quota SET calls = ? WHERE id = ?"
	if _, err := tx.ExecContext(ctx, r.db.SQL(update), calls+1, id); err != nil {
		return err
	}
	return c.serve()
}

func (r *replica) insert(ctx context.Context, tx *sql.Tx, c call) error {
	const insert = "INSERT INTO anylock_example_quota (client, day, calls) VALUES (?, ?, 1)"
	if _, err := tx.ExecContext(ctx, r.db.SQL(insert), c.client, c.day); err != nil {
		return err
	}
	return c.serve()
}
