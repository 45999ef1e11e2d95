package mysql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/anylock/anylock"
	"github.com/anylock/anylock/internal/pinned/sqltest"
	"github.com/anylock/anylock/internal/testserver"
)

// A tap hands the test each connection that the driver makes.
type tap struct {
	driver.Connector
	conns chan driver.ExecerContext
}

func (t tap) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := t.Connector.Connect(ctx)
	if execer, ok := conn.(driver.ExecerContext); ok {
		t.conns <- execer
	}
	return conn, err
}

// To a client, a session that a proxy has swapped is one without its mark. The
// lock of that name there is another client's, and must stay.
func TestSwappedSessionFreesNothing(t *testing.T) {
	eachServer(t, func(t *testing.T, kind testserver.Kind) {
		s, namespace := testserver.Shared(t, kind), "swapped"
		cfg := mysql.NewConfig()
		cfg.User, cfg.Addr = "root", s.Nodes[0].Addr
		connector, err := mysql.NewConnector(cfg)
		sqltest.Check(t, err)
		conns := make(chan driver.ExecerContext, 8)
		db := sql.OpenDB(tap{connector, conns})
		defer db.Close()

		c := sqltest.New(t, New(db), anylock.WithNamespace(namespace), anylock.WithTTL(time.Hour))
		held := sqltest.Lock(t, c, "k")
		sqltest.Lock(t, c, "keeps-the-session-open")
		_, err = (<-conns).ExecContext(t.Context(), "SET @anylock_session = 1", nil)
		sqltest.Check(t, err)

		err = held.Unlock(t.Context())
		if sqltest.Says(t, err, "proxy"); !errors.Is(err, anylock.ErrLost) {
			t.Errorf("Unlock = %v, want ErrLost", err)
		}
		if sqltest.Value[bool](t, s.DB(t), "SELECT IS_FREE_LOCK('"+namespace+":k')") {
			t.Error("a lock was freed on a session that was not ours")
		}
	})
}
