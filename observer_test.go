package anylock_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/anylock/anylock"
)

func TestObserverAndLog(t *testing.T) {
	bubble(t, func(r *rig, ctx context.Context) {
		var (
			mu   sync.Mutex
			seen []string
			log  bytes.Buffer
		)
		hook := func(name string) func(context.Context, anylock.Event) {
			return func(ctx context.Context, e anylock.Event) {
				mu.Lock()
				defer mu.Unlock()
				seen = append(seen, fmt.Sprint(name, " ", ctx.Value(traceKey{}), " ", e.Waited, e.Held, e.Token > 0, e.Err != nil))
			}
		}
		c := r.client(
			anylock.WithLogger(slog.New(slog.NewTextHandler(&log, nil))),
			anylock.WithObserver(anylock.Observer{Waiting: hook("waiting"), Granted: hook("granted")}),
			anylock.WithObserver(anylock.Observer{Failed: hook("failed"), Lost: hook("lost"), Released: hook("released")}),
		)
		ctx = context.WithValue(ctx, traceKey{}, "t")
		other := r.lock(r.client(), "k")
		r.is(anylock.Do(ctx, c, "k", nothing, anylock.Wait(0)), anylock.ErrLocked)
		time.AfterFunc(ttl, func() { r.is(other.Unlock(ctx), nil) })
		r.is(anylock.Do(ctx, c, "k", func(context.Context) error {
			time.Sleep(time.Second)
			r.store.Expire("k")
			time.Sleep(time.Second / 2)
			return nil
		}), anylock.ErrLost)

		want := []string{
			"failed t 0s 0s false true",
			"waiting t 0s 0s false false",
			"granted t 10s 0s true false",
			"lost t 10s 1s true true",
			"released t 10s 1.5s true false",
		}
		if !slices.Equal(seen, want) {
			r.Errorf("got events\n%s\nwant\n%s", strings.Join(seen, "\n"), strings.Join(want, "\n"))
		}
		if got := log.String(); strings.Count(got, "\n") != 1 || !strings.Contains(got, `level=WARN msg="anylock: lost" key=k`) {
			r.Errorf("want only the loss above debug level, got:\n%s", got)
		}
	})
}

func TestSlowHookDelaysNoWarningOrRelease(t *testing.T) {
	bubble(t, func(r *rig, _ context.Context) {
		stall := func(context.Context, anylock.Event) { time.Sleep(5 * ttl) }
		c := r.client(anylock.WithObserver(anylock.Observer{Lost: stall, Released: stall}))
		<-r.lock(c, "k", anylock.MaxHold(time.Second)).Context().Done()
		r.at(time.Second)
		r.lock(r.client(), "k")
		r.at(time.Second + grace)
	})
}

func TestPanickingHookLeavesNothingBehind(t *testing.T) {
	boom := func(context.Context, anylock.Event) { panic("boom") }
	for name, observer := range map[string]anylock.Observer{"waiting": {Waiting: boom}, "granted": {Granted: boom}} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(r *rig, ctx context.Context) {
				first := r.lock(r.client(), "k")
				time.AfterFunc(time.Second, func() { r.is(first.Unlock(ctx), nil) })
				func() {
					defer func() {
						if recover() == nil {
							r.Error("the panic did not reach the caller")
						}
					}()
					r.lock(r.client(anylock.WithObserver(observer)), "k")
				}()
				time.Sleep(2 * time.Second)
				r.held("k", false)
			})
		})
	}
}
