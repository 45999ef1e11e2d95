package mysql

import (
	"context"
	"fmt"
	"strings"

	"github.com/anylock/anylock/internal/pinned"
)

// What a call of GET_LOCK or RELEASE_LOCK adds to a reply.
const (
	yes  = '1'
	null = '2'
)

// Run inlines the names, since a statement with arguments takes two round trips
// unless the DSN says otherwise.
func (s *session) Run(ctx context.Context, steps []pinned.Step) (int64, error) {
	var calls strings.Builder
	for _, step := range steps {
		if step.Verb == pinned.Drop {
			calls.WriteString("IFNULL(RELEASE_LOCK('" + step.Name + "'),2),")
		} else {
			calls.WriteString("IFNULL(GET_LOCK('" + step.Name + "',0),2),")
		}
	}
	results, token, err := s.call(ctx, calls.String(), len(steps))
	if err != nil {
		return 0, err
	}
	granted := false
	for i, step := range steps {
		steps[i].OK = results[i] == yes
		if step.Verb == pinned.Take {
			if results[i] == null {
				return 0, errInterrupted
			}
			granted = granted || steps[i].OK
		}
	}
	if !granted {
		return 0, nil
	}
	return s.token(ctx, token)
}

// call makes n calls, each of which gives one digit and ends in a comma, and then
// draws UUID_SHORT. It makes none on a session that is not the one prepared.
func (s *session) call(ctx context.Context, calls string, n int) (results, uuid string, err error) {
	row, err := s.link.Row(ctx, "SELECT IF(@anylock_session="+s.mark+",CONCAT("+calls+"UUID_SHORT()),'') r,@@read_only o")
	switch {
	case err != nil:
		return "", "", err
	case row[0] == "":
		return "", "", errSwapped
	case isOn(row[1]):
		return "", "", errReadOnly
	case len(row[0]) <= n:
		return "", "", fmt.Errorf("the server answered %d calls with %q", n, row[0])
	}
	return row[0][:n], row[0][n:], nil
}
