// Package lockotel reports the life of each lock to OpenTelemetry.
//
// It makes two spans, both children of the span that asked for the lock:
// "anylock.wait", from the call to its grant or failure, and "anylock.hold", from
// the grant to the release. They carry anylock.key and anylock.label, and from
// the grant on anylock.id and anylock.token.
//
// The metrics are:
//
//	anylock.wait.duration  histogram, seconds  anylock.outcome: granted, locked, unavailable, canceled, error
//	anylock.hold.duration  histogram, seconds  anylock.outcome: released, lost, unconfirmed
//	anylock.hold.active    up-down counter
//
// All have the attribute anylock.shared. None has the key, since keys are
// unbounded. A lock that is busy, or a caller that leaves, is not a span's error.
package lockotel

import (
	"errors"
	"fmt"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/anylock/anylock"
)

const scope = "github.com/anylock/anylock/lockotel"

// An Option configures [NewObserver].
type Option func(*config)

type config struct {
	tracers trace.TracerProvider
	meters  metric.MeterProvider
	attrs   []attribute.KeyValue
}

// WithTracerProvider sends spans to p in place of the global provider.
func WithTracerProvider(p trace.TracerProvider) Option {
	return func(c *config) { c.tracers = p }
}

// WithMeterProvider sends metrics to p in place of the global provider.
func WithMeterProvider(p metric.MeterProvider) Option {
	return func(c *config) { c.meters = p }
}

// WithAttributes adds attrs to every span and metric, say to tell two clients
// apart.
func WithAttributes(attrs ...attribute.KeyValue) Option {
	return func(c *config) { c.attrs = append(c.attrs, attrs...) }
}

// NewObserver returns an observer for [anylock.WithObserver]. Several clients
// may share it.
func NewObserver(opts ...Option) (anylock.Observer, error) {
	var c config
	for _, opt := range opts {
		if opt != nil {
			opt(&c)
		}
	}
	if c.tracers == nil {
		c.tracers = otel.GetTracerProvider()
	}
	if c.meters == nil {
		c.meters = otel.GetMeterProvider()
	}

	// The SDK's default buckets are meant for milliseconds.
	buckets := metric.WithExplicitBucketBoundaries(
		.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300, 1800)
	meter := c.meters.Meter(scope)
	waits, waitErr := meter.Float64Histogram("anylock.wait.duration", buckets, metric.WithUnit("s"),
		metric.WithDescription("Time from asking for a lock to its grant or failure."))
	holds, holdErr := meter.Float64Histogram("anylock.hold.duration", buckets, metric.WithUnit("s"),
		metric.WithDescription("Time from the grant of a lock to its release."))
	active, activeErr := meter.Int64UpDownCounter("anylock.hold.active", metric.WithUnit("{hold}"),
		metric.WithDescription("Locks that are held now."))
	if err := errors.Join(waitErr, holdErr, activeErr); err != nil {
		return anylock.Observer{}, fmt.Errorf("lockotel: %w", err)
	}

	r := &recorder{
		tracer: c.tracers.Tracer(scope), attrs: c.attrs,
		waits: waits, holds: holds, active: active,
		losses: map[string]error{},
	}
	return anylock.Observer{Granted: r.granted, Failed: r.failed, Lost: r.lost, Released: r.released}, nil
}
