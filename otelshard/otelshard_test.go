package otelshard_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/libtnb/sqlite"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/metric/noop"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/otelshard"
	idplugin "github.com/snowshard/snowshard/plugin"
	"github.com/snowshard/snowshard/router"
)

type Order struct{ ID int64 }

func Example() {
	spans := tracetest.NewSpanRecorder()
	observer, _ := otelshard.New(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)), noop.NewMeterProvider())
	db, _ := gorm.Open(sqlite.Open(":memory:"))
	_ = db.Use(idplugin.New(idplugin.Shard(&Order{}, router.ByTail(4)), idplugin.WithObserver(observer)))
	_ = db.AutoMigrate(&Order{})
	spans.Reset()

	db.Find(&[]Order{}, []int64{1, 2})
	for _, span := range spans.Ended() {
		labels := span.Attributes()
		fmt.Println(span.Name(), labels[len(labels)-1].Key, labels[len(labels)-1].Value.AsInterface())
	}
	// Output:
	// snowshard.physical snowshard.shards [1 2]
	// snowshard.statement snowshard.fan_out 2
}

func TestSpansAndMetricsHoldNoValues(t *testing.T) {
	spans, reader := tracetest.NewSpanRecorder(), sdkmetric.NewManualReader()
	traces := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	observer, err := otelshard.New(traces, sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)))
	require.NoError(t, err)
	db, err := gorm.Open(sqlite.Open(":memory:"), &gorm.Config{Logger: logger.Discard})
	require.NoError(t, err)
	require.NoError(t, db.Use(idplugin.New(idplugin.Shard(&Order{}, router.ByID(4)), idplugin.WithObserver(observer))))
	require.NoError(t, db.AutoMigrate(&Order{}))
	spans.Reset()

	ctx, parent := traces.Tracer("test").Start(context.Background(), "request")
	require.ErrorContains(t, db.WithContext(ctx).Exec("UPDATE orders SET secret = 'secret' WHERE id = ?", "secret").Error, "secret")
	observer(ctx, idplugin.Event{Kind: idplugin.Renewed, Err: errors.New("secret"), Lease: idgen.Health{Remaining: time.Second, ClockStep: -time.Second}})
	observer(ctx, idplugin.Event{Kind: idplugin.Recovered, Recovery: idplugin.Recovery{Committed: 2}})
	require.NotEmpty(t, spans.Ended())
	for _, span := range spans.Ended() {
		require.Equal(t, parent.SpanContext(), span.Parent())
		require.NotContains(t, fmt.Sprint(span.Attributes(), span.Status(), span.Events()), "secret")
	}
	var metrics metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(ctx, &metrics))
	require.Len(t, metrics.ScopeMetrics[0].Metrics, 7)
	require.NotContains(t, fmt.Sprint(metrics.ScopeMetrics), "secret")
}
