package work

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"pawl/internal/fair"
	"pawl/internal/generate"
	"pawl/pkg/controller"
	"pawl/pkg/engine"
	"pawl/pkg/kube"
	"pawl/pkg/languages"
)

// catalogPatience is how long a job waits for the catalog to catch up with a policy.
const catalogPatience = 5 * time.Second

// policy returns the policy in force, or nil if there is none. The catalog is trusted if it agrees with the sender.
func (w *Worker) policy(ctx context.Context, ref engine.Ref, revision string) (*engine.Policy, error) {
	if policy := w.Catalog.Set().Get(ref); policy != nil && policy.Revision == revision {
		return policy, nil
	}
	return w.livePolicy(ctx, ref)
}

// livePolicy returns the policy as the API server has it, or nil if there is none.
func (w *Worker) livePolicy(ctx context.Context, ref engine.Ref) (*engine.Policy, error) {
	resource, known := PolicyResource(ref)
	if !known {
		return nil, fmt.Errorf("%s is not a kind of policy that this version runs", ref.Kind)
	}
	if resource.Namespaced != (ref.Namespace != "") {
		return nil, nil
	}
	for deadline := time.Now().Add(catalogPatience); time.Now().Before(deadline); {
		object, err := w.reads.get(ctx, w.Cluster, resource, ref.Namespace, ref.Name)
		if apierrors.IsNotFound(err) {
			return nil, nil
		}
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", ref, err)
		}
		stored := unstructured.Unstructured{Object: object}
		if policy := w.Catalog.Set().Get(ref); policy != nil && policy.UID == stored.GetUID() && policy.Generation >= stored.GetGeneration() {
			return policy, nil
		}
		controller.Sleep(ctx, 25*time.Millisecond)
	}
	return nil, fmt.Errorf("this replica has not loaded the latest version of %s yet", ref)
}

// PolicyResource returns false if this version runs no policies of that kind.
func PolicyResource(ref engine.Ref) (engine.APIResource, bool) {
	for _, kind := range languages.All.Kinds() {
		if !kind.Exception && kind.Kind == ref.Kind {
			return kind.APIResource, true
		}
	}
	return engine.APIResource{}, false
}

// confirmPolicy fails with a conflict unless the snapshot's policy is the one in force.
func (t *task) confirmPolicy(ctx context.Context) error {
	live, err := t.livePolicy(ctx, t.job.PolicyRef())
	if err != nil || live != t.Policy {
		return cmp.Or(err, errConflict)
	}
	if t.PolicyConfirmed = true; t.Rule != nil {
		return nil
	}
	// The order matters: a CRD that is whole after the policy was found missing did not take the policy with it.
	resource, _ := PolicyResource(t.job.PolicyRef())
	definition, err := t.Clients.Metadata.Resource(kube.Definitions).Get(ctx, resource.GVR().GroupResource().String(), metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("read the CRD of %s: %w", resource.Kind, err)
	}
	if err == nil && definition.DeletionTimestamp == nil {
		t.Installed = definition.CreationTimestamp.Time
	}
	return nil
}

// claimSearch is one run of an edited policy over all stored triggers, which the jobs that follow from the edit share.
type claimSearch struct {
	once   sync.Once
	done   chan struct{}
	claims generate.Claims
	err    error
}

// claims returns what the policy wants for any trigger. An answer serves for some minutes, and an error for some seconds.
func (w *Worker) claims(ctx context.Context, policy *engine.Policy) (generate.Claims, error) {
	return w.search(ctx, policy, func(ctx context.Context) (generate.Claims, error) {
		return generate.FindClaims(ctx, w.env(generate.Cached), generate.Pages(w.Clients), policy)
	})
}

// search shares a call of find between jobs. A job that has an overdraft does not wait for another's call, which may
// need that overdraft to end. It makes one of its own, within the overdraft.
func (w *Worker) search(ctx context.Context, policy *engine.Policy, find func(context.Context) (generate.Claims, error)) (claims generate.Claims, err error) {
	// The search belongs to no one job, and those that wait for it must not keep the seats from others.
	defer fair.Pause(ctx)()
	entry, begun := w.found.LoadOrStore(policy, &claimSearch{done: make(chan struct{})})
	search := entry.(*claimSearch)
	select {
	case <-search.done:
		return search.claims, search.err
	default:
	}
	if !fair.Overdrawn(ctx) {
		if begun {
			<-search.done
			return search.claims, search.err
		}
		var end func()
		ctx, end = fair.WithWork(ctx, nil, searchMemory.Claim("search/"+policy.Namespace))
		defer end()
	}
	defer func() {
		lifetime := 10 * time.Minute
		if err != nil {
			if begun {
				return // the first call may still succeed
			}
			lifetime = 5 * time.Second
		}
		search.once.Do(func() {
			search.claims, search.err = claims, err
			close(search.done)
			time.AfterFunc(lifetime, func() { w.found.Delete(policy) })
		})
	}()
	err = errConflict // in case of a panic
	return find(ctx)
}
