package mysql

import (
	"context"
	"fmt"

	"github.com/anylock/anylock/internal/pinned"
)

const (
	yes     = '1' // what a call that succeeded adds to a reply
	swapped = "-" // the whole reply of a session that is not the one prepared
)

// loneCall is any one step. Its parameters say whether to take the lock, and
// then name it twice.
const loneCall = "IF(?,GET_LOCK(?,0),RELEASE_LOCK(?) IS TRUE),"

func (s *session) Run(ctx context.Context, steps []pinned.Step) (int64, error) {
	results, uuid, err := s.perform(ctx, steps)
	if err != nil {
		return 0, err
	}
	granted := false
	for i, step := range steps {
		steps[i].OK = results[i] == yes
		granted = granted || steps[i].OK && step.Verb == pinned.Take
	}
	if !granted {
		return 0, nil
	}
	return s.token(ctx, uuid)
}

// perform has a prepared statement for a lone step, since the server takes longer
// to parse one than to run it. A batch has its names inlined: with arguments it
// would take two round trips.
func (s *session) perform(ctx context.Context, steps []pinned.Step) (results, uuid string, err error) {
	if len(steps) == 1 && s.lone != nil {
		row, err := s.lone.Row(ctx, steps[0].Verb == pinned.Take, steps[0].Name, steps[0].Name)
		return reply(row, err, 1)
	}
	calls := s.scratch[:0]
	for _, step := range steps {
		before, after := "RELEASE_LOCK('", "') IS TRUE,"
		if step.Verb == pinned.Take {
			before, after = "GET_LOCK('", "',0),"
		}
		calls = append(append(append(calls, before...), step.Name...), after...)
	}
	s.scratch = calls
	row, err := s.link.Row(ctx, s.statement(string(calls)))
	return reply(row, err, len(steps))
}

// statement makes calls, each of which gives one digit and ends in a comma, and
// then draws UUID_SHORT. It makes none on a session that is not the one prepared.
func (s *session) statement(calls string) string {
	return "SELECT IF(@anylock_session=" + s.mark + ",CONCAT(" + calls + "UUID_SHORT()),'" + swapped + "') r,@@read_only o"
}

// reply reads the answer to a statement of n calls.
func reply(row []string, failure error, n int) (results, uuid string, err error) {
	switch {
	case hasNumber(failure, erUnknownStatement):
		return "", "", errSwapped
	case failure != nil:
		return "", "", failure
	case row[0] == swapped:
		return "", "", errSwapped
	case isOn(row[1]):
		return "", "", errReadOnly
	case row[0] == "": // the NULL of one call swallows the rest
		return "", "", errInterrupted
	case len(row[0]) <= n:
		return "", "", fmt.Errorf("the server answered %d calls with %q", n, row[0])
	}
	return row[0][:n], row[0][n:], nil
}
