package vet

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"pawl/internal/checks"
	"pawl/internal/cleanup"
	"pawl/internal/ttlkeys"
	"pawl/pkg/engine"
	"pawl/services/intake/internal/review"
	"pawl/services/intake/internal/server"
)

// clockSlack is how far two evaluations of a policy that computes a TTL from the time may differ.
const clockSlack = time.Minute

// TTL is the [server.Handler] for objects that gain or change a TTL label. It warns of a label that will have no effect,
// and refuses one that would give the requester a deletion that they could not make. A new object is its creator's to label.
func (g *DeletionGuard) TTL(ctx context.Context, call server.Call) (answer review.Answer, _ error) {
	object, resource := &unstructured.Unstructured{Object: call.Object}, call.Resource
	resource.Subresource = ""
	if gap := checks.TTLGap(ctx, g.CleanupMay, g.Namespace, resource, object); gap != "" {
		answer.Warnings = []string{"the TTL will not delete this object: " + gap}
	}
	if call.OldObject == nil || !hastens(call.OldObject, call.Object, 0) || call.UserInfo.Username == g.GeneratorUser {
		return answer, nil
	}
	// As in a real delete, a Namespace is in itself.
	right := checks.Right{Verb: "delete", Group: resource.Group, Resource: resource.Resource, Namespace: call.Namespace, Name: call.Name}
	may, err := g.rightsOfUser(call.UserInfo)(ctx, right)
	if err != nil {
		return answer, fmt.Errorf("check whether the requester may delete the object: %w", err)
	}
	if !may.Allowed && !g.setByPolicy(ctx, call.Request) {
		answer.Denial = fmt.Sprintf("%s may not delete this object, and so may not add or shorten its label %s, nor change its annotation %s",
			call.UserInfo.Username, cleanup.TTLLabel, cleanup.PropagationAnnotation)
	}
	return answer, nil
}

// hastens reports whether an edit has an object deleted that would not have been, or by more than slack sooner, or with
// another fate for its dependents.
func hastens(before, after engine.Object, slack time.Duration) bool {
	now, found, err := cleanup.TTLOf(&unstructured.Unstructured{Object: after})
	if !found || err != nil {
		return false
	}
	was, found, err := cleanup.TTLOf(&unstructured.Unstructured{Object: before})
	return !found || err != nil || now.Expires.Add(slack).Before(was.Expires) || now.Propagation != was.Propagation
}

// setByPolicy reports whether the mutate rules would have given the object this TTL had the requester left it alone.
// A namespaced policy counts only if it names the label, since only then were its author's rights checked.
func (g *DeletionGuard) setByPolicy(ctx context.Context, req *engine.Request) bool {
	replay := req.WithObject(withTTLOf(req.Object, req.OldObject))
	replay.DryRun = true
	for _, policy := range g.Catalog.Set().Candidates(replay) {
		trusted := policy.Namespace == ""
		if !trusted {
			stored := g.Stored(policy.Ref)
			trusted = stored != nil && ttlkeys.NamedIn(stored.Object)
		}
		if policy.Admission && trusted {
			_, replay = policy.Evaluate(ctx, g.Env(), replay, engine.Mutate)
		}
	}
	return hastens(req.OldObject, replay.Object, 0) && !hastens(replay.Object, req.Object, clockSlack)
}

// withTTLOf returns a copy of an object that has the TTL label and annotation of another.
func withTTLOf(object, other engine.Object) engine.Object {
	copied := (&unstructured.Unstructured{Object: object}).DeepCopy().Object
	for field, key := range map[string]string{"labels": cleanup.TTLLabel, "annotations": cleanup.PropagationAnnotation} {
		unstructured.RemoveNestedField(copied, "metadata", field, key)
		if value, found, _ := unstructured.NestedString(other, "metadata", field, key); found {
			_ = unstructured.SetNestedField(copied, value, "metadata", field, key) // metadata holds only objects there
		}
	}
	return copied
}
