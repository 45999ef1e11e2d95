package anylock

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"time"
)

// An Observer is told about the life of each lock. Any hook may be nil. Hooks
// run on many goroutines and should be quick: they can delay Lock and Unlock,
// though never a renewal, a warning or a release. Their context has the values
// of the one given to Lock.
//
// A call that goes to the store ends in Granted or Failed, and every Granted is
// followed by one Released. A call that shares a hold, or is refused for its
// arguments, raises nothing.
type Observer struct {
	// Waiting is called once, when a call finds that it must wait for a holder.
	Waiting func(context.Context, Event)

	// Granted is called before Lock returns a lease.
	Granted func(context.Context, Event)

	// Failed is called before Lock returns an error.
	Failed func(context.Context, Event)

	// Lost is called when a hold has ended without Unlock, after its holder was
	// told and before Released.
	Lost func(context.Context, Event)

	// Released is called when the client is done with a hold. Event.Err is set if
	// the store never confirmed the release.
	Released func(context.Context, Event)
}

// An Event is a step in the life of a lock.
type Event struct {
	Key    string
	Label  string
	Shared bool

	// ID and Token are set from the grant on.
	ID    string
	Token int64

	// Start is when the lock was asked for. The wait took Waited, and since the
	// grant it has been held for Held.
	Start        time.Time
	Waited, Held time.Duration

	// Err says why a call failed, a hold was lost or a release is unconfirmed.
	Err error
}

// A step is a kind of Event.
type step struct {
	message string
	hook    func(*Observer) func(context.Context, Event)
}

var (
	waiting  = step{"anylock: waiting", func(o *Observer) func(context.Context, Event) { return o.Waiting }}
	granted  = step{"anylock: granted", func(o *Observer) func(context.Context, Event) { return o.Granted }}
	failed   = step{"anylock: failed", func(o *Observer) func(context.Context, Event) { return o.Failed }}
	lost     = step{"anylock: lost", func(o *Observer) func(context.Context, Event) { return o.Lost }}
	released = step{"anylock: released", func(o *Observer) func(context.Context, Event) { return o.Released }}
)

func (t *ticket) event(key string, err error) Event {
	return Event{
		Key: key, Label: t.opts.label, Shared: t.opts.shared,
		Start: t.arrival, Waited: time.Since(t.arrival), Err: err,
	}
}

func (h *hold) event(at time.Time, err error) Event {
	return Event{
		Key: h.Key, Label: h.Label, Shared: h.Shared, ID: h.ID, Token: h.Token,
		Start: h.askedAt, Waited: h.grantedAt.Sub(h.askedAt), Held: at.Sub(h.grantedAt), Err: err,
	}
}

// report tells the observers and the log. No mutex may be held.
func (c *Client) report(ctx context.Context, s step, e Event) {
	for i := range c.observers {
		if hook := s.hook(&c.observers[i]); hook != nil {
			hook(ctx, e)
		}
	}

	// A busy lock, or a caller who left, is no trouble.
	level := slog.LevelWarn
	if e.Err == nil || errors.Is(e.Err, ErrLocked) || e.ID == "" && errors.Is(e.Err, context.Canceled) {
		level = slog.LevelDebug
	}
	if !c.log.Enabled(ctx, level) {
		return
	}
	attrs := []slog.Attr{slog.String("key", e.Key), slog.Bool("shared", e.Shared), slog.Duration("waited", e.Waited)}
	if e.ID != "" {
		attrs = append(attrs, slog.String("id", e.ID), slog.String("token", strconv.FormatInt(e.Token, 10)), slog.Duration("held", e.Held))
	}
	if e.Err != nil {
		attrs = append(attrs, slog.Any("error", e.Err))
	}
	c.log.LogAttrs(ctx, level, s.message, attrs...)
}
