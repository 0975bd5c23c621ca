package requests

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/rs/zerolog"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/cache"

	"pawl/internal/fair"
	"pawl/internal/watches"
	"pawl/pkg/controller"
	"pawl/pkg/engine"
	"pawl/pkg/generaterequest"
	"pawl/pkg/kube"
	"pawl/services/generator/internal/work"
)

const (
	firstRetry = 500 * time.Millisecond
	// staleAfter is how long a Pending request is left to the worker that stored it.
	staleAfter = 10 * time.Second
	// snapshotLifetime ends the retries of work for a request with a snapshot. Such requests do not merge, and would pile up.
	snapshotLifetime = 24 * time.Hour
	// A retry has retryTimeouts times as long as a first attempt, since it keeps no message waiting.
	retryTimeouts = 10

	byPolicy, byTrigger = "policy", "trigger"
)

// Leader is what the Retrier needs from the leader's watches.
type Leader interface {
	// Known returns what is known of each of the request's rules, once the watches have caught up.
	Known(ctx context.Context, spec generaterequest.Spec) map[string]work.Known
	// Follow has changes to the request's trigger reported through Retrier.TriggerChanged.
	Follow(spec generaterequest.Spec)
}

// Retrier looks after stored GenerateRequests: it runs Pending ones, retries Failed ones and expires Completed ones.
// It lives for one term of the leader.
type Retrier struct {
	*Runner
	leader    Leader
	namespace string
	maxDelay  time.Duration
	informer  *watches.Informer
	loop      *tenantLoop
	replies   *fair.Pool

	mu     sync.Mutex
	delays map[string]time.Duration
}

// NewRetrier returns a Retrier that waits at most maxDelay between two attempts.
func NewRetrier(runner *Runner, leader Leader, namespace string, maxDelay time.Duration) *Retrier {
	r := &Retrier{
		Runner: runner, leader: leader, namespace: namespace, maxDelay: maxDelay, delays: map[string]time.Duration{},
		replies: work.Memory(retryBytes),
	}
	r.informer = watches.NewInformer(runner.Worker.Clients, watches.Options{
		Watch: kube.Watch{Resource: generaterequest.Resource, Namespace: namespace, Indexers: cache.Indexers{
			byPolicy:  func(item any) ([]string, error) { return []string{cached(item).Spec.PolicyRef().String()}, nil },
			byTrigger: func(item any) ([]string, error) { return []string{string(cached(item).Spec.Resource.UID)}, nil },
		}},
		Transform: withoutBulk,
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(item any) { r.schedule(nil, cached(item)) },
			UpdateFunc: func(before, after any) { r.schedule(cached(before), cached(after)) },
			DeleteFunc: func(item any) {
				name, _ := cache.DeletionHandlingObjectToName(item) // cached requests have names
				r.forget(name.Name)
			},
		},
	})
	r.loop = newTenantLoop(controller.Options{Name: "requests", MaxDelay: maxDelay, Synced: []cache.InformerSynced{r.informer.HasSynced}},
		func(ctx context.Context, k requestKey) error {
			ctx, end := fair.WithWork(ctx, nil, r.replies.Claim(k.Tenant))
			defer end()
			return guard(func() error { return r.reconcile(ctx, k) })
		})
	return r
}

func cached(item any) *generaterequest.GenerateRequest {
	return item.(*generaterequest.GenerateRequest)
}

// withoutBulk keeps of a request what it takes to schedule and expire it. Of the old object, that is only whether there is one.
func withoutBulk(item any) (any, error) {
	object, whole := item.(*unstructured.Unstructured)
	if !whole {
		return item, nil
	}
	kept := &generaterequest.GenerateRequest{ObjectMeta: metav1.ObjectMeta{
		Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID(), ResourceVersion: object.GetResourceVersion(),
	}}
	if request, err := kube.As[generaterequest.GenerateRequest](object); err == nil { // else its reconcile tells why
		kept.Spec = request.Spec
		kept.Status = generaterequest.Status{State: request.Status.State, CompletedAt: request.Status.CompletedAt}
	}
	if kept.Spec.Context.Object = ""; kept.Spec.Context.OldObject != "" {
		kept.Spec.Context.OldObject = "{}"
	}
	return kept, nil
}

// Run works until ctx ends.
func (r *Retrier) Run(ctx context.Context) error {
	go r.informer.Run(ctx)
	return r.loop.Run(ctx)
}

func (r *Retrier) schedule(before, request *generaterequest.GenerateRequest) {
	switch k := keyOf(request); {
	case request.Status.State == generaterequest.Failed:
		r.leader.Follow(request.Spec)
		// Even an evaluation error gets one more run, since its input may have changed while it was being recorded.
		if before == nil || before.Status.State != generaterequest.Failed || before.Spec.Repeats != request.Spec.Repeats {
			r.loop.AddAfter(k, r.delay(k.Name, false))
		}
	case request.Status.State == generaterequest.Completed || request.Spec.Context.AdmittedAt != nil:
		r.loop.Add(k)
	default:
		r.loop.AddAfter(k, staleAfter)
	}
}

// delay returns the pause before a request's next attempt, and with grow doubles it.
func (r *Retrier) delay(name string, grow bool) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	if grow {
		r.delays[name] = min(max(2*r.delays[name], 2*firstRetry), r.maxDelay)
	}
	return max(r.delays[name], firstRetry)
}

