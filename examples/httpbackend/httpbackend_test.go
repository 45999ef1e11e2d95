package httpbackend

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/anylock/anylock"
	"github.com/anylock/anylock/conformance"
)

func TestConformance(t *testing.T) {
	conformance.Run(t, harness(t))
}

func TestSoak(t *testing.T) {
	conformance.Soak(t, harness(t), conformance.SoakConfig{})
}

// harness serves a fresh store, and lets the suite reach behind the backend.
func harness(t *testing.T) conformance.Harness {
	store := new(Store)
	server := httptest.NewServer(store)
	t.Cleanup(server.Close)

	return conformance.Harness{
		URL:    "httplock://" + server.Listener.Addr().String(),
		Strict: true,
		EndHold: func(_ context.Context, namespace, key string) error {
			store.mu.Lock()
			defer store.mu.Unlock()
			delete(store.locks, name(namespace, key))
			return nil
		},
		Restart: func(context.Context) error {
			server.CloseClientConnections()
			store.mu.Lock()
			defer store.mu.Unlock()
			store.locks, store.token = nil, 0
			return nil
		},
		Stored: func(_ context.Context, namespace string) (n int, _ error) {
			store.mu.Lock()
			defer store.mu.Unlock()
			for name := range store.locks {
				if strings.HasPrefix(name, namespace+"/") {
					n++
				}
			}
			return n, nil
		},
	}
}

func TestOpenRefuses(t *testing.T) {
	other := httptest.NewServer(http.NotFoundHandler())
	defer other.Close()
	addr := other.Listener.Addr().String()

	for url, want := range map[string]string{
		"httplock://" + addr:              "not a lock store",
		"httplock://" + addr + "," + addr: "one host",
		"httplock://me:secret@" + addr:    "one host",
		"httplock://" + addr + "?db=1":    `unknown parameter "db"`,
	} {
		_, err := anylock.Open(t.Context(), url)
		if err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, anylock.ErrUnavailable) {
			t.Errorf("Open(%q) = %v, want a lasting refusal that says %q", url, err, want)
		}
	}
}
