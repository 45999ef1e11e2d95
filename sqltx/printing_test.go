package sqltx_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
)

// printingDB lets the examples run with no server. It prints each statement, and
// answers a query with its last argument, as an empty fence would.
type printingDB struct{}

func (d printingDB) Connect(context.Context) (driver.Conn, error) { return d, nil }
func (printingDB) Driver() driver.Driver                          { return nil }
func (printingDB) Prepare(string) (driver.Stmt, error)            { return nil, errors.ErrUnsupported }
func (printingDB) Begin() (driver.Tx, error)                      { return nil, errors.ErrUnsupported }
func (printingDB) Close() error                                   { return nil }
func (printingDB) Commit() error                                  { return say("COMMIT") }
func (printingDB) Rollback() error                                { return say("ROLLBACK") }

func (d printingDB) BeginTx(_ context.Context, opts driver.TxOptions) (driver.Tx, error) {
	return d, say("BEGIN " + sql.IsolationLevel(opts.Isolation).String())
}

func (printingDB) ExecContext(_ context.Context, query string, _ []driver.NamedValue) (driver.Result, error) {
	return driver.ResultNoRows, say(query)
}

func (printingDB) QueryContext(_ context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	return echo(args[len(args)-1]), say(query)
}

func say(statement string) error {
	_, err := fmt.Println(statement)
	return err
}

type echo driver.NamedValue

func (echo) Columns() []string { return []string{"echo"} }
func (echo) Close() error      { return nil }

func (e echo) Next(row []driver.Value) error {
	row[0] = e.Value
	return nil
}
