package generate

import (
	"cmp"
	"fmt"
	"slices"

	"pawl/internal/deletion"
	"pawl/internal/generate/record"
	"pawl/pkg/engine"
	"pawl/proto/pawlv1"
)

// Verb is what an action does.
type Verb string

// The verbs. Restamp, Release and HandOver write only the action's Record. Compare asks the API server in a dry run
// whether the target would change: if so it is an Update, and if not the action's IfSame.
const (
	Keep     Verb = "keep"
	Create   Verb = "create"
	Update   Verb = "update"
	Compare  Verb = "compare"
	Restamp  Verb = "restamp"
	Release  Verb = "release"
	HandOver Verb = "hand over"
	Delete   Verb = "delete"
	Fail     Verb = "fail"
	reread   Verb = "reread"
)

// Action is one step for one target. Each write is conditional on Target being as it was read.
type Action struct {
	Verb   Verb
	Reason string
	// Notice, if set, is the reason of an Event that tells the target's users.
	Notice string
	Want   Want
	Target Stored

	Record   record.Record     // for Restamp, Release and HandOver
	IfSame   *Action           // for Compare
	Evidence deletion.Evidence // for Delete
	Err      error             // for Fail
}

// Lack is what a snapshot needs before it allows a decision.
type Lack uint8

// The caller answers LiveReads with a new snapshot in Live mode, and Confirmation by setting PolicyConfirmed and Installed.
const (
	LiveReads Lack = iota + 1
	Confirmation
)

// Plan is the outcome of a decision. If the snapshot lacks something, the plan holds nothing else.
type Plan struct {
	Lacks Lack
	// Wanted has an action for each target that the rule asks for, and Unwanted for the other owned ones. Those are
	// applied only once all of Wanted have succeeded, so that a replacement is there before its predecessor goes.
	Wanted, Unwanted []Action
	// Err is the failure to report even if every action succeeds.
	Err error
}

// Decide says what to do. It reads nothing but the snapshot, and does not change it.
func (s *Snapshot) Decide() Plan {
	plan := s.plan()
	needsLive, needsPolicy := s.NeedsLive(), false
	for _, action := range slices.Concat(plan.Wanted, plan.Unwanted) {
		// A later version of the policy could not undo these.
		final := action.Verb == Delete || action.Verb == Release || action.Verb == HandOver
		needsLive = needsLive || action.Verb == reread || (final && s.Mode != Live)
		needsPolicy = needsPolicy || final || (action.Verb == Create && !s.Admitted)
	}
	switch {
	case needsLive:
		return Plan{Lacks: LiveReads}
	case needsPolicy && !s.PolicyConfirmed:
		return Plan{Lacks: Confirmation}
	}
	return plan
}

func (s *Snapshot) plan() (plan Plan) {
	wants, unwanted := s.Wants, s.unwanted()
	// A trigger that is older than the rule is owed nothing, unless a policy of this name has generated for it before.
	if s.Cause == pawlv1.SyncReason_SYNC_REASON_ADOPT && len(s.Owned) == 0 && !slices.ContainsFunc(wants, func(want Want) bool {
		return want.Existing != nil && want.Existing.Object != nil && want.Record.Labelled(want.Existing.Object)
	}) {
		return Plan{}
	}
	if s.Err != nil {
		return Plan{Err: s.Err}
	}
	plan.Err = Failure(s.Result)
	if len(wants) > 0 && s.Rule.Lifecycle.Synchronize {
		var missing error
		wants, unwanted, missing = s.keepDrawnNames(unwanted)
		plan.Err = cmp.Or(plan.Err, missing)
	}
	for _, want := range wants {
		plan.Wanted = append(plan.Wanted, s.DecideWanted(want))
	}
	for _, target := range unwanted {
		action := s.decideUnwanted(*target)
		if action.Target = *target; action.Verb != Fail {
			plan.Unwanted = append(plan.Unwanted, action)
		} else if plan.Err == nil {
			plan.Err = action.Err
		}
	}
	return plan
}

// synchronized returns the owned targets, unless the rule no longer keeps them in line.
func (s *Snapshot) synchronized() []Stored {
	if s.Rule != nil && !s.Rule.Lifecycle.Synchronize {
		return nil
	}
	return s.Owned
}

func (s *Snapshot) owns(want Want) bool {
	return slices.ContainsFunc(s.synchronized(), func(target Stored) bool {
		return target.Record.Self == want.Record.Self && target.name() == want.name()
	})
}

// unwanted returns the owned targets that the rule does not ask for, or does not ask to have synchronized.
func (s *Snapshot) unwanted() (targets []*Stored) {
	wanted := map[Name]bool{}
	for _, want := range s.Wants {
		wanted[want.name()] = want.Record.Synchronize
	}
	for i, target := range s.Owned {
		if !wanted[target.name()] && target.Object.GetDeletionTimestamp() == nil {
			targets = append(targets, &s.Owned[i])
		}
	}
	return targets
}

// edited reports whether the policy has been edited or replaced since a record was written.
func (s *Snapshot) edited(held *record.Record) bool {
	return s.Policy != nil && (held.PolicyUID != s.Policy.UID || held.Basis.Generation < s.Policy.Generation)
}

