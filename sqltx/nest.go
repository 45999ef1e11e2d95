package sqltx

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/anylock/anylock/internal/seal"
)

var (
	errNestedPanic   = errors.New("it panicked")
	errNestedRunning = errors.New("sqltx: rolled back, as a nested call was still running: wait for it before returning")
)

type transactionKey struct{ db *sql.DB }

// enclosing returns the open transaction on db that ctx is under, or nil.
func enclosing(ctx context.Context, db *sql.DB) *transaction {
	t, _ := ctx.Value(transactionKey{db}).(*transaction)
	return t
}

// inside returns the context for t's function.
func (t *transaction) inside(ctx context.Context, db *sql.DB) context.Context {
	within := context.WithValue(ctx, transactionKey{db}, t)
	if t.level == sql.LevelDefault || t.level >= sql.LevelRepeatableRead {
		within = seal.With(within, ErrLateLock)
	}
	return &txContext{Context: ctx, within: within, t: t}
}

// A txContext forgets its transaction once that is over, so that work which
// outlives it through [context.WithoutCancel] can lock and begin afresh.
type txContext struct {
	context.Context
	within context.Context
	t      *transaction
}

func (c *txContext) Value(key any) any {
	c.t.mu.Lock()
	closed := c.t.closed
	c.t.mu.Unlock()
	if closed {
		return c.Context.Value(key)
	}
	return c.within.Value(key)
}

// admit refuses a nested call that needs more isolation than t has.
func (t *transaction) admit(level sql.IsolationLevel) error {
	if level > max(t.level, sql.LevelReadCommitted) {
		return fmt.Errorf("sqltx: a %v call cannot join a %v transaction: raise the outer one's level", level, t.level)
	}
	return nil
}

// join runs a nested function. Half of its work must never be committed.
func (t *transaction) join(ctx context.Context, fn func(context.Context, *sql.Tx) error) (err error) {
	t.mu.Lock()
	if t.closed {
		t.mu.Unlock()
		return fmt.Errorf("sqltx: the outer call returned while this one waited for its locks: %w", sql.ErrTxDone)
	}
	t.joined++
	t.mu.Unlock()

	err = errNestedPanic // unless fn returns
	defer func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.joined--
		if t.spoiled == nil {
			t.spoiled = err
		}
	}()
	return fn(ctx, t.tx)
}

// close lets no more calls join, and returns why t must not commit.
func (t *transaction) close() error {
	t.mu.Lock()
	t.closed = true
	spoiled, joined := t.spoiled, t.joined
	t.mu.Unlock()
	switch {
	case spoiled != nil:
		return fmt.Errorf("sqltx: rolled back, as a nested call failed: %w", spoiled)
	case joined > 0:
		return errNestedRunning
	}
	return nil
}
