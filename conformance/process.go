package conformance

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"
)

// A process is the parent's end of a child that takes locks as told.
type process struct {
	cmd     *exec.Cmd
	orders  io.Writer
	replies chan childReply

	exited chan struct{} // closed once it is dead and stderr is whole
	stderr bytes.Buffer
}

// startProcess runs this program again, and has it open a client. The caller
// must kill it. If the parent dies first, the child exits when its input ends.
func startProcess(ctx context.Context, open childOrder) (*process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	// The last argument keeps a test binary from running tests, come what may.
	p := &process{
		cmd:     exec.Command(self, "-"+childFlag, "-test.run=^$"),
		replies: make(chan childReply, 1),
		exited:  make(chan struct{}),
	}
	p.cmd.Env = append(os.Environ(), childVariable+"=1")
	p.cmd.Stderr = &p.stderr
	detach(p.cmd)
	if p.orders, err = p.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	stdout, err := p.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go p.listen(stdout)

	if err := p.do(ctx, open); err != nil {
		p.kill()
		return nil, fmt.Errorf("opening a client in a child process: %w", err)
	}
	return p, nil
}

func (p *process) listen(stdout io.Reader) {
	defer close(p.exited)
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		var r childReply
		if text, ok := bytes.CutPrefix(lines.Bytes(), []byte(childReplyMark)); ok && json.Unmarshal(text, &r) == nil {
			p.replies <- r // there is room: one order is out at a time
		}
	}
	_ = p.cmd.Wait() // receive reports how it ended
}

// kill returns once the child is dead. It runs no clean-up.
func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may be dead already
	<-p.exited
}

func (p *process) send(o childOrder) {
	_ = json.NewEncoder(p.orders).Encode(o) // if the child is dead, receive says so
}

func (p *process) receive(ctx context.Context) (childReply, error) {
	select {
	case r := <-p.replies:
		return r, nil
	case <-p.exited:
		return childReply{}, fmt.Errorf("the child process ended (%v): %s", p.cmd.ProcessState, bytes.TrimSpace(p.stderr.Bytes()))
	case <-ctx.Done():
		return childReply{}, fmt.Errorf("the child process did not answer: %w", ctx.Err())
	}
}

func (p *process) ask(ctx context.Context, o childOrder) (childReply, error) {
	p.send(o)
	return p.receive(ctx)
}

// do is ask for an order that must succeed.
func (p *process) do(ctx context.Context, o childOrder) error {
	r, err := p.ask(ctx, o)
	if err == nil && r.Err != "" {
		return errors.New(r.Err)
	}
	return err
}

// look returns the state of the child's lease, and a time on our clock that is
// no later than its ValidUntil.
func (p *process) look(ctx context.Context) (r childReply, validUntil time.Time, err error) {
	sent := time.Now()
	r, err = p.ask(ctx, childOrder{Verb: childLook})
	return r, sent.Add(r.Left), err
}
