package mysql

import (
	"context"

	"github.com/anylock/anylock/internal/pinned"
)

func (s *session) Holders(ctx context.Context, name string) ([]pinned.Holder, error) {
	row, err := s.link.Row(ctx, "SELECT IS_USED_LOCK('"+name+"')")
	if err != nil || row[0] == "" {
		return nil, err
	}
	id := row[0]
	// Another user's connection is listed only with the PROCESS privilege.
	if row, err = s.link.Row(ctx, "SELECT MAX(host) FROM information_schema.processlist WHERE id = "+id); err != nil {
		return nil, err
	}
	return []pinned.Holder{{ID: id, Client: row[0]}}, nil
}
