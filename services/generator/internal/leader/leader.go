// Package leader is what one generator at a time does besides working: it notices what no admission request reports,
// and turns that into messages for all replicas. It decides nothing: a message only says where to look. So all that it
// holds in memory can be derived again by its successor.
//
// It follows the policies and joins four parts, none of which knows it: [caches] watches targets, triggers and sources,
// [listing] lists stored triggers, [recovery] says when work was lost, and [dispatch] publishes what they find.
package leader

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/lru"

	"pawl/internal/admission"
	"pawl/pkg/api"
	"pawl/pkg/controller"
	"pawl/pkg/engine"
	"pawl/pkg/kube"
	"pawl/pkg/service"
	"pawl/services/generator/internal/leader/caches"
	"pawl/services/generator/internal/leader/dispatch"
	"pawl/services/generator/internal/leader/listing"
	"pawl/services/generator/internal/leader/recovery"
	"pawl/services/generator/internal/mark"
	"pawl/services/generator/internal/requests"
	"pawl/services/generator/internal/work"
)

var resyncs = promauto.NewCounter(prometheus.CounterOpts{Name: "pawl_generator_passes_total", Help: "Periodic passes whose work is done."})

// Options are the leader's intervals.
type Options struct {
	Resync, Mark, MaxRetryDelay time.Duration
}

// Leader starts a term each time this replica is elected.
type Leader struct {
	*work.Worker
	rt      *service.Runtime
	runner  *requests.Runner
	options Options
	exempt  *admission.Exemptions
	current atomic.Pointer[term]
	// kept has the keys of the rules that, as last seen, keep their targets when they go. It fills on every replica,
	// since a policy may be deleted while none leads.
	kept *lru.Cache
}

// term is the state of one period in office.
type term struct {
	*Leader
	items             items
	caches            *caches.Caches
	queue             *dispatch.Queue
	lister            *listing.Lister
	retrier           *requests.Retrier
	policies, watches *controller.Controller[struct{}]
	writes            *controller.Controller[writeKey]
	newSources        *controller.Controller[dispatch.RuleKey]
	// background runs a listing that outlasts the reconcile which started it, but not the term.
	background func(func(context.Context))

	reconciled map[engine.Ref]*engine.Policy // belongs to reconcilePolicies
	synced     atomic.Bool
	sources    atomic.Pointer[[]declaredSource]

	mu      sync.Mutex
	ledger  mark.Ledger
	repairs *lru.Cache
}

// New returns a leader. It must be called once, since listeners cannot be taken back.
func New(rt *service.Runtime, runner *requests.Runner, options Options) *Leader {
	l := &Leader{Worker: runner.Worker, rt: rt, runner: runner, options: options, kept: lru.New(1 << 15), exempt: admission.NewExemptions(rt.Clients, rt.Namespace)}
	inOffice := func(do func(*term)) func() {
		return func() {
			if t := l.current.Load(); t != nil {
				do(t)
			}
		}
	}
	l.Catalog.OnChange(inOffice(func(t *term) { t.policies.Add(struct{}{}) }))
	l.Catalog.OnDelete(l.remember)
	l.Discovery.OnChange(inOffice(func(t *term) { t.watches.Add(struct{}{}) }))
	l.Mark.OnChange(inOffice(func(t *term) { t.watches.Add(struct{}{}) }))
	rt.Config.OnChange(inOffice(func(t *term) { t.retrier.RetryAll() }))
	return l
}

// Run leads until ctx ends.
func (l *Leader) Run(ctx context.Context) error {
	var stored map[string]string
	if !dispatch.Persist(ctx, "read the recovery mark", func() (err error) {
		stored, err = l.Mark.Read(ctx)
		return err
	}) {
		return nil
	}
	group, ctx := errgroup.WithContext(ctx)
	var listings sync.WaitGroup
	defer listings.Wait()
	t := l.newTerm(mark.ParseLedger(stored[mark.Rules]))
	t.background = func(list func(context.Context)) { listings.Go(func() { list(ctx) }) }
	l.current.Store(t)
	defer l.current.Store(nil)
	t.policies.Add(struct{}{})
	gaps := &recovery.Recovery{
		Bus: l.rt.Bus, Mark: l.Mark, Lister: t.lister, Rules: t, Warn: l.warn, Interval: l.options.Mark, ConfirmTimeout: l.runner.ConfirmTimeout,
		Intake: l.Clients.Informer(kube.Watch{
			Resource: appsv1.SchemeGroupVersion.WithResource("deployments"), Namespace: l.rt.Namespace, Name: api.DeploymentName(api.Intake), MetadataOnly: true,
		}),
	}
	group.Go(func() error { return gaps.Run(ctx, stored) })
	for _, run := range []func(context.Context) error{t.caches.Run, t.policies.Run, t.watches.Run, t.writes.Run, t.newSources.Run, t.queue.Run, t.retrier.Run, t.resync} {
		group.Go(func() error { return run(ctx) })
	}
	return group.Wait()
}

