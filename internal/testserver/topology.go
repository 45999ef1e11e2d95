package testserver

import (
	"context"
	"fmt"
)

// A topology is what makes several nodes one server.
type topology interface {
	// plan runs before any node starts.
	plan(s *Server) error
	// form runs once, when every node listens.
	form(ctx context.Context, s *Server) error
	// settled succeeds if the reachable nodes agree on who leads.
	settled(ctx context.Context, s *Server) error
	// leader returns the reachable node that takes writes.
	leader(ctx context.Context, s *Server) (*Node, error)
}

// provisionOnce is form for stores whose members find each other and replicate
// their users.
func provisionOnce(ctx context.Context, s *Server) error {
	if err := s.Ready(ctx); err != nil {
		return err
	}
	return s.recipe.store.provision(ctx, s.Nodes[0])
}

// soleLeader returns the one reachable node that says it leads.
func soleLeader(s *Server, leads func(*Node) (bool, error)) (*Node, error) {
	var leaders []*Node
	for _, n := range reachable(s.Nodes) {
		ok, err := leads(n)
		if err != nil {
			return nil, n.explain(err)
		}
		if ok {
			leaders = append(leaders, n)
		}
	}
	if len(leaders) != 1 {
		return nil, fmt.Errorf("%d leaders", len(leaders))
	}
	return leaders[0], nil
}

// reachableAt returns the reachable node with an address.
func (s *Server) reachableAt(addr string) (*Node, error) {
	for _, n := range reachable(s.Nodes) {
		if n.Addr == addr {
			return n, nil
		}
	}
	return nil, fmt.Errorf("%s has not been replaced yet", addr)
}
