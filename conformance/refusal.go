package conformance

import (
	"context"
	"errors"
)

var refusalChecks = []check{
	{clause: Renewal, name: "Refused", clients: 2, needs: linkFaults | expires, run: refusedRenewalIsNoLoss},
}

// Unlike a silence, a refusal makes renewals fail. That is no reason to report
// that the store has ended the hold, unless it has, as a SQL server does.
func refusedRenewalIsNoLoss(ctx context.Context, t *trial) error {
	a, b := t.peers[0], t.peers[1]
	lease, err := t.take(ctx, a, key)
	if err != nil {
		return err
	}
	promised := lease.ValidUntil()
	a.link.Refuse()
	a.link.Reset()
	if err := told(ctx, lease, t.patience()); err != nil {
		return during("while the store was out of reach", err)
	}
	if !lease.ValidUntil().Before(promised) {
		return nil // it ran its course
	}
	if _, err := t.grab(ctx, b, key, t.ttls(0.2)); passing(err) {
		return errors.New("a renewal that failed was reported as ErrLost, but the store still has the hold")
	}
	return nil
}
