// Package httpbackend is the smallest whole anylock backend: the required
// methods, over a toy HTTP store. Copy it to start your own.
//
// The store keeps one entry per lock, with the id of its hold, and drops it a
// TTL after the last request for it arrived. The backend counts that TTL from
// before the request left, so a holder always gives up first.
package httpbackend

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/anylock/anylock/backend"
)

func init() {
	backend.Register(backend.Scheme{Name: "httplock", Port: 8080, Open: open})
}

func open(u *backend.URL) (backend.Backend, error) {
	if len(u.Hosts) > 1 || u.User != "" || u.Password != "" || len(u.Path) > 1 {
		return nil, errors.New("the URL takes one host and nothing else, as in httplock://localhost:8080")
	}
	return Backend{Addr: u.Hosts[0]}, u.RefuseRest()
}

// A Backend locks on the [Store] that is served at Addr, a host and port.
type Backend struct{ Addr string }

// Connect implements [backend.Backend].
func (b Backend) Connect(ctx context.Context, cfg backend.Config) (backend.Conn, error) {
	// Dialing with cfg.Dial is what lets the suite break our connections.
	transport := &http.Transport{DialContext: cfg.Dial, MaxConnsPerHost: 8, MaxIdleConnsPerHost: 8}
	c := &conn{cfg: cfg, url: "http://" + b.Addr, http: &http.Client{Transport: transport}}

	// Renewing nothing shows that a store is there.
	if _, _, err := c.post(ctx, "/renew"); err != nil {
		transport.CloseIdleConnections()
		return nil, err
	}
	return c, nil
}

type conn struct {
	cfg  backend.Config
	url  string
	http *http.Client
}

func (c *conn) Info() backend.Info {
	return backend.Info{
		TTL:        c.cfg.TTL,
		Guarantees: backend.Guarantees{Distributed: true, Expires: true},
	}
}

func (c *conn) Acquire(ctx context.Context, req backend.Request) (backend.Grant, error) {
	tokens, validUntil, err := c.post(ctx, "/acquire", backend.Hold{Request: req})
	if err != nil {
		return backend.Grant{}, err
	}
	if tokens[0] == 0 {
		return backend.Grant{}, backend.ErrLocked
	}
	return backend.Grant{Token: tokens[0], ValidUntil: validUntil}, nil
}

func (c *conn) Renew(ctx context.Context, holds []backend.Hold) []backend.Renewal {
	if len(holds) == 0 {
		return nil // there is no session to keep alive
	}
	tokens, validUntil, err := c.post(ctx, "/renew", holds...)
	renewals := make([]backend.Renewal, len(holds))
	for i := range renewals {
		renewals[i] = backend.Renewal{ValidUntil: validUntil, Err: err}
		if err == nil && tokens[i] == 0 {
			renewals[i].Err = backend.ErrLost
		}
	}
	return renewals
}

func (c *conn) Release(ctx context.Context, h backend.Hold) error {
	tokens, _, err := c.post(ctx, "/release", h)
	if err == nil && tokens[0] == 0 {
		return backend.ErrLost
	}
	return err
}

func (c *conn) Close(context.Context) error {
	c.http.CloseIdleConnections()
	return nil
}

// name is what the store calls a lock. A key may be any bytes; Naming makes it
// ASCII with no "/", so that no two locks share a name.
func name(namespace, key string) string {
	return namespace + "/" + backend.Naming{}.Name(key)
}

// post asks the store to take one step for each hold. It returns their tokens,
// zero where the store said no, and until when the others are safe.
func (c *conn) post(ctx context.Context, step string, holds ...backend.Hold) (tokens []int64, validUntil time.Time, err error) {
	claims := make([]claim, len(holds))
	for i, h := range holds {
		claims[i] = claim{Name: name(c.cfg.Namespace, h.Key), ID: h.ID, TTL: c.cfg.TTL}
	}
	body, _ := json.Marshal(claims) // strings and numbers cannot fail
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url+step, bytes.NewReader(body))
	if err != nil {
		return nil, time.Time{}, err
	}

	sent := time.Now() // the store's timer starts after this, however late the reply is
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, time.Time{}, backend.Unavailable(err)
	}
	defer resp.Body.Close()
	tokens, err = decode(resp, len(holds))
	return tokens, sent.Add(c.cfg.TTL), err
}

// decode reads n tokens. Only failures that may pass are Unavailable: the core
// retries those, and hands the others to its caller.
func decode(resp *http.Response, n int) (tokens []int64, err error) {
	if resp.StatusCode >= http.StatusInternalServerError {
		return nil, backend.Unavailable(errors.New(resp.Status))
	}
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return nil, backend.Unavailable(err)
	}
	if resp.StatusCode != http.StatusOK || json.Unmarshal(body, &tokens) != nil || len(tokens) != n {
		return nil, fmt.Errorf("the reply (%s) is not a lock store's: check the address", resp.Status)
	}
	return tokens, nil
}
