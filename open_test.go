package anylock_test

import (
	"context"
	"crypto/tls"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/anylock/anylock"
	"github.com/anylock/anylock/backend"
)

func TestOpenReadsTheURLAsTyped(t *testing.T) {
	for _, url := range []string{
		"mem://x?namespace=app&ttl=1m30s",
		" MEM://x/?TTL=90&Namespace=app\n",
		"mem://x?ttl=1.5M&namespace=app&namespace=app&",
	} {
		c, err := anylock.Open(t.Context(), url)
		if err != nil {
			t.Fatal(err)
		}
		status, err := c.Inspect(t.Context(), "k")
		if err != nil || status.Name != "app:k" || c.TTL() != 90*time.Second {
			t.Errorf("%q: got name %q, TTL %v, error %v", url, status.Name, c.TTL(), err)
		}
		_ = c.Close()
	}
}

func TestOptionsOverrideTheURL(t *testing.T) {
	c, err := anylock.Open(t.Context(), "mem://?namespace=app&ttl=5", anylock.WithNamespace(""), anylock.WithTTL(time.Second),
		anylock.WithLogger(nil), anylock.WithDialer(nil), nil, anylock.Require(anylock.Guarantees{Ordered: true}))
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	if status, _ := c.Inspect(t.Context(), "k"); status.Name != "k" || c.TTL() != time.Second {
		t.Errorf("got name %q, TTL %v", status.Name, c.TTL())
	}
}

func TestOpenNamesTheCause(t *testing.T) {
	for _, tc := range []struct {
		url  string
		opt  anylock.ClientOption
		want string
	}{
		{"", nil, "must start with a scheme"},
		{"root:hunter2@tcp(db)/app", nil, "must start with a scheme"},
		{"redis://:hunter2@cache", nil, `import _ "github.com/anylock/anylock/backend/redis"`},
		{"memcached://:hunter2@cache", nil, "use one of"},
		{"mem://x?tll=5s", nil, `unknown parameter "tll"`},
		{"mem://x?ttl=soon", nil, "not a duration"},
		{"mem://x?ttl=0", nil, "out of range"},
		{"mem://x?tls_ca=/no/such/file", nil, "tls_ca"},
		{"mem://x?tls_ca=go.mod", nil, "no certificate"},
		{"mem://x?tls_cert=go.mod", nil, "give both"},
		{"mem://x?tls_ca=", nil, "tls_ca is empty"},
		{"mem://x", anylock.WithTTL(10), "with its unit"},
		{"mem://x", anylock.WithNamespace("a:b"), "invalid namespace"},
		{"mem://x", anylock.WithNamespace(".."), "invalid namespace"},
		{"mem://x", anylock.WithNamespace("app\n"), "invalid namespace"},
		{"mem://x", anylock.WithNamespace(strings.Repeat("n", 25)), "up to 24"},
		{"mem://x", anylock.WithTLS(&tls.Config{MinVersion: tls.VersionTLS13}), "TLS was asked for"},
		{"mem://x", anylock.WithDefaults(anylock.MaxHold(-1)), "negative"},
		{"mem://x", anylock.Require(anylock.Guarantees{Distributed: true, Ordered: true, Durable: true}), "guarantee Distributed, Durable:"},
	} {
		_, err := anylock.Open(t.Context(), tc.url, tc.opt)
		if err == nil || !strings.Contains(err.Error(), tc.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want an error with %q and no password", tc.url, err, tc.want)
		}
	}
	if _, err := anylock.New(t.Context(), nil); err == nil || !strings.Contains(err.Error(), "nil") {
		t.Errorf("nil backend: got %v", err)
	}
}

// tlsSpy fails to connect, with the server name that it was to expect.
type tlsSpy struct{}

func (tlsSpy) Connect(_ context.Context, cfg backend.Config) (backend.Conn, error) {
	return nil, errors.New("expecting " + cfg.TLS.ServerName)
}

func init() {
	backend.Register(backend.Scheme{Name: "tlsspy", Open: func(*backend.URL) (backend.Backend, error) { return tlsSpy{}, nil }})
}

func TestNilTLSKeepsThatOfTheURL(t *testing.T) {
	_, err := anylock.Open(t.Context(), "tlsspy://?tls_server_name=db", anylock.WithTLS(nil))
	if err == nil || !strings.Contains(err.Error(), "expecting db") {
		t.Errorf("got %v", err)
	}
}

// slowBackend connects after a minute, whatever its context says.
type slowBackend struct {
	backend.Backend
	closed chan struct{}
}

type closeSpy struct {
	backend.Conn
	closed chan struct{}
}

func (c closeSpy) Close(context.Context) error { close(c.closed); return nil }

func (b slowBackend) Connect(ctx context.Context, cfg backend.Config) (backend.Conn, error) {
	time.Sleep(time.Minute)
	conn, err := b.Backend.Connect(ctx, cfg)
	return closeSpy{conn, b.closed}, err
}

func TestOpenNeverHangs(t *testing.T) {
	bubble(t, func(r *rig, ctx context.Context) {
		b := slowBackend{r.store, make(chan struct{})}
		_, err := anylock.New(ctx, b)
		if !errors.Is(err, anylock.ErrUnavailable) || time.Since(r.start) > 11*time.Second {
			r.Errorf("got %v after %v", err, time.Since(r.start))
		}
		<-b.closed // the late connection is not leaked
	})
}
