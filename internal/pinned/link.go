package pinned

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
)

// A Link runs statements on a pinned connection.
//
// It calls the driver directly. Left to itself, database/sql closes a connection
// after some errors, and only the session knows when that is safe.
type Link struct {
	conn *sql.Conn
}

// Row runs a query that returns one row, and returns its columns as text. NULL
// is empty. The options go to the driver as arguments.
func (l Link) Row(ctx context.Context, query string, options ...driver.NamedValue) (row []string, err error) {
	err = use(l, func(conn driver.QueryerContext) error {
		rows, err := conn.QueryContext(ctx, query, options)
		if err != nil {
			return err
		}
		row, err = onlyRow(rows)
		if closeErr := rows.Close(); err == nil {
			return closeErr
		}
		return err
	})
	return row, err
}

// Exec runs a statement that returns no rows.
func (l Link) Exec(ctx context.Context, query string) (result driver.Result, err error) {
	err = use(l, func(conn driver.ExecerContext) error {
		result, err = conn.ExecContext(ctx, query, nil)
		return err
	})
	return result, err
}

func use[C any](l Link, f func(C) error) error {
	var err error
	if rawErr := l.conn.Raw(func(driverConn any) error {
		if conn, ok := driverConn.(C); ok {
			err = f(conn)
		} else {
			err = fmt.Errorf("%w: the driver's %T takes no context: use the driver that the backend names", ErrUnfit, driverConn)
		}
		return nil
	}); rawErr != nil {
		return rawErr
	}
	return err
}

func onlyRow(rows driver.Rows) ([]string, error) {
	values := make([]driver.Value, len(rows.Columns()))
	if err := rows.Next(values); err != nil {
		return nil, err
	}
	row := make([]string, len(values))
	for i, v := range values {
		switch v := v.(type) {
		case nil:
		case []byte:
			row[i] = string(v)
		default:
			row[i] = fmt.Sprint(v)
		}
	}
	// A statement can still fail after its row, when it commits.
	switch err := rows.Next(values); err {
	case io.EOF: //nolint:errorlint // a wrapped one is a broken connection
		return row, nil
	case nil:
		return nil, errors.New("the server returned more than one row")
	default:
		return nil, err
	}
}

// discard closes the connection, and keeps it out of the pool.
func (l Link) discard(d Dialect) {
	_ = l.conn.Raw(func(driverConn any) error {
		d.Sever(driverConn)
		return driver.ErrBadConn
	})
}
