// Package ttl deletes objects whose TTL label has expired.
//
// It watches the metadata of labelled objects in each place where the service may list, watch and delete (rights.go).
// The cache only says when to look: an object that is due is read from the API server and judged again. Work is
// queued by namespace, so that one whose deletes are many or slow takes one seat at most.
package ttl

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pawl/internal/cleanup"
	"pawl/internal/cleanup/selection"
	"pawl/internal/deletion"
	"pawl/internal/paging"
	"pawl/internal/problems"
	"pawl/internal/watches"
	"pawl/pkg/controller"
	"pawl/pkg/engine"
	"pawl/pkg/kube"
	"pawl/services/cleanup/internal/lanes"
	"pawl/services/cleanup/internal/remove"
)

const (
	// pageSize bounds memory too, since an object's metadata may hold 256 KiB.
	pageSize = 100
	// longestWait bounds a timer, so that a change of the system's time is noticed. Waking costs no request.
	longestWait = time.Minute
	// readCost is about how many objects in a list cost the API server as much as one that is read alone.
	readCost = 20

	condition = "Expired"
)

// Reporter is the part of [problems.Reporter] that the expirer uses.
type Reporter interface {
	Raise(problems.Problem)
	Clear(subject problems.Subject, condition, key string)
	Replace(condition string, problems ...problems.Problem)
}

// Expirer follows TTL labels. Fill in its exported fields before use.
type Expirer struct {
	*remove.Remover
	Served   func(engine.Selector) []kube.Served
	Now      func() time.Time
	Emit     func(kube.Event)
	Problems Reporter

	current atomic.Pointer[term]
}

// term is the state of one term as leader.
type term struct {
	*Expirer
	rights  *rights
	watches *watches.Manager[selection.Place, *watch]
	// loop has a key for each namespace, and "" for cluster-wide objects.
	loop *controller.Controller[string]
}

// KindsChanged makes the leader look again at what it may delete. It never blocks.
func (e *Expirer) KindsChanged() {
	if t := e.current.Load(); t != nil {
		t.rights.changed()
	}
}

// Run works until ctx ends. Discovery must be loaded.
func (e *Expirer) Run(ctx context.Context) error {
	t := &term{Expirer: e}
	t.loop = lanes.New(ctx, controller.Options{Name: "cleanup-ttl", MinDelay: time.Second, MaxDelay: 10 * time.Second}, t.reconcile)
	t.watches = watches.NewManager(t.newWatch)
	t.rights = newRights(e.Clients, e.Served, func(places []selection.Place) { t.watches.Replace("ttl", places...) })
	e.current.Store(t)
	defer e.current.Store(nil)
	e.Problems.Replace(condition) // those that still hold are raised again
	parts, ctx := errgroup.WithContext(ctx)
	for _, run := range []func(context.Context) error{t.rights.run, t.watches.Run, t.loop.Run} {
		parts.Go(func() error { return run(ctx) })
	}
	return parts.Wait()
}

func subject(namespace string) problems.Subject {
	if namespace == "" {
		return problems.Part("TTLs of cluster-wide objects")
	}
	return problems.Part(fmt.Sprintf("TTLs in namespace %q", namespace))
}

func (t *term) reconcile(ctx context.Context, namespace string) (listErr error) {
	var all []*entry
	for _, w := range t.watches.All() {
		entries := w.entries(namespace)
		if due := dueAt(entries, t.Now()); len(due) > 0 {
			listErr = cmp.Or(listErr, t.expireAll(ctx, w, namespace, due, len(entries)))
		}
		all = append(all, entries...)
	}
	cause := firstFailure(all)
	if listErr != nil {
		cause = cmp.Or(cause, "objects have expired and cannot be read: "+listErr.Error())
	} else if next := nextTry(all); !next.IsZero() {
		t.wake(namespace, next)
	}
	if cause != "" {
		t.Problems.Raise(problems.Problem{Subject: subject(namespace), Condition: condition, Reason: "DeleteFailed", Cause: cause})
	} else {
		t.Problems.Clear(subject(namespace), condition, "")
	}
	return listErr
}

func (t *term) wake(namespace string, at time.Time) {
	t.loop.AddAfter(namespace, min(at.Sub(t.Now()), longestWait))
}

// expireAll reads a namespace's objects that are due, one by one or in one list, whichever costs less.
func (t *term) expireAll(ctx context.Context, w *watch, namespace string, due []*entry, cached int) error {
	if len(due) > 1 && len(due)*readCost > cached {
		if err := t.expire(ctx, w, namespace, metav1.ListOptions{LabelSelector: cleanup.TTLLabel, Limit: pageSize}); err != nil {
			return err
		}
		for _, e := range due {
			e.tried(t.Now())
		}
		return nil
	}
	for _, e := range due {
		if err := t.expire(ctx, w, namespace, remove.Only(e)); err != nil {
			return err
		}
		e.tried(t.Now())
	}
	return nil
}

// expire deletes the objects of a list whose time is up. Only a failed list is an error: a failed delete is noted in the
// object's entry, and waits for that entry's next try.
func (t *term) expire(ctx context.Context, w *watch, namespace string, options metav1.ListOptions) error {
	resource := w.place.Resource
	return paging.Pages(ctx, options, func(options metav1.ListOptions) (string, error) {
		listCtx, cancel := context.WithTimeout(ctx, remove.Timeout)
		page, err := t.Clients.Metadata.Resource(resource.GVR()).Namespace(namespace).List(listCtx, options)
		if cancel(); err != nil {
			return "", fmt.Errorf("list %s: %w", resource.GVR().GroupResource(), err)
		}
		var deletes []remove.Delete
		for i := range page.Items {
			object := &page.Items[i]
			if ttl, found, err := cleanup.TTLOf(object); found && err == nil && !ttl.Expires.After(t.Now()) && !cleanup.Spares(t.Namespace, resource, object) {
				evidence := deletion.Evidence{Grounds: deletion.Expired, Live: true, LabelExpired: true, Lookups: &deletion.Lookups{}}
				deletes = append(deletes, remove.Delete{Object: identity(object), Evidence: evidence, Propagation: ttl.Propagation})
			}
		}
		page.Items = nil // the deletes may wait with no seat, which is what bounds the pages in memory
		t.All(ctx, resource, deletes, nil)
		for _, d := range deletes {
			if e := w.entry(d.Object); e != nil && d.Outcome == remove.Failed {
				e.failure = fmt.Sprintf("%s has expired and cannot be deleted: %v", remove.Name(resource, d.Object), d.Err)
				t.warn(resource, d.Object, "DeleteFailed", e.failure)
			}
		}
		return page.Continue, nil
	})
}
