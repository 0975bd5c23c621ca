// Package writer keeps each policy's status in line with its conditions and counts. Conditions are written at once;
// counts wait for their turn, or ride along. Every write is conditional, so two leaders cannot count twice.
package writer

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/cache"

	"pawl/internal/checks"
	"pawl/internal/cleanup"
	"pawl/pkg/bus"
	"pawl/pkg/catalog"
	"pawl/pkg/controller"
	"pawl/pkg/engine"
	"pawl/pkg/kube"
	"pawl/pkg/service"
	"pawl/proto/pawlv1"
	"pawl/services/status/internal/conditions"
	"pawl/services/status/internal/objects"
	"pawl/services/status/internal/stats"
)

// cacheLag is how long counts wait for their policy to show in the cache.
const cacheLag = 30 * time.Second

var writes = promauto.NewCounter(prometheus.CounterOpts{Name: "pawl_status_writes_total", Help: "Writes of a policy's status."})

// Options are the service's settings.
type Options struct {
	FlushInterval, MaxFlushInterval time.Duration
	IntakeAccount, ReportsAccount   string
	CleanupAccount                  string
}

// Writer writes status while it leads.
type Writer struct {
	rt        *service.Runtime
	policies  *catalog.Catalog
	discovery *kube.Discovery
	options   Options
	current   atomic.Pointer[term]
}

// term is the state of one term as leader.
type term struct {
	*Writer
	loop       *controller.Controller[engine.Ref]
	ledger     *stats.Ledger
	conditions *conditions.Source
	objects    *objects.Writer

	mu   sync.Mutex
	seen *engine.Set // the last whose policies were queued
}

// New returns a writer for the catalog's policies.
func New(rt *service.Runtime, policies *catalog.Catalog, discovery *kube.Discovery, options Options) *Writer {
	w := &Writer{rt: rt, policies: policies, discovery: discovery, options: options}
	policies.OnWrite(func(policy engine.Ref) {
		if t := w.current.Load(); t != nil {
			t.loop.Add(policy)
		}
	})
	policies.OnChange(func() {
		if t := w.current.Load(); t != nil {
			t.queueRecompiled()
			t.objects.Changed()
		}
	})
	rt.Config.OnChange(func() {
		if t := w.current.Load(); t != nil {
			t.objects.Changed()
		}
	})
	discovery.OnChange(func() {
		if t := w.current.Load(); t != nil {
			t.objects.Changed()
			for _, policy := range policies.Set().All() {
				t.loop.Add(policy.Ref)
			}
		}
	})
	return w
}

// Lead writes until ctx ends.
func (w *Writer) Lead(ctx context.Context) error {
	if !controller.WaitForSync(ctx, w.policies.Loaded, w.discovery.Loaded) {
		return nil
	}
	t := &term{Writer: w, seen: engine.NewSet(nil), ledger: stats.NewLedger(controller.Pace{First: w.options.FlushInterval, Longest: w.options.MaxFlushInterval})}
	intakeMay, reportsMay := checks.RightsOf(w.rt.Clients, w.options.IntakeAccount), checks.RightsOf(w.rt.Clients, w.options.ReportsAccount)
	cleanupMay := checks.RightsOf(w.rt.Clients, w.options.CleanupAccount)
	inputs := func() *checks.Inputs {
		return &checks.Inputs{
			Policies: w.policies.Set(), Served: w.discovery.Known, HonoursExceptionsIn: w.policies.HonoursExceptionsIn,
			IntakeMay: intakeMay, ReportsMay: reportsMay, CleanupMay: cleanupMay,
		}
	}
	t.objects = objects.New(w.rt.Clients, inputs)
	t.conditions = conditions.New(w.rt, w.policies, inputs, func(policy engine.Ref, after time.Duration) { t.loop.AddAfter(policy, after) })
	t.loop = controller.NewFair(controller.Options{Name: "status", Workers: 4, Synced: []cache.InformerSynced{t.conditions.Synced}},
		func(policy engine.Ref) string { return policy.Namespace }, t.reconcile)
	w.current.Store(t)
	defer w.current.Store(nil)
	t.queueRecompiled()
	t.conditions.Start(ctx)
	var parts sync.WaitGroup
	defer parts.Wait()
	parts.Go(func() { _ = t.objects.Run(ctx) })                             // always nil
	parts.Go(func() { _ = bus.Follow(ctx, w.rt.Bus, bus.Counts, t.count) }) // always nil
	return t.loop.Run(ctx)
}

