package postgres

import (
	"context"
	"crypto/rand"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"math"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/anylock/anylock/backend"
	"github.com/anylock/anylock/internal/pinned"
)

const (
	maxTTL     = math.MaxInt32 * time.Millisecond
	minVersion = 14_00_00 // the first with idle_session_timeout

	// maxSlice is the longest that one waiting statement holds up an index build.
	maxSlice = 10 * time.Second
)

type dialect struct{}

func (dialect) RoundTTL(ttl time.Duration) time.Duration {
	return (min(ttl, maxTTL) + time.Millisecond - 1).Truncate(time.Millisecond)
}

// Sever closes the socket itself. A connection from a pgxpool would otherwise go
// back to that pool with its locks, and an interrupted one would stay open until
// pgx had finished asking the server to cancel.
func (dialect) Sever(driverConn any) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	switch c := driverConn.(type) {
	case *stdlib.Conn:
		sever(ctx, c.Conn())
	case driver.ExecerContext:
		_, _ = c.ExecContext(ctx, "", []driver.NamedValue{{Ordinal: 1, Value: severer{}}})
	}
}

func sever(ctx context.Context, conn *pgx.Conn) {
	_ = conn.Close(ctx)
	_ = conn.PgConn().Conn().Close()
}

// A severer is an argument that closes the connection of its statement. It gets
// through a driver that wraps pgx, as those for tracing do.
type severer struct{}

func (severer) RewriteQuery(ctx context.Context, conn *pgx.Conn, _ string, _ []any) (string, []any, error) {
	sever(ctx, conn)
	return "", nil, driver.ErrBadConn
}

func (dialect) Vet(ctx context.Context, db *sql.DB) (backend.Info, error) {
	conn, err := db.Conn(ctx)
	if err != nil {
		return backend.Info{}, err
	}
	defer conn.Close()

	var (
		version        int
		pid            uint32
		standby, fsync bool
	)
	const query = "SELECT current_setting('server_version_num')::int, pg_backend_pid(), pg_is_in_recovery(), current_setting('fsync')::bool"
	switch err := conn.QueryRowContext(ctx, query, pgx.QueryExecModeExec).Scan(&version, &pid, &standby, &fsync); {
	case err != nil:
		return backend.Info{}, fmt.Errorf("query PostgreSQL through pgx: %w", err)
	case version < minVersion:
		return backend.Info{}, errTooOld
	case standby:
		return backend.Info{}, errStandby
	}

	info := backend.Info{Guarantees: backend.Guarantees{Shared: true, DurableTokens: fsync}}
	if !fsync {
		info.Advice = append(info.Advice, "a crash of the server's machine can set tokens back: turn fsync on")
	}
	return info, conn.Raw(func(driverConn any) error {
		if c, ok := driverConn.(*stdlib.Conn); ok && c.Conn().PgConn().PID() != pid {
			info.Advice = append(info.Advice, "a pooler stands before the server, and locks are safe only if it keeps sessions whole: use session mode, or connect directly")
		}
		return nil
	})
}

// A session is a connection that is set up for locking.
type session struct {
	link    pinned.Link
	id      string
	mark    string // kept in a setting of the session, to notice if a pooler swaps it
	restore string
}

// prepare changes the settings that the server has, and returns the calls that
// change them back. It is one statement so that, even behind a pooler, it cannot
// take over a session that another client has marked.
const prepare = `SELECT pg_backend_pid(), pg_is_in_recovery(),
CASE WHEN coalesce(current_setting('anylock.session', true), '') = '' THEN (
	SELECT string_agg(CASE WHEN set_config(name, value, false) IS NOT NULL THEN format('set_config(%%L, %%L, false)', name, old) END, ', ')
	FROM (
		SELECT name, value, coalesce(current_setting(name, true), '') AS old
		FROM (VALUES
			('anylock.session', '%s'),
			('idle_session_timeout', '%d'),
			('lock_timeout', '%d'),
			('statement_timeout', '0'),
			('transaction_timeout', CASE WHEN current_setting('transaction_timeout', true) IS NOT NULL THEN '0' END),
			('client_connection_check_interval', CASE WHEN version() !~* 'windows|visual|msvc|mingw' THEN '200' END),
			('synchronous_commit', CASE WHEN current_setting('synchronous_commit') IN ('off', 'local') THEN 'on' END)
		) AS wanted (name, value)
		WHERE value IS NOT NULL OFFSET 0
	) AS settings
) END`

func (dialect) Prepare(ctx context.Context, link pinned.Link, ttl time.Duration) (pinned.Session, error) {
	s := &session{link: link, mark: rand.Text()}
	row, err := s.row(ctx, fmt.Sprintf(prepare, s.mark, ttl.Milliseconds(), min(ttl, maxSlice).Milliseconds()))
	if err != nil {
		return nil, err
	}
	id, standby, undo := row[0], row[1] == "true", row[2]
	switch {
	case standby:
		return nil, errStandby
	case undo == "":
		return nil, errSwapped
	}
	s.id, s.restore = id, "concat("+undo+") IS NOT NULL"
	return s, nil
}

func (s *session) ID() string { return s.id }

func (s *session) Restore(ctx context.Context) error {
	_, err := s.guarded(ctx, "("+s.restore+")::text")
	return err
}

// row runs a query in one round trip, whatever the application's default mode,
// and keeps it out of the application's statement cache.
func (s *session) row(ctx context.Context, query string) ([]string, error) {
	return s.link.Row(ctx, query, driver.NamedValue{Ordinal: 1, Value: pgx.QueryExecModeExec})
}

// guarded evaluates a text expression, but not on a session other than the one
// that was prepared.
func (s *session) guarded(ctx context.Context, expr string) (string, error) {
	row, err := s.row(ctx, "SELECT CASE WHEN current_setting('anylock.session', true) = '"+s.mark+"' THEN '=' || "+expr+" END")
	switch {
	case err != nil:
		return "", err
	case row[0] == "":
		return "", errSwapped
	}
	return row[0][1:], nil
}
