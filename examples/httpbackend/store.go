package httpbackend

import (
	"encoding/json"
	"net/http"
	"sync"
	"time"
)

// A claim asks the store about one hold. Every request is a list of claims, and
// its reply has a number for each: the hold's token, or zero for "no".
type claim struct {
	Name string        `json:"name"`
	ID   string        `json:"id"`
	TTL  time.Duration `json:"ttl"`
}

// A Store is the lock server. It stands for whatever store you have, which needs
// three atomic steps: set if absent, extend if mine, and delete if mine.
// The zero Store is ready to serve.
type Store struct {
	mu    sync.Mutex // guards the fields below, and every entry
	locks map[string]*entry
	token int64 // the last one given out
}

type entry struct {
	id     string
	token  int64
	expiry *time.Timer
}

// ServeHTTP answers a POST to /acquire, /renew or /release.
func (s *Store) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	step, ok := steps[r.URL.Path]
	if !ok {
		http.NotFound(w, r)
		return
	}
	var claims []claim
	if err := json.NewDecoder(r.Body).Decode(&claims); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	tokens := make([]int64, len(claims))
	s.mu.Lock()
	for i, c := range claims {
		tokens[i] = step(s, c)
	}
	s.mu.Unlock()
	_ = json.NewEncoder(w).Encode(tokens) // a client that misses the reply asks again
}

var steps = map[string]func(*Store, claim) int64{
	"/acquire": (*Store).acquire,
	"/renew":   (*Store).renew,
	"/release": (*Store).release,
}

func (s *Store) acquire(c claim) int64 {
	if s.locks[c.Name] != nil {
		return s.renew(c) // the holder may be this very request, whose reply was lost
	}
	// The clock keeps tokens rising across a restart, which forgets s.token.
	s.token = max(s.token+1, time.Now().UnixMicro())
	return s.put(c, s.token)
}

func (s *Store) renew(c claim) int64 {
	token := s.release(c)
	if token == 0 {
		return 0
	}
	return s.put(c, token)
}

func (s *Store) release(c claim) int64 {
	e := s.locks[c.Name]
	if e == nil || e.id != c.ID {
		return 0
	}
	e.expiry.Stop()
	delete(s.locks, c.Name)
	return e.token
}

// put stores a hold for one TTL.
func (s *Store) put(c claim, token int64) int64 {
	e := &entry{id: c.ID, token: token}
	e.expiry = time.AfterFunc(c.TTL, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.locks[c.Name] == e { // a renewal may have beaten us to the mutex
			delete(s.locks, c.Name)
		}
	})
	if s.locks == nil {
		s.locks = map[string]*entry{}
	}
	s.locks[c.Name] = e
	return token
}