func keep(reason string) Action { return Action{Verb: Keep, Reason: reason} }

// decideUnwanted is the only place that leads to a delete. The first case that fits counts.
func (s *Snapshot) decideUnwanted(target Stored) Action {
	held, passed := target.Record, s.Result.Status == engine.Pass
	switch {
	case s.Rule == nil:
		return s.decideRuleGone(target)
	case !s.Rule.Lifecycle.Synchronize:
		return s.release(target, "the rule no longer synchronizes")
	case s.Request == nil && (s.TriggerPresent() || OnCopy(s.Context) || held.Request.Detached()):
		return keep("the request that it was made for cannot be repeated")
	case s.Request == nil:
		return s.delete(target, "its trigger is gone")
	case s.Context.ReadsRequest && s.Replayed == nil && !passed && s.Lookups.Failure() == "":
		return keep("a request that the rule passes over does not undo an earlier one")
	case Failure(s.Result) != nil && held.Source.Name != "" && (target.sourceGone || s.Mode != Live):
		return s.delete(target, "its source is gone") // Live mode finds out whether it is
	case Failure(s.Result) != nil:
		return keep("an error says nothing about what is wanted")
	case s.Lookups.Failure() != "":
		return s.delete(target, "") // which refuses: the result is no ground for a release either
	case target.heir != nil:
		return s.handOver(target)
	case passed && s.Rule.Lifecycle.Naming != "" && held.Naming != s.Rule.Lifecycle.Naming:
		return s.release(target, "the rule was edited to name other targets")
	case passed:
		return s.delete(target, "the rule no longer asks for it")
	case s.edited(held) && (held.Orphan || s.Rule.Lifecycle.Orphan):
		return s.release(target, "the edited rule no longer matches its trigger, and orphans its targets")
	}
	return s.delete(target, "the rule no longer applies to its trigger")
}

// decideRuleGone acts only on the leader's word, since only the leader knows what the rule's last version said.
func (s *Snapshot) decideRuleGone(target Stored) Action {
	released := s.Cause == pawlv1.SyncReason_SYNC_REASON_RELEASE
	switch {
	case !released && s.Cause != pawlv1.SyncReason_SYNC_REASON_REMOVE:
		return keep("the leader has yet to see that the rule is gone")
	case target.heir != nil:
		return s.handOver(target)
	case target.Record.Orphan:
		return keep("it outlives its rule")
	case released:
		return s.release(target, "the rule is gone, and kept its targets")
	case s.PolicyConfirmed && (s.Installed.IsZero() || target.Record.PolicyCreated < s.Installed.Unix()):
		// Removing the CRD deletes every policy. That must not take every target in the cluster along, neither at once nor
		// after a new installation, when the policies have not been restored yet.
		return keep("the policy went with its CRD")
	}
	return s.delete(target, "its rule is gone")
}

func (s *Snapshot) delete(target Stored, reason string) Action {
	// A record of version 0.1.0 names no resource, so of two objects with one such record, either may have the copy.
	twin := target.Record.Basis.Output.Resource == "" && slices.ContainsFunc(s.Owned, func(other Stored) bool {
		return other.Record.Seal == target.Record.Seal && other.Record.Self == target.Record.Self && other.Object.GetUID() != target.Object.GetUID()
	})
	sealed := s.Key.Trusts(target.Record) && !target.hasCopiedRecord() && !twin
	evidence := deletion.Evidence{Grounds: deletion.Generated, Live: s.Mode == Live, Lookups: s.Lookups, Sealed: sealed, PolicyConfirmed: s.PolicyConfirmed}
	switch {
	case !evidence.Sealed:
		return Action{Verb: Keep, Reason: "its record has no valid seal, or is another object's", Notice: "TargetLeftBehind"}
	case s.Lookups.Failure() != "":
		return Action{Verb: Fail, Err: fmt.Errorf("%s is kept, because %s", Identify(target.Object), s.Lookups.Failure())}
	}
	return Action{Verb: Delete, Reason: reason, Evidence: evidence}
}

// release records on a target that it is no longer synchronized. A broken seal stays broken.
func (s *Snapshot) release(target Stored, reason string) Action {
	next := *target.Record
	if next.Synchronize = false; s.Key.Trusts(target.Record) {
		next = s.Key.Seal(next)
	}
	return Action{Verb: Release, Reason: reason, Record: next}
}

// handOver changes only the owner. With no revision in the record, the leader has the new owner look at the target at
// once. With the present generation, it is not handed over a second time for the same edit.
func (s *Snapshot) handOver(target Stored) Action {
	next := *target.Record
	if !SameTrigger(next.Trigger, target.heir.Trigger) {
		next.Request, next.Basis.TriggerVersion = nil, ""
	}
	next.Owner, next.Basis.Generation, next.Basis.Revision = *target.heir, s.Policy.Generation, ""
	return Action{Verb: HandOver, Reason: fmt.Sprintf("rule %q wants it for %s", next.Rule, next.Trigger), Record: s.Key.Seal(next)}
}
