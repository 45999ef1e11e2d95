// Package database lets an example keep its data in MySQL or PostgreSQL. A real
// program knows which it has, and needs only sql.Open.
package database

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"net/url"
	"strconv"
	"strings"

	"github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib" // the "pgx" driver
)

// A DB is a pool of ten connections.
type DB struct {
	*sql.DB
	postgres bool
}

// Open opens a mysql:// or postgres:// URL.
func Open(rawURL string) (*DB, error) {
	u, err := url.Parse(rawURL)
	if err != nil {
		u = &url.URL{} // the parser's error would show the password
	}
	db := &DB{}
	switch u.Scheme {
	case "postgres", "postgresql":
		db.postgres = true
		db.DB, err = sql.Open("pgx", rawURL)
	case "mysql":
		db.DB, err = openMySQL(u)
	default:
		err = errors.New("the data needs a database: pass -db mysql://user:pass@host/name or -db postgres://user:pass@host/name")
	}
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(10)
	db.SetMaxIdleConns(10)
	return db, nil
}

func openMySQL(u *url.URL) (*sql.DB, error) {
	cfg, err := mysql.ParseDSN("tcp(" + u.Host + ")" + cmp.Or(u.EscapedPath(), "/") + "?" + u.RawQuery)
	if err != nil {
		return nil, err
	}
	cfg.User = u.User.Username()
	cfg.Passwd, _ = u.User.Password()
	connector, err := mysql.NewConnector(cfg)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(connector), nil
}

// SQL rewrites the placeholders of query, each a question mark, for the database.
func (db *DB) SQL(query string) string {
	for n := 1; db.postgres && strings.Contains(query, "?"); n++ {
		query = strings.Replace(query, "?", "$"+strconv.Itoa(n), 1)
	}
	return query
}

// Recreate makes an empty table, in place of any that has its name.
func (db *DB) Recreate(ctx context.Context, table, columns string) error {
	if _, err := db.ExecContext(ctx, "DROP TABLE IF EXISTS "+table); err != nil {
		return err
	}
	_, err := db.ExecContext(ctx, "CREATE TABLE "+table+" ("+columns+")")
	return err
}
