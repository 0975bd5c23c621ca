// Package listing lists stored triggers, and queues the work that they are owed.
package listing

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"pawl/internal/admission"
	"pawl/internal/generate"
	"pawl/internal/paging"
	"pawl/pkg/engine"
	"pawl/pkg/kube"
	"pawl/pkg/wildcard"
	"pawl/services/generator/internal/leader/caches"
	"pawl/services/generator/internal/leader/dispatch"
)

// lists bounds how many lists the process has under way, and with that their memory.
var lists = semaphore.NewWeighted(2)

// Lister answers queries. All its fields are required. It is safe for concurrent use.
type Lister struct {
	Clients  *kube.Clients
	Known    func(engine.Selector) []kube.Served
	Policies func() *engine.Set
	// Admission returns admission as intake runs it now.
	Admission func(context.Context) (admission.Pipeline, error)
	Targets   interface {
		WaitForSync(context.Context)
		ByKey(dispatch.Key) []*caches.Object
	}
	Queue interface {
		Add(k dispatch.Key, h dispatch.Hint, urgent bool)
		Follow(context.Context) (drain func(context.Context) error)
	}
	// Failed reports a failure on a policy.
	Failed        func(policy *engine.Policy, rule *engine.Rule, subject engine.ObjectRef, message string)
	MaxRetryDelay time.Duration
}

// scope is one list call.
type scope struct {
	resource  engine.APIResource
	namespace string
}

// Start makes one attempt at the queries. complete goes on until each has been answered or overtaken by an edit of its
// policy, and calls done for each whose work has left the bus. It returns false if ctx ends first.
//
// That work may be behind any tenant's backlog, so only done and the return wait for it. A list that failed, or whose work
// was lost, is repeated meanwhile.
func (l *Lister) Start(ctx context.Context, queries []Query) (complete func(done func(Query)) bool) {
	drain := l.Queue.Follow(ctx)
	left := l.attempt(ctx, queries)
	return func(done func(Query)) bool {
		// Until a drain succeeds, queries stays as it was before those attempts, so that a loss repeats them all.
		for delay := time.Second; ; delay = min(2*delay, l.MaxRetryDelay) {
			retry, cancel := context.WithTimeout(ctx, delay)
			wait := ctx
			if len(left) > 0 {
				wait = retry
			}
			switch err := drain(wait); {
			case errors.Is(err, dispatch.ErrLost):
				left = queries
			case err == nil:
				for _, q := range queries {
					if !l.overtaken(q) && !slices.ContainsFunc(left, func(other Query) bool { return other.Rule == q.Rule }) {
						done(q)
					}
				}
				if queries = left; len(queries) == 0 {
					cancel()
					return true
				}
			}
			<-retry.Done()
			if cancel(); ctx.Err() != nil {
				return false
			}
			left = l.attempt(ctx, left)
		}
	}
}

// overtaken is true if the query's policy has been edited or deleted. It then has a pass of its own, but none makes up for a gap.
func (l *Lister) overtaken(q Query) bool {
	return !q.Gap && l.Policies().Get(q.Policy.Ref) != q.Policy
}

// attempt returns the queries that have scopes left after one round.
func (l *Lister) attempt(ctx context.Context, queries []Query) (left []Query) {
	queries = slices.DeleteFunc(slices.Clone(queries), l.overtaken)
	failed := l.round(ctx, queries)
	for _, q := range queries {
		if q.refusals = q.left(failed[q.Rule]); len(q.refusals) > 0 {
			left = append(left, q)
		}
	}
	return left
}

// Once makes one attempt at the queries, and returns one of its failures. It does not wait for the work.
func (l *Lister) Once(ctx context.Context, queries ...Query) error {
	for _, scopes := range l.round(ctx, queries) {
		for _, err := range scopes {
			return err
		}
	}
	return nil
}

