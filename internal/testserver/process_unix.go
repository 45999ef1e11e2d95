//go:build unix

package testserver

import (
	"errors"
	"os/exec"
	"strconv"
	"syscall"
)

// detach gives the command a process group of its own, so that a signal meant
// for the tests does not end a watchdog before it has cleaned up.
func detach(cmd *exec.Cmd, asNobody bool) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if asNobody {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
}

func crash(pid int, supervisor bool) error {
	if !supervisor {
		return signal(pid, syscall.SIGKILL)
	}
	if err := signal(pid, syscall.SIGQUIT); err != nil {
		return err
	}
	return setPaused(pid, supervisor, false)
}

func setPaused(pid int, supervisor, paused bool) error {
	sig := syscall.SIGCONT
	if paused {
		sig = syscall.SIGSTOP
	}
	if err := signal(pid, sig); err != nil || !supervisor {
		return err
	}
	err := exec.Command("pkill", "-"+strconv.Itoa(int(sig)), "-P", strconv.Itoa(pid)).Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 1 {
		return nil // it has no children
	}
	return err
}

func signal(pid int, sig syscall.Signal) error {
	if err := syscall.Kill(pid, sig); !errors.Is(err, syscall.ESRCH) {
		return err
	}
	return nil
}
