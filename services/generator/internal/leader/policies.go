package leader

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"pawl/pkg/api"
	"pawl/pkg/controller"
	"pawl/pkg/engine"
	"pawl/pkg/wildcard"
	"pawl/services/generator/internal/leader/dispatch"
	"pawl/services/generator/internal/leader/listing"
)

// readyTimeout is how long stored triggers wait for a policy that does not turn Ready.
const readyTimeout = 30 * time.Second

// backgroundRules yields the generator's rules in the policies that compile.
func backgroundRules(policies []*engine.Policy) func(func(*engine.Policy, *engine.Rule) bool) {
	return func(yield func(*engine.Policy, *engine.Rule) bool) {
		for _, policy := range policies {
			for _, rule := range policy.Rules {
				if policy.Err == nil && rule.Traits().Background && !yield(policy, rule) {
					return
				}
			}
		}
	}
}

// reconcilePolicies starts the work that follows from the policies that have changed since it last ran.
func (t *term) reconcilePolicies(ctx context.Context, _ struct{}) error {
	policies := t.Catalog.Set().All()
	current := make(map[engine.Ref]*engine.Policy, len(policies))
	affected := map[engine.Ref]bool{}
	var changed []*engine.Policy
	for _, policy := range policies {
		if current[policy.Ref] = policy; t.reconciled[policy.Ref] != policy {
			changed, affected[policy.Ref] = append(changed, policy), true
		}
	}
	for ref := range t.reconciled {
		if current[ref] == nil {
			affected[ref] = true
		}
	}
	for _, policy := range changed {
		// The catalog has already told of a later version if the policy has been deleted since.
		if stored := t.Catalog.Stored(policy.Ref); stored != nil && stored.GetUID() == policy.UID {
			t.remember(policy)
		}
	}
	if err := t.updateLedger(ctx, policies); err != nil {
		return err
	}
	t.declare(policies)
	t.reconciled = current
	t.startWatches()
	t.synced.Store(true)
	t.watches.Add(struct{}{})
	for _, target := range t.caches.Targets() {
		if affected[target.Record.PolicyRef()] {
			t.visit(target)
		}
	}
	for ref := range affected {
		t.retrier.PolicyChanged(ref)
	}
	if queries := t.queries(changed, false); len(queries) > 0 {
		t.background(func(ctx context.Context) {
			t.awaitAdmission(ctx, queries)
			t.lister.Start(ctx, queries)(t.noteExisting)
		})
	}
	return nil
}

// awaitAdmission waits until the policies are Ready. A trigger that was written after the list, but before the API
// server called the webhook for it, would be missed by both.
func (t *term) awaitAdmission(ctx context.Context, queries []listing.Query) {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	for _, q := range queries {
		controller.WaitForSync(ctx, func() bool {
			stored := t.Catalog.Stored(q.Policy.Ref)
			if stored == nil || stored.GetUID() != q.Policy.UID || stored.GetGeneration() != q.Policy.Generation || !q.Policy.Admission {
				return true
			}
			status, _ := stored.Object["status"].(engine.Object)
			ready := meta.FindStatusCondition(q.Policy.Style.Conditions(status), api.ConditionReady)
			return ready != nil && ready.Status == metav1.ConditionTrue && ready.ObservedGeneration == q.Policy.Generation
		})
	}
}

// remember notes which of a policy's rules keep their targets. The targets record that too, but only once a worker has
// been there, and a policy may be deleted right after the edit.
func (l *Leader) remember(policy *engine.Policy) {
	for _, rule := range backgroundRules([]*engine.Policy{policy}) {
		if k := dispatch.KeyOf(policy, rule); rule.Lifecycle.Orphan || !rule.Lifecycle.Synchronize {
			l.kept.Add(k, struct{}{})
		} else {
			l.kept.Remove(k)
		}
	}
}

func (t *term) declare(policies []*engine.Policy) {
	var sources []declaredSource
	for policy, rule := range backgroundRules(policies) {
		for _, source := range rule.Lifecycle.Sources {
			// One of which nothing is known would have every object of its kind taken for a source.
			if source.Namespace != "" || source.Name != "" || source.Labels != nil {
				sources = append(sources, declaredSource{source, dispatch.KeyOf(policy, rule)})
			}
		}
	}
	t.sources.Store(&sources)
}

// reconcileWatches keeps the watches in step with the policies, the mark and the kinds that are served.
func (t *term) reconcileWatches(ctx context.Context, _ struct{}) error {
	t.caches.StopUnserved()
	return t.Mark.Watching(ctx, t.startWatches())
}

// startWatches watches what policies declare and what workers have announced. It returns the resources whose targets are loaded.
func (t *term) startWatches() (loaded []schema.GroupResource) {
	selectors := map[schema.GroupVersionResource]engine.Selector{}
	want := func(s engine.Selector) {
		if !wildcard.Contains(s.Kind + s.Resource) {
			selectors[schema.GroupVersionResource{Group: s.Group, Version: s.Version, Resource: s.Kind + s.Resource}] = s
		}
	}
	for _, resource := range t.Mark.Targets() {
		want(engine.Selector{Group: resource.Group, Version: "*", Resource: resource.Resource})
	}
	for _, rule := range backgroundRules(t.Catalog.Set().All()) {
		for _, need := range rule.Needs {
			if rule.Lifecycle.Synchronize && slices.Contains(need.Verbs, "create") {
				want(need.Selector)
			}
		}
	}
	for _, selector := range selectors {
		if served := t.Discovery.Known(selector); len(served) > 0 && t.caches.WatchTargets(served[0].GVK().GroupKind()) {
			loaded = append(loaded, served[0].GVR().GroupResource())
		}
	}
	for _, source := range *t.sources.Load() {
		if served := t.Discovery.Known(source.Selector()); len(served) > 0 {
			t.caches.WatchInputs(served[0].GVK().GroupKind(), source.Namespace)
		}
	}
	return loaded
}
