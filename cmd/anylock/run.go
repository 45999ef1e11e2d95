package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/anylock/anylock"
	"github.com/anylock/anylock/backend"
	"github.com/anylock/anylock/internal/job"
)

type runFlags struct {
	*globals
	nonblock, shared, exclusive bool
	wait, maxHold, minHold      durationFlag
	busyStatus                  uint8
	script, label               string
}

func runCommand(g *globals) *cobra.Command {
	f := runFlags{globals: g}
	cmd := &cobra.Command{
		Use:   "run [flags] KEY [--] COMMAND [ARG...]",
		Short: "Run a command under a lock",
		Long: `Run a command under a lock, as flock(1) does on one machine.

The command gets ANYLOCK_KEY, ANYLOCK_TOKEN and ANYLOCK_ID. If the lock is lost,
its process group gets SIGTERM, and SIGKILL before anyone else is granted the lock.
Durations are seconds, or as in 500ms or 1h30m.

Exit status: the command's (128+N for signal N); 1 or -E if the lock is busy;
64 usage; 69 store unavailable; 75 lock lost; 126 cannot run; 127 not found.`,
		Example: `  anylock run --url redis://cache deploy -- ./deploy.sh
  anylock run -w 5m migrate -- ./migrate up
  anylock run --min-hold 50s -E 0 report -c 'report > /srv/report.txt'
  anylock run --local -n backup -- rsync -a data/ /mnt/backup/`,
		RunE: func(cmd *cobra.Command, args []string) error {
			key, child, err := f.parse(cmd, args)
			if err != nil {
				return err
			}
			return f.run(cmd.Context(), key, child)
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.BoolVarP(&f.nonblock, "nonblock", "n", false, "fail at once if the lock is busy")
	flags.VarP(&f.wait, "wait", "w", "wait at most this long for the lock")
	flags.Uint8VarP(&f.busyStatus, "conflict-exit-code", "E", exitNo, "the exit `status` if the lock is busy; 0 also silences the message")
	flags.StringVarP(&f.script, "command", "c", "", "run this `script` in the shell")
	flags.BoolVarP(&f.shared, "shared", "s", false, "hold beside other readers")
	flags.BoolVarP(&f.exclusive, "exclusive", "x", false, "hold alone, which is the default")
	flags.Var(&f.maxHold, "max-hold", "stop the command if it runs for longer than this")
	flags.Var(&f.minHold, "min-hold", "keep the lock, and stay, for at least this long; implies -n unless -w is given")
	flags.StringVar(&f.label, "label", "", "what status shows for this hold (default host:pid)")
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		switch name { // flock's other spellings
		case "nb", "nonblocking":
			name = "nonblock"
		case "timeout":
			name = "wait"
		}
		return pflag.NormalizedName(name)
	})
	return cmd
}

// parse finds the key and the command. Flags may also stand between the two.
func (f *runFlags) parse(cmd *cobra.Command, args []string) (key string, child *exec.Cmd, err error) {
	if len(args) == 0 {
		return "", nil, errors.New("give a key and a command")
	}
	flags := cmd.Flags()
	if err := flags.Parse(args[1:]); err != nil {
		return "", nil, err
	}
	key, args = args[0], flags.Args()

	switch help, _ := flags.GetBool("help"); {
	case help:
		return "", nil, pflag.ErrHelp
	case f.shared && f.exclusive:
		return "", nil, errors.New("-s and -x contradict each other: give one")
	case f.maxHold.Duration > 0 && f.minHold.Duration > f.maxHold.Duration:
		return "", nil, errors.New("--min-hold is longer than --max-hold")
	case len(f.label) > backend.MaxLabelLen:
		return "", nil, fmt.Errorf("--label is longer than %d bytes", backend.MaxLabelLen)
	case flags.Changed("command") && len(args) > 0:
		return "", nil, errors.New("-c takes the whole command as one argument: put it in quotes")
	case flags.Changed("command"):
		return key, job.Shell(f.script), nil
	case len(args) == 0:
		return "", nil, errors.New("give a command after the key")
	}
	return key, exec.Command(args[0], args[1:]...), nil
}

