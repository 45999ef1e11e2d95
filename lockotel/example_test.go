package lockotel_test

import (
	"context"
	"fmt"
	"log"

	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/anylock/anylock"
	"github.com/anylock/anylock/lockotel"
)

func ExampleNewObserver() {
	ctx := context.Background()
	spans := tracetest.NewSpanRecorder() // in place of an exporter
	otel.SetTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)))

	observer, err := lockotel.NewObserver()
	if err != nil {
		log.Fatal(err)
	}
	client, err := anylock.Open(ctx, "mem://shop", anylock.WithObserver(observer))
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	if err := anylock.Do(ctx, client, "order:7", func(context.Context) error { return nil }); err != nil {
		log.Fatal(err)
	}
	for _, span := range spans.Ended() {
		fmt.Println(span.Name())
	}
	// Output:
	// anylock.wait
	// anylock.hold
}