func (t *term) queueRecompiled() {
	t.mu.Lock()
	defer t.mu.Unlock()
	set := t.policies.Set()
	for _, policy := range set.All() {
		if t.seen.Get(policy.Ref) != policy {
			t.loop.Add(policy.Ref)
		}
	}
	t.seen = set
}

func (t *term) count(message *pawlv1.Counts, position bus.Position) {
	for _, counts := range message.GetPolicies() {
		ref := engine.Ref{Kind: counts.GetKind(), Namespace: counts.GetNamespace(), Name: counts.GetName()}
		if status := t.policies.StoredStatus(ref); status != nil {
			// A new leader reads the whole stream. Most of that is counted already, and need not be held.
			if counted, err := stats.Read(status); err == nil && counted.Position.Covers(position) {
				continue
			}
		}
		t.loop.AddAfter(ref, t.ledger.Add(ref, stats.Entry{Position: position, Counts: counts, Received: time.Now()}))
	}
}

func statusOf(object *unstructured.Unstructured) engine.Object {
	status, _ := object.Object["status"].(engine.Object)
	return status
}

func (t *term) reconcile(ctx context.Context, ref engine.Ref) error {
	stored, policy := t.policies.Stored(ref), t.policies.Set().Get(ref)
	entries, wait := t.ledger.Pending(ref, time.Now())
	if stored == nil {
		t.discard(ref, entries)
		return nil
	}
	if policy == nil || policy.UID != stored.GetUID() || policy.Generation != stored.GetGeneration() {
		return nil // it is queued again once it is compiled
	}
	old := statusOf(stored)
	current, err := t.conditions.Of(ctx, policy, policy.Style.Conditions(old))
	if err != nil {
		return err
	}
	counts, _ := stats.Read(old) // damaged stats start over
	status, err := t.render(policy, stored, current, &counts)
	if err != nil {
		return err
	}
	if wait > 0 && equality.Semantic.DeepEqual(status, old) {
		t.loop.AddAfter(ref, wait)
		return nil
	}
	counts.Add(t.countable(ctx, policy, counts.Position, entries))
	if status, err = t.render(policy, stored, current, &counts); err != nil {
		return err
	}
	if !equality.Semantic.DeepEqual(status, old) {
		if err := t.write(ctx, policy, stored, status); err != nil {
			return err
		}
	}
	t.ledger.Settle(ref, len(entries), false)
	return nil
}

// discard drops the counts of a policy that is not in the cache, once it has had time to appear.
func (t *term) discard(ref engine.Ref, entries []stats.Entry) {
	if len(entries) > 0 && time.Since(entries[len(entries)-1].Received) < cacheLag {
		t.loop.AddAfter(ref, cacheLag)
		return
	}
	t.ledger.Settle(ref, len(entries), true)
}

// countable leaves out the entries of an earlier policy of the same name, and those of a stream that is gone if
// another leader has already moved the position on to its successor.
func (t *term) countable(ctx context.Context, policy *engine.Policy, at bus.Position, entries []stats.Entry) []stats.Entry {
	entries = slices.DeleteFunc(slices.Clone(entries), func(entry stats.Entry) bool { return entry.Counts.GetUid() != string(policy.UID) })
	elsewhere := func(entry stats.Entry) bool { return entry.Position.Identity != at.Identity }
	if at.Identity != "" && slices.ContainsFunc(entries, elsewhere) {
		if state, err := t.rt.Bus.State(ctx, bus.Counts); err == nil && state.Identity == at.Identity {
			return slices.DeleteFunc(entries, elsewhere)
		}
	}
	return entries
}

func (t *term) render(policy *engine.Policy, stored *unstructured.Unstructured, current []metav1.Condition, counts *stats.Stats) (_ engine.Object, err error) {
	counts.Align(policy)
	status := maps.Clone(policy.Style.Status(current))
	t.conditions.ShowGenerated(policy, status)
	for _, field := range cleanup.RecordFields {
		if value, found := statusOf(stored)[field]; found {
			status[field] = value
		}
	}
	status["stats"], err = counts.Object()
	return fit(status, stored.Object), err
}

func (t *term) write(ctx context.Context, policy *engine.Policy, stored *unstructured.Unstructured, status engine.Object) error {
	updated := &unstructured.Unstructured{Object: maps.Clone(stored.Object)}
	updated.Object["status"] = status
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	if _, err := t.rt.Clients.Dynamic.Resource(policy.Resource).Namespace(policy.Namespace).UpdateStatus(ctx, updated, metav1.UpdateOptions{}); err != nil {
		return fmt.Errorf("write the status of %s: %w", policy.Ref, err)
	}
	writes.Inc()
	return nil
}
