package backend_test

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anylock/anylock/backend"
)

func TestDialStoreNamesAHandshakeThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, silent := net.Pipe()
		defer silent.Close()
		cfg := backend.Config{
			TLS:  &tls.Config{MinVersion: tls.VersionTLS13},
			Dial: func(context.Context, string, string) (net.Conn, error) { return client, nil },
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := cfg.DialStore(ctx, "tcp", "store:1")
		if !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "TLS handshake") {
			t.Errorf("got %v, want a timeout that names the handshake", err)
		}
	})
}
