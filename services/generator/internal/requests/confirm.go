package requests

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"pawl/internal/generate"
	"pawl/internal/generate/record"
	"pawl/internal/generate/writes"
	"pawl/pkg/engine"
	"pawl/pkg/generaterequest"
	"pawl/pkg/kube"
	"pawl/services/generator/internal/work"
)

// verdict is what one look at the trigger says about an admitted write.
type verdict int

const (
	landed verdict = iota
	undecided
	neverStored
)

// confirm looks once for the write behind a request. Allowed does not mean stored: another webhook, a quota or a lost
// race may have stopped it, and the message may well be here before the write is.
func (r *Runner) confirm(ctx context.Context, spec generaterequest.Spec) (*generate.Reading, verdict, error) {
	given, uid := spec.Context, spec.Resource.UID
	if given.AdmittedAt == nil || uid == "" {
		return nil, landed, nil
	}
	expired := time.Since(given.AdmittedAt.Time) > r.ConfirmTimeout
	stored := func(object *unstructured.Unstructured) bool {
		same := object != nil && object.GetUID() == uid
		switch {
		case given.Operation == engine.Delete:
			return !same || object.GetDeletionTimestamp() != nil
		case given.OldResourceVersion != "":
			// An object that is gone owes nothing more, which the worker finds out by itself.
			return !same || object.GetResourceVersion() != given.OldResourceVersion
		}
		return same
	}
	var usable func(*unstructured.Unstructured) bool
	if given.Operation == engine.Create {
		usable = stored // a cache can prove that an object was created, but not that it has changed
	}
	reading, err := r.Worker.Read(ctx, spec.Resource, usable)
	switch {
	case err != nil:
		return nil, undecided, err
	case stored(reading.Object):
		return reading, landed, nil
	case isUnconfirmedDelete(spec) && record.Newer(reading.Object.GetResourceVersion(), given.OldResourceVersion):
		return nil, neverStored, nil // the API server has a DELETE admitted again if the object changes under it
	case !expired:
		return nil, undecided, nil
	case spec.Repeats > 0:
		return reading, landed, nil // the requests that were merged into this one may have been stored
	}
	return nil, neverStored, nil
}

// confirmOwn looks closer at an UPDATE that has been replaced by some write, if the work is owed only to that very one.
func (r *Runner) confirmOwn(ctx context.Context, spec generaterequest.Spec, reading *generate.Reading) (verdict, error) {
	given := spec.Context
	if given.Digest == "" || reading == nil || reading.Object == nil || reading.Object.GetUID() != spec.Resource.UID {
		return landed, nil
	}
	update := writes.Update{Resource: reading.Resource, Replaces: given.OldResourceVersion, Digest: given.Digest}
	update.Resource.Subresource = given.Subresource
	client := r.Worker.Clients.Dynamic.Resource(reading.Resource.GVR()).Namespace(spec.Resource.Namespace)
	switch stored, err := update.Stored(ctx, reading.Object, writes.HistoryOf(client, spec.Resource.Name)); {
	case err != nil:
		return undecided, err
	case !stored:
		return neverStored, nil
	}
	return landed, nil
}

// lookAgain is how long to wait before the next look: the longer a write has taken, the less likely it is to land.
func lookAgain(spec generaterequest.Spec) time.Duration {
	return min(max(time.Since(spec.Context.AdmittedAt.Time)/2, 100*time.Millisecond), 5*time.Second)
}

// unreadable returns the failure of a request whose trigger cannot be read, as it is or as it was, or false if err may pass.
func unreadable(spec generaterequest.Spec, err error) (work.Outcome, bool) {
	mayHeal := apierrors.IsForbidden(err) || errors.As(err, new(*kube.UnknownKindError))
	if !mayHeal && !errors.Is(err, writes.ErrUnknown) {
		return work.Outcome{}, false
	}
	return work.Outcome{Failed: spec, Status: generaterequest.Status{State: generaterequest.Failed, Message: err.Error(), Retrying: mayHeal}}, true
}
