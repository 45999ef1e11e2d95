package redlock

import (
	"log/slog"
	"net"
	"testing"
	"time"

	"github.com/anylock/anylock/backend"
	"github.com/anylock/anylock/internal/redisconn"
	rt "github.com/anylock/anylock/internal/redisconn/redistest"
	"github.com/anylock/anylock/internal/testserver"
)

func TestLateMessagesOfAnEarlierAttempt(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	u, err := backend.ParseURL(testserver.Shared(t, testserver.Redlock).URL + "?quarantine=0")
	rt.Must(t, err)
	b, err := open(u)
	rt.Must(t, err)
	opened, err := b.Connect(ctx, backend.Config{Namespace: "late", TTL: time.Minute, Logger: slog.Default(), Dial: new(net.Dialer).DialContext})
	rt.Must(t, err)
	defer opened.Close(ctx)
	c := opened.(*conn)

	req := backend.Request{Key: "job", ID: "ID"}
	c.attempts.Store(1)
	grant, err := c.Acquire(ctx, req)
	rt.Must(t, err)
	hold := backend.Hold{Request: req, Token: grant.Token}
	for name, late := range map[string]struct {
		script *redisconn.Script
		args   []any
	}{
		"vote":   {voteScript, []any{req.ID, 1, 60_000, "", 0}},
		"commit": {commitScript, []any{req.ID, 1, 60_000, "", grant.Token + 1}},
		"undo":   {releaseScript, []any{req.ID, 1}},
	} {
		_, err := c.askAll(ctx, late.script, req.Key, late.args...)
		rt.Must(t, err)
		if err := c.Renew(ctx, []backend.Hold{hold})[0].Err; err != nil {
			t.Fatalf("after a late %s: %v", name, err)
		}
	}
	rt.Must(t, c.Release(ctx, hold))
}
