package postgres

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/anylock/anylock/internal/pinned"
)

// drawToken is the transaction's id. Without a record in the WAL the commit would
// not wait for the disk, and a crash could hand out the same id again.
const drawToken = "CASE WHEN pg_logical_emit_message(true, 'anylock', '') IS NOT NULL THEN pg_current_xact_id()::text END"

// What a step adds to a reply.
const (
	granted = "g"
	freed   = "f"
	refused = "-"
)

// Run draws a token only if something was granted, so that a refusal, a release
// and a ping write nothing.
func (s *session) Run(ctx context.Context, steps []pinned.Step) (int64, error) {
	if len(steps) == 0 {
		_, err := s.guarded(ctx, "''")
		return 0, err
	}
	calls := make([]string, len(steps))
	for i, step := range steps {
		success := granted
		if step.Verb == pinned.Drop {
			success = freed
		}
		calls[i] = "CASE WHEN " + perform(step) + " THEN '" + success + "' ELSE '" + refused + "' END"
	}
	// OFFSET keeps the planner from copying the calls to each use of r.
	reply, err := s.guarded(ctx, "(SELECT r || CASE WHEN strpos(r, '"+granted+"') > 0 THEN "+drawToken+" ELSE '0' END"+
		" FROM (SELECT array_to_string(ARRAY["+strings.Join(calls, ", ")+"], '') AS r OFFSET 0) AS steps)")
	if err != nil {
		return 0, err
	}
	if len(reply) <= len(steps) {
		return 0, fmt.Errorf("the server answered %d calls with %q", len(steps), reply)
	}
	for i := range steps {
		steps[i].OK = reply[i] != refused[0]
	}
	return strconv.ParseInt(reply[len(steps):], 10, 64)
}

// perform returns an expression that does the step, and tells if it succeeded.
func perform(step pinned.Step) string {
	switch {
	case step.Verb == pinned.Take:
		return call("pg_try_advisory_lock", step.Lock)
	case step.Verb == pinned.Join:
		// The server would let a session that has the lock pass a waiting writer.
		return fmt.Sprintf("(CASE WHEN EXISTS (SELECT FROM pg_locks WHERE %s AND NOT granted AND mode = 'ExclusiveLock') THEN false"+
			" ELSE pg_try_advisory_lock_shared(%d, %d) END)", about(step.Name), seatClass(step.Name), step.Seat)
	case step.Seat > 0:
		return fmt.Sprintf("pg_advisory_unlock_shared(%d, %d)", seatClass(step.Name), step.Seat)
	default:
		return call("pg_advisory_unlock", step.Lock)
	}
}

// call applies an advisory lock function, in the lock's mode.
func call(function string, lock pinned.Lock) string {
	if lock.Shared {
		function += "_shared"
	}
	return function + "('" + lock.Name + "'::int8)"
}
