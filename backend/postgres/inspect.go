package postgres

import (
	"context"
	"encoding/json"

	"github.com/anylock/anylock/internal/pinned"
)

func (s *session) Holders(ctx context.Context, name string) ([]pinned.Holder, error) {
	row, err := s.row(ctx, `SELECT coalesce(json_agg(json_build_object(
		'ID', pid::text, 'Shared', mode = 'ShareLock',
		'Client', (SELECT host(client_addr) || ':' || client_port FROM pg_stat_activity WHERE pid = l.pid)
	) ORDER BY pid), '[]')::text FROM pg_locks AS l WHERE granted AND `+about(name))
	if err != nil {
		return nil, err
	}
	var holders []pinned.Holder
	err = json.Unmarshal([]byte(row[0]), &holders)
	return holders, err
}

// about selects the rows of pg_locks for the lock with this name.
func about(name string) string {
	return "locktype = 'advisory' AND objsubid = 1 AND (classid::int8 << 32 | objid::int8) = '" + name + "'::int8" +
		" AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
}
