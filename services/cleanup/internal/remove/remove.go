// Package remove makes the cleanup service's deletes, through package deletion.
package remove

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"pawl/internal/cleanup"
	"pawl/internal/deletion"
	"pawl/pkg/engine"
	"pawl/pkg/kube"
	"pawl/services/cleanup/internal/lanes"
)

const (
	// workers is how many deletes of one batch are under way at once.
	workers = 8
	// Timeout bounds one request to the API server. It is longer than any one webhook may take.
	Timeout = 40 * time.Second
)

// Outcome is what became of a delete.
type Outcome string

// The outcomes.
const (
	Deleted Outcome = "deleted"
	// Gone means that someone else was first.
	Gone Outcome = "gone"
	// Changed means that the object was edited or replaced after it was read, and so was left.
	Changed Outcome = "changed"
	Failed  Outcome = "failed"
)

var sources = map[deletion.Grounds]string{deletion.Selected: "policy", deletion.Expired: "ttl"}

var deletions = promauto.NewCounterVec(prometheus.CounterOpts{
	Name: "pawl_cleanup_deletions_total", Help: "Deletes by source, policy or ttl, and by outcome: deleted, gone, changed or failed.",
}, []string{"source", "outcome"})

func init() {
	for _, source := range sources { // an alert cannot see a series begin at 1
		deletions.WithLabelValues(source, string(Failed))
	}
}

// Remover deletes objects.
type Remover struct {
	Clients *kube.Clients
	// Namespace is Pawl's own.
	Namespace string
}

// Delete is one delete. [Remover.All] fills in Outcome and Err.
type Delete struct {
	Object      metav1.Object
	Evidence    deletion.Evidence
	Propagation metav1.DeletionPropagation

	Outcome Outcome
	Err     error
}

// All makes the deletes, which are all of one resource, and returns when each has its outcome. patience may be nil.
func (r *Remover) All(ctx context.Context, resource engine.APIResource, deletes []Delete, patience *Patience) {
	defer lanes.Writing(ctx)()
	var group errgroup.Group
	group.SetLimit(workers)
	for i := range deletes {
		group.Go(func() error {
			d := &deletes[i]
			d.Outcome, d.Err = r.one(ctx, resource, d, patience)
			source := sources[d.Evidence.Grounds]
			deletions.WithLabelValues(source, string(d.Outcome)).Inc()
			if d.Outcome == Deleted {
				zerolog.Ctx(ctx).Info().Stringer("resource", Name(resource, d.Object)).Str("source", source).Msg("deleted")
			}
			return nil
		})
	}
	_ = group.Wait() // always nil
}

func (r *Remover) one(ctx context.Context, resource engine.APIResource, d *Delete, patience *Patience) (Outcome, error) {
	if cleanup.IsPawls(r.Namespace, resource, d.Object) {
		return Failed, fmt.Errorf("%w: it is part of Pawl", deletion.ErrRefused)
	}
	end, err := patience.begin(d.Object.GetNamespace())
	if err != nil {
		return Failed, err
	}
	defer end()
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	client := r.Clients.Dynamic.Resource(resource.GVR()).Namespace(d.Object.GetNamespace())
	switch deleted, err := deletion.Delete(ctx, client, d.Object, d.Evidence, d.Propagation); {
	case apierrors.IsConflict(err):
		return Changed, err
	case err != nil:
		return Failed, err
	case deleted:
		return Deleted, nil
	}
	return Gone, nil
}

// Name is like "Pod/default/web".
func Name(resource engine.APIResource, object metav1.Object) engine.Ref {
	return engine.Ref{Kind: resource.Kind, Namespace: object.GetNamespace(), Name: object.GetName()}
}

// Only narrows a list to one object. The service reads objects that way, so that it needs no right to get them.
func Only(object metav1.Object) metav1.ListOptions {
	return metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", object.GetName()).String()}
}

// IsOutage is true for an error that says nothing about the request, which may well succeed later.
func IsOutage(err error) bool {
	_, network := errors.AsType[net.Error](err)
	return network || errors.Is(err, context.Canceled) || errors.Is(err, io.ErrUnexpectedEOF) ||
		apierrors.IsTooManyRequests(err) || apierrors.IsServiceUnavailable(err) || apierrors.IsInternalError(err) ||
		apierrors.IsTimeout(err) || apierrors.IsServerTimeout(err) || apierrors.IsResourceExpired(err)
}
