// Package catalog watches policies and exceptions of every kind, compiles what changed, and publishes the result as an
// immutable [engine.Set].
package catalog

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
	"github.com/rs/zerolog"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/cache"

	"pawl/pkg/config"
	"pawl/pkg/controller"
	"pawl/pkg/engine"
	"pawl/pkg/kube"
)

// A rebuild, and what its listeners then do, costs in proportion to the number of policies. So does the rest after it,
// during which changes gather; otherwise applying n policies would cost n² steps.
const restPerPolicy, maxRest = 100 * time.Microsecond, 250 * time.Millisecond

// pageSize is small, since a policy may take a MiB.
const pageSize = 16

var policyCount = promauto.NewGaugeVec(prometheus.GaugeOpts{Name: "pawl_policies", Help: "Stored policies by state: compiled or broken."}, []string{"state"})

// Catalog holds the compiled policies. It is safe for concurrent use.
//
// It is a cache: it lags, and it takes a policy kind whose CRD is absent for empty. Before deleting anything because a
// policy is missing from it, ask the API server.
type Catalog struct {
	languages engine.Languages
	config    *config.Store
	namespace string
	contents  Contents
	watches   []kindWatch
	set       atomic.Pointer[engine.Set]

	// These belong to the one worker.
	compiled    map[engine.Ref]compiled
	exceptions  map[*unstructured.Unstructured][]engine.Ref
	unpublished bool // compiled holds other policies than the Set

	mu        sync.Mutex
	listeners []func()
	farewells []func(*engine.Policy)
	objects   map[engine.Ref]*unstructured.Unstructured // policies, as far as their events have been handled
}

type kindWatch struct {
	engine.Kind
	informer cache.SharedIndexInformer
}

// compiled remembers its inputs, so that an untouched policy costs a rebuild nothing.
type compiled struct {
	policy     *engine.Policy
	object     *unstructured.Unstructured
	exceptions []*unstructured.Unstructured
}

// Contents says how much of each policy a catalog keeps.
type Contents int

// The status takes about as much memory as a small policy's spec.
const (
	WithStatus Contents = iota
	WithoutStatus
	// WithoutAdmission is WithStatus for a service that runs no rule of admission or of scans. Those rules still say
	// what they select, but each evaluates to an error.
	WithoutAdmission
)

// New returns a catalog that fills during Run. namespace is Pawl's own.
func New(clients *kube.Clients, store *config.Store, namespace string, languages engine.Languages, contents Contents) *Catalog {
	c := &Catalog{languages: languages, config: store, namespace: namespace, contents: contents, compiled: map[engine.Ref]compiled{}, objects: map[engine.Ref]*unstructured.Unstructured{}}
	for _, kind := range languages.Kinds() {
		watch := kube.Watch{Resource: kind.GVR(), Labels: kind.Labels, Optional: true, NoStatus: contents == WithoutStatus}
		if !kind.Exception {
			watch.Trim, watch.PageSize = pack, pageSize
		}
		c.watches = append(c.watches, kindWatch{kind, clients.Informer(watch)})
	}
	return c
}

// Set returns the current policies. It is nil until Loaded. A policy that did not change keeps its pointer.
func (c *Catalog) Set() *engine.Set { return c.set.Load() }

// Loaded reports whether every stored policy has been compiled once.
func (c *Catalog) Loaded() bool { return c.Set() != nil }

// OnChange calls listener after each new Set, which a write to a policy's status does not cause. It must not block.
func (c *Catalog) OnChange(listener func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listeners = append(c.listeners, listener)
}

// OnWrite calls listener after every write to a policy, its status included, and for each that is already known.
func (c *Catalog) OnWrite(listener func(engine.Ref)) {
	for _, watch := range c.watches {
		if !watch.Exception {
			kube.OnChange(watch.informer, func(object metav1.Object) { listener(watch.ref(object)) })
		}
	}
}

// Stored returns the cached object of a policy, or nil. It may be newer than the Set. Do not modify it. Each call
// decodes the policy anew.
func (c *Catalog) Stored(ref engine.Ref) *unstructured.Unstructured {
	if object := c.cached(ref); object != nil {
		return &unstructured.Unstructured{Object: unpack(object, "spec", "status")}
	}
	return nil
}

// StoredStatus is the status of [Catalog.Stored], without the cost of the spec.
func (c *Catalog) StoredStatus(ref engine.Ref) (status engine.Object) {
	if object := c.cached(ref); object != nil {
		status, _ = unpack(object, "status")["status"].(engine.Object)
	}
	return status
}

