package postgres

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/anylock/anylock/internal/pinned"
)

var (
	errStandby = fmt.Errorf("%w: the server is a standby, whose locks are its own: connect to the primary", pinned.ErrUnfit)
	errTooOld  = fmt.Errorf("%w: the server cannot end a silent holder's session: use PostgreSQL 14 or later", pinned.ErrUnfit)
	errSwapped = fmt.Errorf("%w: a pooler is sharing or swapping server sessions: use its session mode, or connect directly", pinned.ErrUnfit)
)

// The server's error codes.
const (
	undefinedObject  = "42704"
	lockNotAvailable = "55P03"
	queryCanceled    = "57014"
)

// passing lists the codes, and classes of them, that a later attempt may not meet.
var passing = []string{
	"08",    // connection exception
	"25006", // read-only transaction
	"40",    // transaction rollback
	"53",    // insufficient resources
	"55",    // in recovery, or a lock timeout
	"57",    // operator intervention
	"58",    // system error
}

func (dialect) Refusal(err error) bool {
	e, ok := errors.AsType[*pgconn.PgError](err)
	return ok && !slices.ContainsFunc(passing, func(prefix string) bool { return strings.HasPrefix(e.Code, prefix) })
}

func hasCode(err error, codes ...string) bool {
	e, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.Contains(codes, e.Code)
}
