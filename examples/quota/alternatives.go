package main

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/anylock/anylock"
)

var alternatives = []way{
	{name: "no lock", count: (*replica).withNothing},
	{name: "process-local mutex", count: (*replica).withMutex},
	{name: "SELECT FOR UPDATE", count: (*replica).withRowLock},
	{name: "version column", count: (*replica).withVersion, retries: 1000},
	{name: "unique + FOR UPDATE", count: (*replica).withRowLock, retries: 1000, constraint: ", UNIQUE (client, day)"},
	{name: "unlock before commit", count: (*replica).withEarlyUnlock},
}

func (r *replica) withNothing(ctx context.Context, c call) error {
	return r.transact(ctx, func(tx *sql.Tx) error { return r.count(ctx, tx, c, selectCalls) })
}

// withMutex is right until there is a second replica.
func (r *replica) withMutex(ctx context.Context, c call) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.withNothing(ctx, c)
}

// withRowLock has nothing to lock while the row is missing. A unique constraint
// mends that, for callers that retry.
func (r *replica) withRowLock(ctx context.Context, c call) error {
	return r.transact(ctx, func(tx *sql.Tx) error { return r.count(ctx, tx, c, selectCalls+" FOR UPDATE") })
}

// withVersion writes only if the row is as it was read; the count serves as the
// version. A missing row has none.
func (r *replica) withVersion(ctx context.Context, c call) error {
	return r.transact(ctx, func(tx *sql.Tx) error {
		var id, version int
		err := tx.QueryRowContext(ctx, r.db.SQL(selectCalls), c.client, c.day).Scan(&id, &version)
		switch {
		case errors.Is(err, sql.ErrNoRows):
			return r.insert(ctx, tx, c)
		case err != nil:
			return err
		}
		const update = "UPDATE anylock_example_quota SET calls = calls + 1 WHERE id = ? AND calls = ?"
		result, err := tx.ExecContext(ctx, r.db.SQL(update), id, version)
		if err != nil {
			return err
		}
		if n, err := result.RowsAffected(); err != nil || n == 0 {
			return errors.Join(errors.New("the row has changed"), err)
		}
		return c.serve()
	})
}

// withEarlyUnlock is a locked function called from a transaction: the next holder
// reads before this one commits. anylock.Scope around it would mend that.
func (r *replica) withEarlyUnlock(ctx context.Context, c call) error {
	return r.transact(ctx, func(tx *sql.Tx) error {
		defer time.Sleep(5 * time.Millisecond) // the rest of the transaction
		return anylock.Do(ctx, r.locks, c.key(), func(ctx context.Context) error {
			return r.count(ctx, tx, c, selectCalls)
		})
	})
}

func (r *replica) transact(ctx context.Context, fn func(*sql.Tx) error) error {
	tx, err := r.db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return err
	}
	if err := fn(tx); err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}
