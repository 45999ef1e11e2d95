package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/anylock/anylock/backend"
	"github.com/anylock/anylock/internal/pinned"
)

// maxTTL is the largest wait_timeout that every platform takes.
const maxTTL = 2147483 * time.Second

// A setting is a session variable that locking needs changed.
type setting struct {
	name, value string

	// only opens a comment whose content one kind of server runs, and the other
	// skips. It is empty if both have the variable.
	only string
}

const (
	onlyMySQL   = "/*!50708"
	onlyMariaDB = "/*M!"
)

type dialect struct {
	table tokenTable
}

func (dialect) RoundTTL(ttl time.Duration) time.Duration {
	return (min(ttl, maxTTL) + time.Second - 1).Truncate(time.Second)
}

func (dialect) Sever(any) {} // the driver's Close always closes the socket

func (d dialect) Vet(ctx context.Context, db *sql.DB) (backend.Info, error) {
	vars, err := variables(ctx, db, "read_only", "innodb_read_only", "wsrep_on", "innodb_flush_log_at_trx_commit",
		"log_bin", "binlog_format", "group_replication_group_name", "group_replication_single_primary_mode")
	if err != nil {
		return backend.Info{}, err
	}
	info, err := d.judge(vars)
	if err != nil || d.table == "" {
		return info, err
	}
	return info, d.table.ensure(ctx, db)
}

func (d dialect) judge(vars map[string]string) (backend.Info, error) {
	switch {
	case isOn(vars["read_only"]) || isOn(vars["innodb_read_only"]):
		return backend.Info{}, errReadOnly
	case isOn(vars["wsrep_on"]):
		return backend.Info{}, errGalera
	}

	info := backend.Info{Guarantees: backend.Guarantees{Ordered: true}}
	if vars["group_replication_group_name"] != "" && !isOn(vars["group_replication_single_primary_mode"]) {
		info.Advice = append(info.Advice, "the server is one of several primaries, each with locks of its own: point every client at the same one")
	}
	if d.table == "" {
		return info, nil
	}
	switch flush := vars["innodb_flush_log_at_trx_commit"]; {
	case flush == "0" || flush == "2":
		info.Advice = append(info.Advice, "a crash can set the token table back: set innodb_flush_log_at_trx_commit to 1")
	case isOn(vars["log_bin"]) && vars["binlog_format"] == "STATEMENT":
		info.Advice = append(info.Advice, "a replica's token table can fall behind: set binlog_format to ROW or MIXED")
	default:
		info.Guarantees.DurableTokens = true
	}
	return info, nil
}

// variables reads server variables, leaving out those that the server lacks.
func variables(ctx context.Context, db *sql.DB, names ...string) (map[string]string, error) {
	rows, err := db.QueryContext(ctx, "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('"+strings.Join(names, "','")+"')")
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	vars := map[string]string{}
	for rows.Next() {
		var name, value string
		if err := rows.Scan(&name, &value); err != nil {
			return nil, err
		}
		vars[name] = value
	}
	return vars, rows.Err()
}

func isOn(value string) bool { return value != "" && value != "0" && value != "OFF" }

// A session is a connection that is set up for locking.
type session struct {
	link    pinned.Link
	table   tokenTable
	id      string
	mark    int64             // kept in a variable of the session, to notice if a proxy swaps it
	lone    *pinned.Statement // nil if loneStatement could not be prepared
	scratch []byte            // where the calls of a batch are put together
	restore string
}

func (d dialect) settings(ttl time.Duration) []setting {
	settings := []setting{
		{name: "wait_timeout", value: strconv.Itoa(int(ttl.Seconds()))},
		{name: "max_execution_time", value: "0", only: onlyMySQL},
		{name: "max_statement_time", value: "0", only: onlyMariaDB},
	}
	if d.table == "" {
		return settings
	}
	// A write must commit at once, and must not hold up renewals for long.
	return append(settings,
		setting{name: "autocommit", value: "1"},
		setting{name: "innodb_lock_wait_timeout", value: "1"},
		setting{name: "lock_wait_timeout", value: "1"})
}

func (d dialect) Prepare(ctx context.Context, link pinned.Link, ttl time.Duration) (pinned.Session, error) {
	settings := d.settings(ttl)
	var read strings.Builder
	read.WriteString("SELECT CONNECTION_ID(), @anylock_session, @@read_only, @@innodb_read_only, " + tokenDelay)
	for _, v := range settings {
		fmt.Fprintf(&read, ", COALESCE(%s NULL)", v.where("@@SESSION."+v.name+","))
	}
	row, err := link.Row(ctx, read.String())
	if err != nil {
		return nil, err
	}
	id, mark, readOnly, delay, old := row[0], row[1], isOn(row[2]) || isOn(row[3]), row[4], row[5:]
	switch {
	case mark != "":
		return nil, errSwapped
	case readOnly:
		return nil, errReadOnly
	}
	if err := awaitTokens(ctx, delay); err != nil {
		return nil, err
	}

	s := &session{link: link, table: d.table, id: id, mark: rand.Int64()}
	// The application may have used up max_prepared_stmt_count, and a proxy may take
	// none. If instead the connection is at fault, the next statement fails too.
	s.lone, _ = link.Prepare(ctx, loneStatement)
	if _, err := link.Exec(ctx, assign(strconv.FormatInt(s.mark, 10), settings)); err != nil {
		return nil, err
	}
	for i := range settings {
		settings[i].value = old[i]
	}
	s.restore = assign("NULL", settings)
	return s, nil
}

// where hides text from the servers that lack the variable.
func (v setting) where(text string) string {
	if v.only == "" {
		return text
	}
	return v.only + " " + text + " */"
}

func assign(mark string, settings []setting) string {
	var set strings.Builder
	set.WriteString("SET @anylock_session = " + mark)
	for _, v := range settings {
		set.WriteString(v.where(", SESSION " + v.name + " = " + v.value))
	}
	return set.String()
}

func (s *session) ID() string { return s.id }

func (s *session) Restore(ctx context.Context) error {
	if s.lone != nil {
		if err := s.lone.Close(); err != nil {
			return err
		}
	}
	_, err := s.link.Exec(ctx, s.restore)
	return err
}
