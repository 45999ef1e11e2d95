package testserver

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"syscall"
	"time"
)

const (
	loopback = "127.0.0.1"

	// These lie below the ports that systems hand out by themselves, so no
	// outgoing connection takes a node's port while the node is down.
	firstPort, lastPort = 12000, 32000
)

// reserve returns a free loopback address that stays the server's until Close.
//
// Holding the UDP port of the same number is the claim: every test binary on the
// machine respects it, it leaves the TCP port to the node, and it ends with the
// process.
func (s *Server) reserve() (string, error) {
	var err error
	for range 1000 {
		addr := net.JoinHostPort(loopback, strconv.Itoa(firstPort+rand.IntN(lastPort-firstPort)))
		var claim net.PacketConn
		if claim, err = net.ListenPacket("udp", addr); err != nil {
			continue
		}
		var probe net.Listener
		if probe, err = net.Listen("tcp", addr); err != nil {
			_ = claim.Close()
			continue
		}
		s.onClose(func() { _ = claim.Close() })
		return addr, probe.Close()
	}
	return "", fmt.Errorf("no free port: %w", err)
}

// listen takes a reserved address. A process that was forked while reserve had
// its probe open keeps that until it runs its program, which is soon.
func listen(addr string) (net.Listener, error) {
	for deadline := time.Now().Add(5 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		l, err := net.Listen("tcp", addr)
		if !errors.Is(err, syscall.EADDRINUSE) || time.Now().After(deadline) {
			return l, err
		}
	}
}

func port(addr string) string {
	_, p, _ := net.SplitHostPort(addr)
	return p
}
