package zookeeper

import (
	"slices"
	"sync"

	"github.com/go-zookeeper/zk"
)

const anyVersion = -1

// A server hangs up on a request of over 1 MB. An operation has a path of under
// 600 bytes, so these keep a Multi well below that.
const (
	maxBatch = 128  // changes that may carry two paths, a label and an ACL
	maxBulk  = 1000 // checks or deletes
)

// A change is a few operations that succeed or fail together.
type change struct {
	path string // no batch has two changes with the same
	ops  []any  // as Multi takes them

	results []zk.MultiResponse
	err     error // the driver's
}

func deletion(path string) *change {
	return &change{path: path, ops: []any{&zk.DeleteRequest{Path: path, Version: anyVersion}}}
}

func check(path string) *change {
	return &change{path: path, ops: []any{&zk.CheckVersionRequest{Path: path, Version: anyVersion}}}
}

// multi sends one transaction. Even one that fails or changes nothing is
// answered only once a quorum has logged it, so each extends the session.
func (s *session) multi(ops ...any) (results []zk.MultiResponse, err error) {
	sock, sent, err := s.touch(func() (err error) {
		results, err = s.driver.Multi(ops...)
		return err
	})
	if sock == nil {
		return results, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	until := sock.activity.committed(sent)
	// This server may have granted more than the TTL, and the next may not.
	if limit := sent.Add(s.ttl); until.After(limit) {
		until = limit
	}
	if until.After(s.validUntil) {
		s.validUntil = until
	}
	return results, err
}

// barrier returns once a quorum has confirmed a write. Reads that follow see
// every earlier write, even on a follower that lags.
func (s *session) barrier() error {
	if _, err := s.multi(check("/").ops...); !isVerdict(err) {
		return err
	}
	return nil
}

// commit makes changes in one transaction, and records the outcome of each.
//
// One failure undoes them all, and hides whether the later ones would fail too.
// The others are then sent again in two halves at once, which takes few round
// trips whether one fails or all do.
func (s *session) commit(changes []*change) {
	if len(changes) == 0 {
		return
	}
	ops := make([]any, 0, 2*len(changes))
	for _, ch := range changes {
		ops = append(ops, ch.ops...)
	}
	results, err := s.multi(ops...)
	if !isVerdict(err) || len(results) != len(ops) {
		if err == nil {
			err = zk.ErrAPIError
		}
		for _, ch := range changes {
			ch.err = err
		}
		return
	}
	for i, ch := range changes {
		ch.results, results = results[:len(ch.ops)], results[len(ch.ops):]
		if slices.ContainsFunc(ch.results, func(r zk.MultiResponse) bool { return r.Error != nil }) {
			ch.err = err
			rest := slices.Concat(changes[:i], changes[i+1:])
			var other sync.WaitGroup
			other.Go(func() { s.commit(rest[:len(rest)/2]) })
			s.commit(rest[len(rest)/2:])
			other.Wait()
			return
		}
	}
}

// commitAll is commit for any number of checks or deletes.
func (s *session) commitAll(changes []*change) {
	for chunk := range slices.Chunk(changes, maxBulk) {
		s.commit(chunk)
	}
}