// round lists each resource once for all queries. It returns the scopes of each rule in which a list or a lookup failed.
func (l *Lister) round(ctx context.Context, queries []Query) map[*engine.Rule]map[scope]error {
	scopes := map[scope][]Query{}
	failed := map[*engine.Rule]map[scope]error{}
	pipeline, pipelineErr := l.Admission(ctx)
	for _, q := range queries {
		q.reach, failed[q.Rule] = pipeline.Reach(q.Policy), map[scope]error{}
		for _, s := range l.scopes(q) {
			if _, left := q.refusals[s]; left || q.refusals == nil {
				scopes[s] = append(scopes[s], q)
			}
		}
	}
	l.Targets.WaitForSync(ctx)
	for s, queries := range scopes {
		version, err := "", pipelineErr
		if err == nil {
			version, err = l.list(ctx, s, func(object *unstructured.Unstructured) error {
				for _, q := range queries {
					if err := l.consider(ctx, pipeline, q, s, object); err != nil {
						failed[q.Rule][s] = err
					}
				}
				return nil
			})
		}
		for _, q := range queries {
			if err != nil && !apierrors.IsNotFound(err) {
				failed[q.Rule][s] = err
			}
			switch cause := failed[q.Rule][s]; {
			case cause != nil && ctx.Err() == nil:
				l.Failed(q.Policy, q.Rule, engine.ObjectRef{}, fmt.Sprintf("list stored triggers: %v", cause))
			case cause == nil && q.listed != nil && q.stamped.IsZero():
				q.listed.Store(s, version)
			}
		}
	}
	return failed
}

func (l *Lister) scopes(q Query) (scopes []scope) {
	if !q.All && !q.Policy.Admission {
		return nil
	}
	for _, selector := range q.Rule.Selectors {
		if !slices.Contains(selector.Operations, engine.Create) && !slices.Contains(selector.Operations, engine.Update) {
			continue
		}
		for _, served := range l.Known(selector) {
			s := scope{served.APIResource, q.Policy.Namespace}
			if len(selector.Namespaces) == 1 && s.namespace == "" && served.Namespaced && !wildcard.Contains(selector.Namespaces[0]) {
				s.namespace = selector.Namespaces[0]
			}
			listed := func(other scope) bool {
				return other.resource.GVR().GroupResource() == served.GVR().GroupResource() && (other.namespace == "" || other.namespace == s.namespace)
			}
			if served.Subresource == "" && slices.Contains(served.Verbs, "list") && (served.Namespaced || s.namespace == "") && !slices.ContainsFunc(scopes, listed) {
				scopes = append(scopes, s)
			}
		}
	}
	return scopes
}

func (l *Lister) list(ctx context.Context, s scope, visit func(*unstructured.Unstructured) error) (version string, _ error) {
	if err := lists.Acquire(ctx, 1); err != nil {
		return "", err
	}
	defer lists.Release(1)
	return paging.List(ctx, l.Clients, s.resource.GVR(), s.namespace, visit)
}

func (l *Lister) consider(ctx context.Context, pipeline admission.Pipeline, q Query, s scope, object *unstructured.Unstructured) error {
	k := dispatch.Key{RuleKey: dispatch.KeyOf(q.Policy, q.Rule), Trigger: generate.Identify(object)}
	reachedByTargets := !q.Gap && len(l.Targets.ByKey(k)) > 0
	if reachedByTargets || object.GetDeletionTimestamp() != nil || q.coveredByFirstPass(s, object) {
		return nil
	}
	req := engine.Stored(s.resource, object.Object)
	hint, owed, err := q.owed(ctx, pipeline.Exempt, req)
	if !owed {
		return err
	}
	matched, err := q.Policy.Matches(ctx, pipeline.Env, req, q.Rule)
	if !matched && err == nil {
		update := req.WithObject(req.Object)
		update.Operation, update.OldObject = engine.Update, req.Object
		matched, err = q.Policy.Matches(ctx, pipeline.Env, update, q.Rule)
	}
	// An error counts as a match, so that a worker reports it.
	if matched || err != nil {
		l.Queue.Add(k, hint, false)
	}
	return nil
}
