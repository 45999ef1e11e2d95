package sqltx

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"time"
)

// patience is how long a commit or rollback may outlast its context.
const patience = 5 * time.Second

var errNoAnswer = errors.New("the database did not answer in time")

// A transaction is the life of one sql.Tx, from inside its locks.
type transaction struct {
	tx    *sql.Tx
	level sql.IsolationLevel

	commitSent bool
	commitErr  error

	mu      sync.Mutex // guards the fields below
	closed  bool       // the outermost function has returned
	joined  int        // nested functions that are running
	spoiled error      // why one of them failed
}

// run returns only when the transaction has ended, or its database is silent.
func (t *transaction) run(ctx context.Context, db *sql.DB, options sql.TxOptions, fn func(context.Context, *sql.Tx) error) error {
	// If its own context ends, database/sql rolls back where nobody can wait for
	// it, and a driver may abandon a commit. So ctx governs only the beginning.
	txCtx, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	detach := context.AfterFunc(ctx, abandon)
	tx, err := db.BeginTx(txCtx, &options)
	if !detach() && err == nil {
		err = ctx.Err()
	}
	if err != nil {
		return withCause(ctx, fmt.Errorf("sqltx: begin: %w", err))
	}
	t.tx, t.level = tx, options.Isolation

	// The next holder needs our rows, even if fn is slow to notice that it must stop.
	ended := make(chan error, 1)
	doomed, rollback := context.WithCancel(ctx)
	disarm := context.AfterFunc(doomed, func() { ended <- tx.Rollback() })
	defer func() {
		rollback()
		if !t.commitSent {
			_ = t.close()         // in case fn panicked
			_ = await(ctx, ended) // if it fails, the server rolls back as the connection ends
		}
	}()

	err = fn(t.inside(ctx, db), tx)
	if spoiled := t.close(); err == nil {
		err = spoiled
	}
	// Err looks at the clock, and so sees a loss that no timer has reported yet.
	if err != nil || ctx.Err() != nil || !disarm() {
		return withCause(ctx, err)
	}
	t.commitSent = true
	go func() { ended <- tx.Commit() }()
	t.commitErr = commitError(await(ctx, ended))
	return t.commitErr
}

// await returns the answer to a commit or rollback, unless that is still out a
// while after ctx has ended. Some drivers wait on until their connection fails.
func await(ctx context.Context, done <-chan error) error {
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-done:
		return err
	case <-time.After(patience):
		return errNoAnswer
	}
}
