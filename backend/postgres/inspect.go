package postgres

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/anylock/anylock/internal/pinned"
)

// holders lists a session once for its lock, and once more for each seat.
const holders = `WITH locks AS (SELECT * FROM pg_locks WHERE granted AND locktype = 'advisory'),
holders AS (SELECT pid, mode FROM locks WHERE %s),
holds AS (
	SELECT pid, mode FROM holders UNION ALL
	SELECT pid, mode FROM locks WHERE objsubid = 2 AND classid = %d AND (pid, mode) IN (SELECT pid, mode FROM holders)
)
SELECT coalesce(json_agg(json_build_object(
	'ID', pid::text,
	'Client', (SELECT host(client_addr) || ':' || client_port FROM pg_stat_activity WHERE pid = holds.pid),
	'Shared', mode = 'ShareLock'
) ORDER BY pid), '[]')::text FROM holds`

func (s *session) Holders(ctx context.Context, name string) ([]pinned.Holder, error) {
	row, err := s.row(ctx, fmt.Sprintf(holders, about(name), seatClass(name)))
	if err != nil {
		return nil, err
	}
	var list []pinned.Holder
	err = json.Unmarshal([]byte(row[0]), &list)
	return list, err
}

// about selects the rows of pg_locks for the lock with this name.
func about(name string) string {
	return "locktype = 'advisory' AND objsubid = 1 AND (classid::int8 << 32 | objid::int8) = '" + name + "'::int8" +
		" AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
}