func (r *Retrier) forget(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.delays, name)
}

func (r *Retrier) indexed(index, value string) (requests []*generaterequest.GenerateRequest) {
	items, _ := r.informer.Cache().ByIndex(index, value) // fails only for an unknown index
	for _, item := range items {
		requests = append(requests, cached(item))
	}
	return requests
}

// PolicyChanged retries the policy's Failed requests.
func (r *Retrier) PolicyChanged(policy engine.Ref) { r.retry(byPolicy, policy.String()) }

// TriggerChanged retries the trigger's Failed requests.
func (r *Retrier) TriggerChanged(trigger metav1.Object) { r.retry(byTrigger, string(trigger.GetUID())) }

func (r *Retrier) retry(index, value string) {
	for _, request := range r.indexed(index, value) {
		delay := 100 * time.Millisecond // changes come in runs
		if index == byTrigger && request.Spec.Context.OldObject != "" {
			delay = r.maxDelay // each update of the trigger adds such a request, and must not rerun all the earlier ones
		}
		if request.Status.State == generaterequest.Failed {
			r.loop.AddAfter(keyOf(request), delay)
		}
	}
}

// RetryAll looks at every request again.
func (r *Retrier) RetryAll() {
	for _, item := range r.informer.Cache().List() {
		r.loop.Add(keyOf(cached(item)))
	}
}

func (r *Retrier) reconcile(ctx context.Context, k requestKey) error {
	// A retained request needs no read. If the cache is behind, the delete's precondition fails, and the watch has yet to report the change.
	item, found, _ := r.informer.Cache().GetByKey(cache.NewObjectName(r.namespace, k.Name).String())
	if found && cached(item).Status.State == generaterequest.Completed {
		return r.expire(ctx, cached(item))
	}
	request, err := r.read(ctx, k.Name)
	if err != nil {
		return err
	}
	given, failed := request.Spec.Context, request.Status.State == generaterequest.Failed
	forOneWrite := given.OldObject != "" || given.Oversized || given.Digest != "" || request.Spec.Resource.UID == ""
	switch {
	case request.Status.State == generaterequest.Completed:
		return r.expire(ctx, request)
	case failed && forOneWrite && time.Since(request.CreationTimestamp.Time) > snapshotLifetime:
		zerolog.Ctx(ctx).Error().Str("request", k.Name).Str("error", request.Status.Message).Msg("gave up on work that has failed for a day")
		return r.Client.Delete(ctx, request)
	}
	if err := r.attempt(ctx, request); err != nil {
		return errors.New(err.Error()) // the controller would take a NotFound in it for that of the request
	}
	return nil
}

// read gets a whole request, and charges its snapshots to the context's work.
func (r *Retrier) read(ctx context.Context, name string) (*generaterequest.GenerateRequest, error) {
	if err := fair.Charge(ctx, generaterequest.MaxSnapshotBytes); err != nil {
		return nil, err
	}
	request, err := r.Client.Get(ctx, name)
	if err != nil {
		return nil, err
	}
	return request, fair.Charge(ctx, snapshotMemory(request.Spec)-generaterequest.MaxSnapshotBytes)
}

func (r *Retrier) attempt(ctx context.Context, request *generaterequest.GenerateRequest) error {
	k := keyOf(request)
	reading, verdict, err := r.confirm(ctx, request.Spec)
	if verdict == landed && isUnconfirmedDelete(request.Spec) {
		verdict = r.confirmDelete(ctx, request)
	} else if verdict == landed {
		verdict, err = r.confirmOwn(ctx, request.Spec, reading)
	}
	outcome, lasting := unreadable(request.Spec, err)
	switch {
	case lasting && r.Worker.Catalog.Set().Get(request.Spec.PolicyRef()) == nil, verdict == neverStored:
		jobs.WithLabelValues("request", "unstored").Inc()
		return r.Client.Delete(ctx, request)
	case lasting:
	case err != nil:
		return err
	case verdict == undecided:
		r.loop.AddAfter(k, lookAgain(request.Spec))
		return nil
	default:
		job := work.Job{Spec: request.Spec, Admitted: request.Status.State != generaterequest.Failed}
		if job.Context.AdmittedAt, job.Context.Digest = nil, ""; job.Admitted {
			job.Trigger, job.Deadline = reading, time.Now().Add(r.Timeout)
		} else {
			r.leader.Follow(request.Spec)
			job.Earlier, job.Known = request.Status, r.leader.Known(ctx, request.Spec)
			job.Deadline = time.Now().Add(retryTimeouts * r.Timeout)
		}
		if outcome, err = r.Worker.Run(ctx, job); err != nil {
			return err
		}
	}
	count("request", outcome)
	if outcome.Status.Retrying {
		r.loop.AddAfter(k, r.delay(k.Name, true))
	} else {
		r.forget(k.Name)
	}
	return r.settle(ctx, request, outcome)
}

func (r *Retrier) expire(ctx context.Context, request *generaterequest.GenerateRequest) error {
	if completed := request.Status.CompletedAt; completed != nil {
		if left := time.Until(completed.Add(r.Config.Current().GenerateRequestRetention)); left > 0 {
			r.loop.AddAfter(keyOf(request), left)
			return nil
		}
	}
	return r.Client.Delete(ctx, request)
}
