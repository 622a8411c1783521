package otelshard

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	idplugin "github.com/snowshard/snowshard/plugin"
)

const scope = "github.com/snowshard/snowshard/otelshard"

type observer struct {
	tracer                     trace.Tracer
	routed, sent               metric.Float64Histogram
	fanOut                     metric.Int64Histogram
	remaining                  metric.Float64Gauge
	renewals, steps, recovered metric.Int64Counter
}

// New returns an observer for idplugin.WithObserver.
func New(traces trace.TracerProvider, metrics metric.MeterProvider) (idplugin.Observer, error) {
	if traces == nil || metrics == nil {
		return nil, errors.New("otelshard: a provider is nil; pass OpenTelemetry's noop one to do without it")
	}
	o, meter := &observer{tracer: traces.Tracer(scope)}, metrics.Meter(scope)
	seconds := []metric.Float64HistogramOption{metric.WithUnit("s"), metric.WithExplicitBucketBoundaries(0.0005, 0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1, 5, 10)}
	var errs [7]error
	o.routed, errs[0] = meter.Float64Histogram("snowshard.statement.duration", seconds...)
	o.sent, errs[1] = meter.Float64Histogram("snowshard.physical.duration", seconds...)
	o.fanOut, errs[2] = meter.Int64Histogram("snowshard.statement.shards", metric.WithExplicitBucketBoundaries(1, 2, 4, 8, 16, 64, 256, 1024))
	o.remaining, errs[3] = meter.Float64Gauge("snowshard.lease.remaining", metric.WithUnit("s"))
	o.renewals, errs[4] = meter.Int64Counter("snowshard.lease.renewals")
	o.steps, errs[5] = meter.Int64Counter("snowshard.clock.steps")
	o.recovered, errs[6] = meter.Int64Counter("snowshard.recovery")
	return o.observe, errors.Join(errs[:]...)
}

func (o *observer) observe(ctx context.Context, e idplugin.Event) {
	var labels []attribute.KeyValue
	if e.Err != nil {
		labels = append(labels, attribute.String("error.type", errorType(e.Err)))
	}
	table, database := attribute.String("db.collection.name", e.Table), attribute.Int("snowshard.database", e.Database)
	switch e.Kind {
	case idplugin.Routed:
		labels = append(labels, table)
		set := metric.WithAttributes(labels...)
		o.routed.Record(ctx, e.Duration.Seconds(), set)
		o.fanOut.Record(ctx, int64(e.FanOut), set)
		o.span(ctx, e, "snowshard.statement", trace.SpanKindInternal, append(labels, attribute.Int("snowshard.fan_out", e.FanOut)))
	case idplugin.Sent:
		labels = append(labels, table, database)
		o.sent.Record(ctx, e.Duration.Seconds(), metric.WithAttributes(labels...))
		o.span(ctx, e, "snowshard.physical", trace.SpanKindClient, append(labels, attribute.IntSlice("snowshard.shards", e.Shards)))
	case idplugin.Renewed:
		o.renewals.Add(ctx, 1, metric.WithAttributes(labels...))
		o.remaining.Record(ctx, e.Lease.Remaining.Seconds())
		if e.Lease.ClockStep != 0 {
			o.steps.Add(ctx, 1, metric.WithAttributes(attribute.Bool("snowshard.backward", e.Lease.ClockStep < 0)))
		}
	case idplugin.Recovered:
		counts := map[string]int{"committed": e.Recovery.Committed, "rolled_back": e.Recovery.RolledBack, "pending": e.Recovery.Pending}
		if e.Err != nil {
			counts["failed"] = 1
		}
		for outcome, n := range counts {
			o.recovered.Add(ctx, int64(n), metric.WithAttributes(database, attribute.String("snowshard.outcome", outcome)))
		}
	}
}

func (o *observer) span(ctx context.Context, e idplugin.Event, name string, kind trace.SpanKind, labels []attribute.KeyValue) {
	_, span := o.tracer.Start(ctx, name, trace.WithTimestamp(e.Start), trace.WithSpanKind(kind), trace.WithAttributes(labels...))
	if e.Err != nil {
		span.SetStatus(codes.Error, errorType(e.Err))
	}
	span.End(trace.WithTimestamp(e.Start.Add(e.Duration)))
}

// errorType names an error without its message.
func errorType(err error) string {
	if refusal, ok := errors.AsType[*idplugin.Error](err); ok {
		return refusal.Kind.Error()
	}
	if failure, ok := errors.AsType[*idplugin.CommitError](err); ok {
		return failure.Kind.Error()
	}
	return "_OTHER"
}
