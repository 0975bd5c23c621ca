package ttl

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"pawl/internal/cleanup"
	"pawl/internal/cleanup/selection"
	"pawl/internal/watches"
	"pawl/pkg/engine"
	"pawl/pkg/kube"
)

// The rest between two tries to delete one version of an object doubles from the first to the last.
const firstRetry, lastRetry = 2 * time.Second, time.Minute

var labelled = promauto.NewGauge(prometheus.GaugeOpts{Name: "pawl_cleanup_ttl_objects", Help: "On the leader: objects with a TTL label that it watches."})

// entry is what is cached of one version of a labelled object.
type entry struct {
	metav1.PartialObjectMetadata
	// expires is zero for an object that is not to be deleted.
	expires time.Time
	// fault is why the label or annotation cannot be read.
	fault error

	// These belong to the namespace's worker.
	retryAt time.Time
	delay   time.Duration
	failure string
}

// next is when to try to delete the object, or zero for never.
func (e *entry) next() time.Time {
	if e.retryAt.After(e.expires) {
		return e.retryAt
	}
	return e.expires
}

// tried puts off the next try. After a delete that worked, the watch removes the entry before then.
func (e *entry) tried(now time.Time) {
	e.delay = min(max(2*e.delay, firstRetry), lastRetry)
	e.retryAt = now.Add(e.delay)
}

func dueAt(entries []*entry, now time.Time) (due []*entry) {
	for _, e := range entries {
		if at := e.next(); !at.IsZero() && !at.After(now) {
			due = append(due, e)
		}
	}
	return due
}

func nextTry(entries []*entry) (next time.Time) {
	for _, e := range entries {
		if at := e.next(); !at.IsZero() && (next.IsZero() || at.Before(next)) {
			next = at
		}
	}
	return next
}

// firstFailure picks the same failure whatever the order of the entries, since each change to a problem is a write.
func firstFailure(entries []*entry) (failure string) {
	for _, e := range entries {
		if e.failure != "" && (failure == "" || e.failure < failure) {
			failure = e.failure
		}
	}
	return failure
}

// watch follows the labelled objects of one place.
type watch struct {
	*watches.Informer
	place selection.Place
	ended func()
}

func (t *term) newWatch(place selection.Place) (*watch, bool) {
	var count float64 // the informer calls its handlers one at a time, and none after it has ended
	seen := func(item any) {
		e := item.(*entry)
		if e.fault != nil {
			t.warn(place.Resource, e, "InvalidTTL", "it will not be deleted: "+e.fault.Error())
		}
		if !e.expires.IsZero() {
			t.wake(e.Namespace, e.expires)
		}
	}
	add := func(n float64) {
		count += n
		labelled.Add(n)
	}
	// An object that is edited or deleted may take its namespace's problem with it.
	review := func(item any) {
		if name, err := cache.DeletionHandlingObjectToName(item); err == nil {
			t.loop.AddAfter(name.Namespace, time.Second)
		}
	}
	w := &watch{place: place}
	w.ended = func() {
		add(-count)
		for _, item := range w.Cache().List() {
			review(item)
		}
	}
	w.Informer = watches.NewInformer(t.Clients, watches.Options{
		Watch: kube.Watch{
			Resource: place.Resource.GVR(), Namespace: place.Namespace, Labels: cleanup.TTLLabel, MetadataOnly: true,
			Indexers: cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc},
		},
		Transform: func(item any) (any, error) { return t.trim(place.Resource, item), nil },
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(item any) { add(1); seen(item) },
			UpdateFunc: func(_, item any) { seen(item); review(item) },
			DeleteFunc: func(item any) { add(-1); review(item) },
		},
	})
	return w, true
}

// Run implements [watches.Watch].
func (w *watch) Run(ctx context.Context) {
	defer w.ended()
	w.Informer.Run(ctx)
}

// identity returns what names one version of an object.
func identity(object *metav1.PartialObjectMetadata) *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{
		ObjectMeta: metav1.ObjectMeta{Namespace: object.Namespace, Name: object.Name, UID: object.UID, ResourceVersion: object.ResourceVersion},
	}
}

// trim makes an entry of an object's metadata. An informer may also give it what it has already trimmed.
func (e *Expirer) trim(resource engine.APIResource, item any) any {
	object, ok := item.(*metav1.PartialObjectMetadata)
	if !ok {
		return item
	}
	trimmed := &entry{PartialObjectMetadata: *identity(object)}
	ttl, found, err := cleanup.TTLOf(object)
	if trimmed.fault = err; found && err == nil && !cleanup.Spares(e.Namespace, resource, object) {
		trimmed.expires = ttl.Expires
	}
	return trimmed
}

func (w *watch) entries(namespace string) []*entry {
	items, _ := w.Cache().ByIndex(cache.NamespaceIndex, namespace) // it fails only for an unknown index
	entries := make([]*entry, len(items))
	for i, item := range items {
		entries[i] = item.(*entry)
	}
	return entries
}

// entry returns the entry of that name, or nil.
func (w *watch) entry(object metav1.Object) *entry {
	item, _, _ := w.Cache().GetByKey(cache.MetaObjectToName(object).String())
	e, _ := item.(*entry)
	return e
}

func (e *Expirer) warn(resource engine.APIResource, object metav1.Object, reason, message string) {
	e.Emit(kube.Event{Warning: true, Reason: reason, Message: message, Regarding: corev1.ObjectReference{
		APIVersion: resource.GVK().GroupVersion().String(), Kind: resource.Kind, Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID(),
	}})
}
