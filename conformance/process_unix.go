//go:build unix

package conformance

import (
	"os/exec"
	"syscall"
)

const canFreeze = true

// detach gives a child a process group of its own. If we die while it is frozen,
// and so cannot see its input end, the kernel hangs up on that group.
func detach(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }

func (p *process) freeze() error { return p.cmd.Process.Signal(syscall.SIGSTOP) }
func (p *process) thaw() error   { return p.cmd.Process.Signal(syscall.SIGCONT) }
