package postgres

import (
	"context"
	"strconv"

	"github.com/anylock/anylock/backend"
	"github.com/anylock/anylock/internal/pinned"
)

// Wait blocks for one slice, which is the session's lock_timeout.
func (s *session) Wait(ctx context.Context, lock pinned.Lock) (int64, error) {
	token, err := s.guarded(ctx, "(SELECT "+drawToken+" FROM "+call("pg_advisory_lock", lock)+")")
	switch {
	case err == nil:
		return strconv.ParseInt(token, 10, 64)
	case !hasCode(err, lockNotAvailable, queryCanceled):
		return 0, err
	}
	// A statement that fails just after the grant keeps the lock.
	if _, err := s.guarded(ctx, "pg_advisory_unlock_all()::text"); err != nil {
		return 0, err
	}
	return 0, backend.ErrLocked
}

func (s *session) Waiting(ctx context.Context, id string, lock pinned.Lock) (bool, error) {
	row, err := s.row(ctx, "SELECT count(*) "+waiter(id, lock))
	return err == nil && row[0] != "0", err
}

func (s *session) Interrupt(ctx context.Context, id string, lock pinned.Lock) error {
	_, err := s.row(ctx, "SELECT count(pg_cancel_backend(pid)) "+waiter(id, lock))
	return err
}

func waiter(id string, lock pinned.Lock) string {
	return "FROM pg_locks WHERE pid = " + id + " AND NOT granted AND " + about(lock.Name)
}
