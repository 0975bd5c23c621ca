// Package recovery advances the recovery mark, and makes up for the work that was lost in a gap: a trigger stream that
// came back empty, or a time in which the API server could not reach the webhook.
package recovery

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/rs/zerolog"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"pawl/pkg/api"
	"pawl/pkg/bus"
	"pawl/pkg/controller"
	"pawl/services/generator/internal/leader/dispatch"
	"pawl/services/generator/internal/leader/listing"
	"pawl/services/generator/internal/mark"
)

// maxMargin is how much older than its message an object's own timestamps are taken to be at most.
const maxMargin = 5 * time.Second

var recoveries = promauto.NewCounterVec(prometheus.CounterOpts{
	Name: "pawl_generator_recoveries_total", Help: "Gaps that have been made up for, by cause: stream or webhook.",
}, []string{"cause"})

// Rules are the background rules in force.
type Rules interface {
	// HasSynced reports whether the ledger covers the stored policies.
	HasSynced() bool
	// Ledger is what the mark must hold under [mark.Rules].
	Ledger() string
	// MissedSince returns the queries for the triggers written since a time, and reports the rules that cannot be recovered.
	MissedSince(since time.Time, cause string) []listing.Query
	// QueueAll derives again, without blocking, all the work that the sync stream may have held.
	QueueAll()
}

// Recovery writes to the mark only after there has been work. All its fields are required.
type Recovery struct {
	Bus  dispatch.Bus
	Mark interface {
		Set(context.Context, map[string]string) error
	}
	Lister interface {
		Start(context.Context, []listing.Query) (complete func(done func(listing.Query)) bool)
	}
	Rules Rules
	// Intake is an informer on intake's Deployment, where liveness records the webhook's gaps. Run starts it.
	Intake cache.SharedIndexInformer
	Warn   func(ctx context.Context, reason, message string)
	// Interval is the shortest time between two advances of the mark.
	Interval, ConfirmTimeout time.Duration

	stored     map[string]string
	syncStream string
	advanced   time.Time
	// stream and webhook are the latest gaps of each cause.
	stream, webhook gap
	passes          sync.WaitGroup
}

// gap is a loss that is being made up for.
type gap struct {
	id   string
	stop context.CancelFunc
	// first and second are closed when the work of that pass is done.
	first, second <-chan struct{}
}

// Run works until ctx ends, starting from the mark's stored data.
func (r *Recovery) Run(ctx context.Context, stored map[string]string) error {
	defer r.passes.Wait()
	r.stored = map[string]string{}
	maps.Copy(r.stored, stored)
	go r.Intake.RunWithContext(ctx)
	controller.WaitForSync(ctx, r.Intake.HasSynced, r.Rules.HasSynced)
	for ctx.Err() == nil {
		r.set(ctx, map[string]string{mark.Rules: r.Rules.Ledger()})
		r.followStream(ctx)
		r.followWebhook(ctx)
		controller.Sleep(ctx, min(r.Interval, time.Second))
	}
	return nil
}

// set writes the values that differ from the stored ones.
func (r *Recovery) set(ctx context.Context, values map[string]string) {
	maps.DeleteFunc(values, func(name, value string) bool { return r.stored[name] == value })
	if len(values) > 0 && dispatch.Persist(ctx, "write the recovery mark", func() error { return r.Mark.Set(ctx, values) }) {
		maps.Copy(r.stored, values)
	}
}

func (r *Recovery) followStream(ctx context.Context) {
	if state, err := r.Bus.State(ctx, bus.Sync); err == nil {
		if r.syncStream != "" && r.syncStream != state.Identity {
			r.Rules.QueueAll()
		}
		r.syncStream = state.Identity
	}
	now := time.Now()
	state, err := r.Bus.State(ctx, bus.Triggers)
	if err != nil {
		return // the consumer reports a bus that is down
	}
	done := now
	if state.Messages > 0 {
		done = state.Oldest
	}
	done = done.Add(-min(r.Interval, maxMargin))
	since, err := time.Parse(time.RFC3339, r.stored[mark.Since])
	switch {
	case err != nil:
		// With no mark there is no gap, whatever liveness saw before.
		r.set(ctx, map[string]string{mark.WebhookGap: r.webhookGaps().String()})
	case r.stored[mark.Stream] != state.Identity:
		if !r.makeUp(ctx, &r.stream, state.Identity, "stream", "the trigger stream was lost", since) {
			return
		}
	case since.After(state.Newest) || !done.After(since) || time.Since(r.advanced) < r.Interval:
		return
	}
	r.set(ctx, map[string]string{mark.Stream: state.Identity, mark.Since: done.UTC().Format(time.RFC3339)})
	r.advanced = time.Now()
}

func (r *Recovery) webhookGaps() api.Gaps {
	for _, item := range r.Intake.GetStore().List() {
		return api.ParseGaps(item.(metav1.Object).GetAnnotations()[api.WebhookGapAnnotation])
	}
	return nil
}

func (r *Recovery) followWebhook(ctx context.Context) {
	open := r.webhookGaps().After(api.ParseGaps(r.stored[mark.WebhookGap]).End())
	if len(open) > 0 && r.makeUp(ctx, &r.webhook, open.String(), "webhook", "the webhook could not be reached", open[0].From) {
		r.set(ctx, map[string]string{mark.WebhookGap: open.String()})
	}
}

// makeUp does the work owed to the triggers written since a time. It is called with the same id until it returns true,
// which is when the work of both passes is done. Only then may the mark move past the gap.
func (r *Recovery) makeUp(ctx context.Context, current *gap, id, cause, what string, since time.Time) bool {
	if current.id != id {
		if current.stop != nil {
			current.stop() // the mark has not moved, so the new gap includes this one
		}
		*current = r.begin(ctx, id, what, since)
	}
	for _, done := range []<-chan struct{}{current.first, current.second} {
		select {
		case <-done:
		default:
			return false
		}
	}
	current.stop()
	*current = gap{}
	recoveries.WithLabelValues(cause).Inc()
	zerolog.Ctx(ctx).Info().Str("cause", cause).Msg("recovery is complete")
	return true
}

// begin lists the triggers once, and leaves the rest to the background. A write that was admitted in the gap may be stored
// only after that list, so a second pass follows when it no longer can. That does not wait for the work of the first,
// which may be behind one tenant's backlog.
func (r *Recovery) begin(ctx context.Context, id, what string, since time.Time) gap {
	what = fmt.Sprintf("%s after %s", what, since.UTC().Format(time.RFC3339))
	r.Warn(ctx, "RecoveringWork", what+"; doing the work owed to triggers written since")
	stamped := time.Now().Add(min(r.Interval, maxMargin))
	first := r.Rules.MissedSince(since, what)
	var second []listing.Query
	for i := range first {
		second = append(second, first[i].SecondPass(stamped))
	}
	ctx, stop := context.WithCancel(ctx)
	complete, ignore := r.Lister.Start(ctx, first), func(listing.Query) {}
	return gap{
		id: id, stop: stop, first: r.background(func() bool { return complete(ignore) }),
		second: r.background(func() bool { return controller.Sleep(ctx, r.ConfirmTimeout) && r.Lister.Start(ctx, second)(ignore) }),
	}
}

// background returns a channel that is closed if the pass succeeds.
func (r *Recovery) background(pass func() bool) <-chan struct{} {
	done := make(chan struct{})
	r.passes.Go(func() {
		if pass() {
			close(done)
		}
	})
	return done
}
