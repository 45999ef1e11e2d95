package zookeeper

import (
	"errors"
	"strings"
	"testing"

	"github.com/anylock/anylock/backend"
)

// The leader and the followers refuse a local session in different ways.
func TestLocalSessionsAreExplained(t *testing.T) {
	leader := explain(errors.New("unknown error: -120"), "/anylock/")
	if errors.Is(leader, backend.ErrUnavailable) {
		t.Errorf("got %v, want a permanent error", leader)
	}
	for _, err := range []error{leader, explainDial(errExpired)} {
		if !strings.Contains(err.Error(), "localSessionsUpgradingEnabled") {
			t.Errorf("got %v, want the cure", err)
		}
	}
}
