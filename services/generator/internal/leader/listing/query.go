package listing

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"pawl/internal/admission"
	"pawl/internal/generate/content"
	"pawl/internal/generate/record"
	"pawl/pkg/engine"
	"pawl/proto/pawlv1"
	"pawl/services/generator/internal/leader/dispatch"
)

// maxRefusals is how often in a row a gap tries a list that is forbidden. An API server that has just started forbids
// everything until it has loaded the roles.
const maxRefusals = 4

// Query asks for the stored triggers that one rule owes work.
type Query struct {
	Policy *engine.Policy
	Rule   *engine.Rule
	// All picks every trigger that matches. Otherwise only those count that admission should have reported after Since.
	All   bool
	Since time.Time
	// Gap is true if such reports are known to have been lost.
	Gap bool

	// listed has the version at which a first pass listed each scope. The second, which has stamped set, takes only the
	// objects that had their creationTimestamp by then, but were stored after that list. The two may run at once.
	listed  *sync.Map
	stamped time.Time
	// refusals, once a round has failed, holds the scopes that are left, and how often in a row each was forbidden.
	refusals map[scope]int
	reach    admission.Reach
}

// SecondPass returns a query for the writes that are under way while this one is answered. Call it before that.
func (q *Query) SecondPass(stamped time.Time) Query {
	q.listed = &sync.Map{}
	second := *q
	second.stamped = stamped
	return second
}

func (q Query) coveredByFirstPass(s scope, object metav1.Object) bool {
	if q.stamped.IsZero() {
		return false
	}
	value, _ := q.listed.Load(s)
	listed, _ := value.(string)
	version := object.GetResourceVersion()
	return object.GetCreationTimestamp().After(q.stamped) || listed == version || record.Newer(listed, version)
}

// left returns the query's refusals after a round with these failures.
func (q Query) left(failed map[scope]error) map[scope]int {
	refusals := map[scope]int{}
	for s, err := range failed {
		count := 0
		if apierrors.IsForbidden(err) {
			count = q.refusals[s] + 1
		}
		// A gap must end some day, and the policy's Event says what was left out.
		if !q.Gap || count < maxRefusals {
			refusals[s] = count
		}
	}
	return refusals
}

// owed says what a stored object is owed if the rule matches it, or returns false if nothing.
func (q Query) owed(ctx context.Context, exempt []string, req *engine.Request) (dispatch.Hint, bool, error) {
	object := &unstructured.Unstructured{Object: req.Object}
	hint := dispatch.Hint{Reason: pawlv1.SyncReason_SYNC_REASON_OWED, Version: object.GetResourceVersion()}
	switch {
	case q.All:
		return hint, !slices.Contains(exempt, req.Namespace) && !q.skipsGenerated(object), nil
	case q.Rule.Reads.Requester || q.Rule.Reads.OldObject:
		return hint, false, nil
	}
	operation, missed := q.missedWrite(object)
	if missed {
		var err error
		if missed, err = q.reach.Includes(ctx, req); err != nil {
			return hint, false, err
		}
	}
	switch {
	case !missed:
		hint.Reason = pawlv1.SyncReason_SYNC_REASON_ADOPT
	case q.Gap:
		hint.Operation = operation
	default:
		hint.Operation, hint.Reason = operation, pawlv1.SyncReason_SYNC_REASON_UNSPECIFIED
	}
	return hint, missed || !q.Gap, nil
}

// skipsGenerated reports whether an object is a target that the rule must not take for a trigger: one of its own
// policy, or one that admission has passed over since the rule came into force. Each pass would add a generation.
func (q Query) skipsGenerated(object metav1.Object) bool {
	held := record.Of(object)
	if held == nil || !q.Rule.SkipBackgroundRequests || q.Rule.Type != engine.Generate {
		return false
	}
	return held.PolicyRef() == q.Policy.Ref || !object.GetCreationTimestamp().Time.Before(q.Since)
}

// missedWrite reports whether the object was written after the query's time, and how, or "" for both ways.
func (q Query) missedWrite(object metav1.Object) (engine.Operation, bool) {
	birth, last := object.GetCreationTimestamp().Time, LastWrite(object, q.Rule.SkipBackgroundRequests)
	created := birth.After(q.Since) && (!q.Rule.SkipBackgroundRequests || record.Of(object) == nil)
	updated := last.After(q.Since) && last.After(birth)
	switch {
	case created && updated && q.Gap:
		return "", true
	case updated:
		// What it looked like when it was created is unknown, and it may not have matched then.
		return engine.Update, true
	}
	return engine.Create, created
}

// LastWrite is when anything but an object's status was last changed, as far as its managedFields tell.
func LastWrite(object metav1.Object, skipGenerator bool) time.Time {
	last := object.GetCreationTimestamp().Time
	for _, entry := range object.GetManagedFields() {
		skipped := skipGenerator && strings.HasPrefix(entry.Manager, content.Manager)
		if entry.Subresource == "" && entry.Time != nil && entry.Time.After(last) && !skipped {
			last = entry.Time.Time
		}
	}
	return last
}