func (f *runFlags) options() []anylock.Option {
	opts := []anylock.Option{anylock.MaxHold(f.maxHold.Duration), anylock.MinHold(f.minHold.Duration)}
	if f.nonblock {
		opts = append(opts, anylock.Wait(0))
	} else if f.wait.given {
		opts = append(opts, anylock.Wait(f.wait.Duration))
	}
	if f.label != "" {
		opts = append(opts, anylock.Label(f.label))
	}
	if f.shared {
		opts = append(opts, anylock.Shared())
	}
	return opts
}

func (f *runFlags) run(ctx context.Context, key string, child *exec.Cmd) error {
	if _, err := exec.LookPath(child.Path); err != nil { // before it takes a tick from another node
		return cannotRun(child, err)
	}
	signals := make(chan os.Signal, 8)
	catch(signals, job.Interrupts)
	client, lease, err := f.lock(ctx, key, signals)
	if err != nil {
		return err
	}

	child.Env = append(os.Environ(),
		"ANYLOCK_KEY="+key, "ANYLOCK_TOKEN="+strconv.FormatInt(lease.Token(), 10), "ANYLOCK_ID="+lease.ID())
	catch(signals, job.Others)
	status, runErr := job.Run(child, lease, client.TTL(), signals)

	// The signals so far were the job's. The next cuts short a minimum hold.
	ctx, stop := interruptible(ctx)
	defer stop()
	if err := lease.Unlock(ctx); errors.Is(err, anylock.ErrLost) {
		leave(client)
		return exitf(exitLost, "%w; the command may not have finished", err)
	}
	closeClient(ctx, client)
	switch {
	case errors.Is(runErr, job.ErrStalled):
		return exitf(exitLost, "%w; give a longer --ttl", runErr)
	case runErr != nil:
		return cannotRun(child, runErr)
	}
	return &exit{status: status}
}

// lock opens the store and waits for the lock, unless a signal comes first.
func (f *runFlags) lock(ctx context.Context, key string, signals <-chan os.Signal) (*anylock.Client, *anylock.Lease, error) {
	ctx, stop := untilSignal(ctx, signals)
	defer stop()
	var notice waitNotice
	client, err := f.open(ctx, anylock.WithObserver(anylock.Observer{Waiting: notice.show}))
	if err != nil {
		return nil, nil, err
	}
	notice.client, notice.until = client, ctx
	lease, err := client.Lock(ctx, key, f.options()...)
	stop()
	notice.wait()

	_, signalled := errors.AsType[*exit](context.Cause(ctx))
	switch {
	case err == nil && !signalled:
		return client, lease, nil
	case err == nil:
		_ = lease.Unlock(ctx) // leave sees it through
	}
	leave(client)
	switch {
	case signalled || !errors.Is(err, anylock.ErrLocked):
		return nil, nil, storeFailure(ctx, err)
	case f.busyStatus == 0:
		return nil, nil, &exit{}
	}
	return nil, nil, exitf(int(f.busyStatus), "%q is held by someone else: wait longer with -w, or ask anylock status who has it", key)
}

// cannotRun explains a command that did not start, with a shell's status.
func cannotRun(child *exec.Cmd, err error) error {
	name := child.Args[0]
	if !errors.Is(err, exec.ErrNotFound) && !errors.Is(err, fs.ErrNotExist) {
		return exitf(exitCannotRun, "cannot run %q: %w; check that it is executable, and that a script starts with #!", name, err)
	}
	if strings.Contains(name, " ") {
		return exitf(exitNotFound, "command %q not found: to run a line of shell, give it to -c", name)
	}
	return exitf(exitNotFound, "command %q not found: check its name and PATH", name)
}