// Sizes gives the weight in bytes of each stored policy, for the quota. It may be newer than the Set.
func (c *Catalog) Sizes() map[engine.Ref]int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	sizes := make(map[engine.Ref]int64, len(c.objects))
	for ref, object := range c.objects {
		spec, _ := object.Object["spec"].(packed)
		sizes[ref] = spec.policySize
	}
	return sizes
}

func (c *Catalog) cached(ref engine.Ref) *unstructured.Unstructured {
	for _, watch := range c.watches {
		if !watch.Exception && watch.APIResource.Kind == ref.Kind {
			if item, found, _ := watch.informer.GetStore().GetByKey(ref.Key()); found {
				return item.(*unstructured.Unstructured)
			}
		}
	}
	return nil
}

// Run follows the policies until ctx ends. The config must be loaded.
func (c *Catalog) Run(ctx context.Context) error {
	var synced []cache.InformerSynced
	var loop *controller.Controller[struct{}]
	loop = controller.New(controller.Options{Name: "catalog"}, func(ctx context.Context, key struct{}) error {
		exceptions, nextExpiry := c.exceptionsByPolicy(ctx, time.Now())
		if !nextExpiry.IsZero() {
			loop.AddAfter(key, time.Until(nextExpiry))
		}
		return c.rebuild(ctx, exceptions)
	})
	changed := func() { loop.Add(struct{}{}) }
	for _, watch := range c.watches {
		registration, err := watch.informer.AddEventHandler(c.handler(watch, changed))
		if err != nil {
			return fmt.Errorf("watch %s: %w", watch.Resource, err)
		}
		synced = append(synced, registration.HasSynced)
		go watch.informer.RunWithContext(ctx)
	}
	controller.WaitForSync(ctx, synced...) // if ctx has ended, the loop returns at once
	c.config.OnChange(changed)
	changed()
	return loop.Run(ctx)
}

func (w kindWatch) ref(object metav1.Object) engine.Ref {
	return engine.Ref{Kind: w.APIResource.Kind, Namespace: object.GetNamespace(), Name: object.GetName()}
}

func (c *Catalog) rebuild(ctx context.Context, exceptions map[engine.Ref][]*unstructured.Unstructured) error {
	c.mu.Lock()
	objects := maps.Clone(c.objects)
	c.mu.Unlock()
	before := len(c.compiled)
	maps.DeleteFunc(c.compiled, func(ref engine.Ref, _ compiled) bool { return objects[ref] == nil })
	c.unpublished = c.unpublished || !c.Loaded() || len(c.compiled) != before
	for ref, object := range objects {
		entry, err := c.compile(ctx, c.compiled[ref], object, exceptions[ref])
		if err != nil {
			return err
		}
		c.unpublished = c.unpublished || entry.policy != c.compiled[ref].policy
		c.compiled[ref] = entry
	}
	if c.unpublished {
		c.publish()
		c.unpublished = false
	}
	controller.Sleep(ctx, min(time.Duration(len(objects))*restPerPolicy, maxRest))
	return nil
}

func (c *Catalog) compile(ctx context.Context, last compiled, object *unstructured.Unstructured, exceptions []*unstructured.Unstructured) (compiled, error) {
	if last.object == object && slices.Equal(last.exceptions, exceptions) {
		return last, nil
	}
	var contents []engine.Object
	for _, exception := range exceptions {
		contents = append(contents, exception.Object)
	}
	if last.policy != nil && last.policy.Generation == object.GetGeneration() && maps.Equal(last.policy.Labels, object.GetLabels()) &&
		last.policy.Revision == engine.Revision(object.Object, contents) {
		return compiled{last.policy, object, exceptions}, nil
	}
	policy, err := c.languages.Compile(unpack(object, "spec"), contents)
	if err == nil && policy.Err != nil {
		zerolog.Ctx(ctx).Error().Err(policy.Err).Stringer("policy", policy.Ref).Msg("policy does not compile")
	}
	if err == nil && c.contents == WithoutAdmission {
		dropAdmission(policy)
	}
	return compiled{policy, object, exceptions}, err
}

func (c *Catalog) publish() {
	policies := make([]*engine.Policy, 0, len(c.compiled))
	broken := 0
	for _, entry := range c.compiled {
		policies = append(policies, entry.policy)
		if entry.policy.Err != nil {
			broken++
		}
	}
	c.set.Store(engine.NewSet(policies))
	policyCount.WithLabelValues("compiled").Set(float64(len(policies) - broken))
	policyCount.WithLabelValues("broken").Set(float64(broken))
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, listener := range c.listeners {
		listener()
	}
}