func (l *Leader) newTerm(ledger mark.Ledger) *term {
	t := &term{Leader: l, ledger: ledger, repairs: lru.New(4096)}
	t.sources.Store(new([]declaredSource))
	t.caches = caches.New(l.Clients, l.Discovery.Known, caches.Handlers{
		TargetListed: t.targetListed, TargetChanged: t.targetChanged, InputChanged: t.inputChanged, Warn: l.warn,
		TargetsSynced: func() { t.watches.Add(struct{}{}) },
	})
	t.items = items{t.caches, l.Catalog, l.kept}
	t.queue = dispatch.NewQueue(l.rt.Bus, t.items, l.runner.HandleSync)
	t.lister = &listing.Lister{
		Clients: l.Clients, Known: l.Discovery.Known, Policies: l.Catalog.Set, Targets: t.caches, Queue: t.queue, Failed: l.Events.Failed, MaxRetryDelay: l.options.MaxRetryDelay,
		Admission: func(ctx context.Context) (admission.Pipeline, error) {
			exempt, err := l.exempt.Read(ctx)
			return admission.Pipeline{Config: l.rt.Config.Current(), Env: l.Cluster.Env(), Exempt: exempt}, err
		},
	}
	t.retrier = requests.NewRetrier(l.runner, t.items, l.rt.Namespace, l.options.MaxRetryDelay)
	t.policies = controller.New(controller.Options{Name: "policies", MaxDelay: 5 * time.Second}, t.reconcilePolicies)
	t.watches = controller.New(controller.Options{Name: "watches", MaxDelay: 5 * time.Second}, t.reconcileWatches)
	t.writes = controller.New(controller.Options{Name: "writes"}, t.checkWrite)
	// A list that keeps failing is left to the periodic pass.
	t.newSources = controller.New(controller.Options{Name: "sources", MinDelay: time.Second, MaxDelay: l.options.MaxRetryDelay, MaxRetries: 60}, t.cloneNewSources)
	return t
}

// resync is the periodic pass. It repairs what no watch reports, such as a change in what a rule looks up.
func (t *term) resync(ctx context.Context) error {
	for controller.Sleep(ctx, t.options.Resync) {
		started := time.Now()
		t.startWatches()
		t.retrier.RetryAll()
		t.queueAll(ctx, true)
		// While the bus is down, nothing tells when the work has left it.
		drainCtx, cancel := context.WithTimeout(ctx, max(t.options.Resync, time.Minute))
		_ = t.queue.Follow(drainCtx)(drainCtx) // recovery queues again what a lost stream held
		cancel()
		t.caches.StopUnused(started.Add(-t.options.Resync))
		if err := t.Mark.RemoveKeyCopy(ctx); err != nil {
			zerolog.Ctx(ctx).Warn().Err(err).Msg("the seal key stays in the recovery mark until the next pass")
		}
		resyncs.Inc()
	}
	return nil
}

// queueAll queues every synchronized target, and every trigger that should have one.
func (t *term) queueAll(ctx context.Context, periodic bool) {
	for _, target := range t.caches.Targets() {
		t.visit(target)
	}
	_ = t.lister.Once(ctx, t.queries(t.Catalog.Set().All(), periodic)...) // the policy has an Event, and the next pass tries again
}

// warn tells of a problem that belongs to no policy.
func (l *Leader) warn(ctx context.Context, reason, message string) {
	zerolog.Ctx(ctx).Warn().Str("reason", reason).Msg(message)
	l.rt.Events.Emit(kube.Event{
		Regarding: corev1.ObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Namespace: l.rt.Namespace, Name: api.DeploymentName(api.Generator)},
		Warning:   true, Reason: reason, Message: message,
	})
}
