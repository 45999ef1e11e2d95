package pinned

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/anylock/anylock/backend"
)

// ErrUnfit marks a server or a session whose locks would exclude nobody, such
// as a replica. It fails Connect. Later it ends the holds on that session, and
// counts as an outage, since a failover passes.
var ErrUnfit = errors.New("cannot lock here")

// A Dialect is one kind of server. Its values must be comparable: clients share
// sessions only if their dialects are equal.
type Dialect interface {
	// Name returns the stored name of a key. It is safe to inline in SQL.
	Name(namespace, key string) string

	// RoundTTL returns the idle timeout that the server can keep for ttl.
	RoundTTL(ttl time.Duration) time.Duration

	// Vet checks the server, once for each client. It returns the advice and the
	// guarantees that depend on the server: Ordered, DurableTokens and Shared.
	Vet(ctx context.Context, db *sql.DB) (backend.Info, error)

	// Prepare makes a connection's session end after ttl of silence, and lifts
	// the limits that would cut a wait short.
	Prepare(ctx context.Context, link Link, ttl time.Duration) (Session, error)

	// Refusal reports whether err is an answer that will not change, such as a
	// wrong password.
	Refusal(err error) bool

	// Sever ends the session of a driver connection that is about to be closed,
	// where closing it might not.
	Sever(driverConn any)
}

// A Session runs a dialect's statements on one connection, one at a time.
type Session interface {
	// ID is what the server calls the session.
	ID() string

	// Run performs the steps, which have different names, without waiting for a
	// lock. Its token was drawn after the last grant, and serves them all. With
	// no steps it is a ping. After an error any step may have taken effect.
	Run(ctx context.Context, steps []Step) (token int64, err error)

	// Wait blocks for the lock on a session that has none. It returns
	// backend.ErrLocked if the wait was cut short and the session is still empty.
	Wait(ctx context.Context, lock Lock) (token int64, err error)

	// Waiting reports whether the session with this id is in Wait for the lock.
	Waiting(ctx context.Context, id string, lock Lock) (bool, error)

	// Interrupt cuts short the Wait of the session with this id, if Waiting.
	Interrupt(ctx context.Context, id string, lock Lock) error

	// Holders lists the holds of the lock with this name.
	Holders(ctx context.Context, name string) ([]Holder, error)

	// Restore undoes Prepare.
	Restore(ctx context.Context) error
}

// A Lock is a stored name and a mode.
type Lock struct {
	Name   string
	Shared bool
}

// A Verb is what a step does.
type Verb int

// The verbs.
const (
	// Take tries for a lock that the session does not have.
	Take Verb = iota

	// Join admits another reader to a shared lock that the session has, unless a
	// writer waits. It takes a seat, not the lock again.
	Join

	// Drop frees a lock or a seat, if the session has it.
	Drop
)

// A Step is one part of a statement.
type Step struct {
	Lock
	Verb Verb

	// Seat, if not zero, makes the step about a mark that counts a reader for
	// Holders. A session with n readers of a lock has seats 1 to n-1.
	Seat int

	// OK is set by Run: the lock was granted, or was there to free.
	OK bool
}

// A Holder is the session of one hold.
type Holder struct {
	// ID is as in Session.
	ID string

	// Client is the address of its client, if the server shows it.
	Client string

	Shared bool
}
