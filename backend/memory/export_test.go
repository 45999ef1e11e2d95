package memory

// Keys counts the queues of a namespace.
func (s *Store) Keys(namespace string) (count int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for n := range s.queues {
		if n.namespace == namespace {
			count++
		}
	}
	return count
}
