package conformance

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anylock/anylock/backend"
)

// The toy has a URL, toy://host:port/flaw, so that child processes can open it.
func init() {
	backend.Register(backend.Scheme{Name: "toy", Port: 80, Open: func(u *backend.URL) (backend.Backend, error) {
		return toyBackend{addr: u.Hosts[0], flaw: flaw(strings.TrimPrefix(u.Path, "/"))}, u.RefuseRest()
	}})
}

func toyHarness(t *testing.T, f flaw) Harness {
	store := newToyStore(f)
	server := httptest.NewServer(store)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return Harness{
		URL:     "toy://" + server.Listener.Addr().String() + "/" + string(f),
		Strict:  true,
		EndHold: store.endHold,
		Restart: store.restart,
		Stored:  store.stored,
	}
}

type toyBackend struct {
	addr string
	flaw flaw
}

type toyConn struct {
	toyBackend
	cfg      backend.Config
	id       string
	http     *http.Client
	releases atomic.Int64
	closed   chan struct{}
}

func (b toyBackend) Connect(ctx context.Context, cfg backend.Config) (backend.Conn, error) {
	transport := &http.Transport{DialContext: cfg.Dial, MaxIdleConnsPerHost: 4}
	if b.flaw == ignoresDialer {
		transport.DialContext = new(net.Dialer).DialContext
	}
	c := &toyConn{toyBackend: b, cfg: cfg, id: rand.Text(), http: &http.Client{Transport: transport}, closed: make(chan struct{})}
	if _, _, err := c.post(ctx); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *toyConn) Info() backend.Info {
	return backend.Info{TTL: c.cfg.TTL, Guarantees: backend.Guarantees{
		Distributed: true, Ordered: true, Notified: true, Expires: true, Shared: true, Breakable: true,
		DurableTokens: c.flaw != admitsResetTokens,
	}}
}

func (c *toyConn) Acquire(ctx context.Context, req backend.Request) (backend.Grant, error) {
	return c.ask(ctx, "acquire", req)
}

func (c *toyConn) Enqueue(ctx context.Context, req backend.Request) (backend.Grant, error) {
	return c.ask(ctx, "enqueue", req)
}

func (c *toyConn) Await(ctx context.Context, req backend.Request) (backend.Grant, error) {
	switch c.flaw {
	case pollsButClaimsNotified:
		return backend.Grant{}, errors.ErrUnsupported
	case neverWakes:
		<-ctx.Done()
		return backend.Grant{}, backend.ErrLocked
	}
	grant, err := c.ask(ctx, "await", req)
	grant.ValidUntil = time.Now() // a notice says nothing of how long is left
	if c.flaw == countsFromNotice {
		grant.ValidUntil = time.Now().Add(c.cfg.TTL)
	}
	return grant, err
}

func (c *toyConn) ask(ctx context.Context, op string, req backend.Request) (backend.Grant, error) {
	if c.flaw == leaksGoroutines && op != "await" {
		go func() { <-c.closed }()
	}
	r, validUntil, err := c.post(ctx, c.call(op, req))
	switch {
	case err != nil && c.flaw == callsOutageLocked, err == nil && r[0].Token == 0:
		return backend.Grant{}, backend.ErrLocked
	case err != nil && c.flaw == callsOutagePermanent:
		return backend.Grant{}, errors.New("the request failed")
	case err != nil && c.flaw == claimsNotSent:
		return backend.Grant{}, backend.NotSent(err)
	case err != nil:
		return backend.Grant{}, err
	}
	return backend.Grant{Token: r[0].Token, ValidUntil: validUntil}, nil
}

func (c *toyConn) Renew(ctx context.Context, holds []backend.Hold) []backend.Renewal {
	var calls []toyCall
	for _, h := range holds {
		calls = append(calls, c.call("renew", h.Request))
	}
	if c.flaw == releasesOnAnotherConnection { // the session that has the lock lives on
		calls = append(calls, c.call("heartbeat", backend.Request{}))
	}
	if len(calls) == 0 {
		return nil
	}
	r, validUntil, err := c.post(ctx, calls...)
	renewals := make([]backend.Renewal, len(holds))
	for i := range renewals {
		renewals[i] = backend.Renewal{ValidUntil: validUntil, Err: err}
		switch {
		case err != nil && c.flaw == renewsOffline:
			renewals[i] = backend.Renewal{ValidUntil: time.Now().Add(c.cfg.TTL)}
		case err != nil && c.flaw == losesAtFirstFailure, err == nil && r[i].Token == 0 && c.flaw != renewChecksOnlyLiveness:
			renewals[i].Err = backend.ErrLost
		}
	}
	return renewals
}

func (c *toyConn) Release(ctx context.Context, h backend.Hold) error {
	if c.flaw == releasesOnAnotherConnection && c.releases.Add(1)%2 == 1 {
		return nil // as RELEASE_LOCK does, with its result unread
	}
	r, _, err := c.post(ctx, c.call("release", h.Request))
	if err == nil && r[0].Token == 0 {
		return backend.ErrLost
	}
	return err
}

func (c *toyConn) Inspect(ctx context.Context, key string) (backend.Status, error) {
	call := c.call("inspect", backend.Request{Key: key})
	r, _, err := c.post(ctx, call)
	if err != nil {
		return backend.Status{}, err
	}
	return backend.Status{Name: call.Name, Holders: r[0].Holders}, nil
}

func (c *toyConn) Break(ctx context.Context, key, id string) error {
	if c.flaw == dialsToBreak {
		go func() { <-c.closed }()
	}
	r, _, err := c.post(ctx, c.call("break", backend.Request{Key: key, ID: id}))
	if err == nil && r[0].Token == 0 {
		return backend.ErrNotHeld
	}
	return err
}

func (c *toyConn) Close(context.Context) error {
	close(c.closed)
	if c.flaw != leaksConnections {
		c.http.CloseIdleConnections()
	}
	return nil
}

func (f flaw) name(namespace, key string) string {
	switch f {
	case foldsCase:
		key = strings.ToLower(key)
	case cutsAtNUL:
		key, _, _ = strings.Cut(key, "\x00")
	case truncatesKeys:
		key = key[:min(len(key), 64)]
	case ignoresNamespace:
		namespace = ""
	}
	return namespace + "/" + backend.Naming{}.Name(key)
}

func (c *toyConn) call(op string, req backend.Request) toyCall {
	return toyCall{
		Op: op, Name: c.flaw.name(c.cfg.Namespace, req.Key),
		ID: req.ID, Label: req.Label, Shared: req.Shared, Client: c.id, TTL: c.cfg.TTL,
	}
}

func (c *toyConn) post(ctx context.Context, calls ...toyCall) (replies []toyReply, validUntil time.Time, err error) {
	body, _ := json.Marshal(calls)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+c.addr, bytes.NewReader(body))
	if err != nil {
		return nil, time.Time{}, err
	}
	start := time.Now()
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, time.Time{}, backend.Unavailable(err)
	}
	defer resp.Body.Close()
	if err := json.NewDecoder(resp.Body).Decode(&replies); err != nil {
		return nil, time.Time{}, backend.Unavailable(err)
	}
	if c.flaw == countsFromReply {
		start = time.Now()
	}
	return replies, start.Add(c.cfg.TTL), nil
}
