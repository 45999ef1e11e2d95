//go:build unix

package job

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

// Interrupts are the signals that end a wait for the lock. Once the job runs,
// they and Others are forwarded to it.
var (
	Interrupts = []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2}
	Others     = []os.Signal{syscall.SIGWINCH, syscall.SIGTSTP}
)

// Shell returns the command that runs script in the user's shell.
func Shell(script string) *exec.Cmd {
	shell := os.Getenv("SHELL")
	if shell == "" {
		shell = "/bin/sh"
	}
	return exec.Command(shell, "-c", script)
}

// A group is the command's process group.
type group struct {
	id       int
	exited   chan int
	stopped  chan os.Signal
	guard    *guard
	terminal terminal
}

func start(cmd *exec.Cmd, deadline time.Time) (*group, error) {
	guard, err := startGuard()
	if err != nil {
		// Not wrapped: the caller would take a missing file for the command's.
		return nil, fmt.Errorf("cannot start the process that guards the command: %s", err.Error())
	}
	g := &group{exited: make(chan int, 1), stopped: make(chan os.Signal, 1), guard: guard, terminal: openTerminal()}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	g.terminal.offer(cmd.SysProcAttr)
	adopt(cmd.SysProcAttr)

	started := make(chan error)
	go func() {
		runtime.LockOSThread() // a parent's death signal is tied to this thread
		err := cmd.Start()
		started <- err
		if err == nil {
			g.reap(cmd.Process.Pid)
		}
	}()
	if err := <-started; err != nil {
		if cmd.SysProcAttr.Foreground {
			g.terminal.give(ownGroup())
		}
		guard.dismiss()
		return nil, err
	}
	g.id = cmd.Process.Pid
	g.extend(deadline)
	return g, nil
}

// reap waits for all children, adopted ones too, and reports on the command.
func (g *group) reap(command int) {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WUNTRACED, nil)
		switch {
		case errors.Is(err, syscall.ECHILD):
			return
		case pid != command:
		case status.Stopped():
			g.stopped <- status.StopSignal()
		case status.Signaled():
			g.exited <- 128 + int(status.Signal())
		default:
			g.exited <- status.ExitStatus()
		}
	}
}

func (g *group) signal(sig os.Signal) {
	if sig, ok := sig.(syscall.Signal); ok {
		_ = syscall.Kill(-g.id, sig) // the group may be gone
	}
}

func (g *group) empty() bool { return errors.Is(syscall.Kill(-g.id, 0), syscall.ESRCH) }

func (g *group) extend(deadline time.Time) { g.guard.watch(g.id, deadline) }

func (g *group) killedByGuard(status int) bool {
	return status == 128+int(syscall.SIGKILL) && g.guard.overdue()
}

func (g *group) close() {
	g.guard.dismiss()
	g.terminal.move(g.id, ownGroup())
}
