package preview

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"pawl/cmd/pawl/internal/live"
	"pawl/cmd/pawl/internal/replay"
	"pawl/internal/admission"
	"pawl/internal/decisions"
	"pawl/internal/safeerr"
	"pawl/pkg/engine"
	"pawl/pkg/engine/patch"
	"pawl/pkg/redact"
)

// Change is how the outcome of a write would differ, or what would become of a stored object.
type Change string

// The changes to writes.
const (
	NewlyDenied  Change = "newly denied"
	NewlyAllowed Change = "newly allowed"
	Mutated      Change = "mutated differently"
	NewlyAudited Change = "newly fails audit"
	OtherWork    Change = "triggers other work"
)

// The changes that the generator and the cleanup service would make.
const (
	Deleted  Change = "would be deleted"
	Changed  Change = "would be changed"
	Created  Change = "would be created"
	Released Change = "no longer synchronized"
	Spared   Change = "no longer deleted"
)

// changes has the gravest first.
var changes = []Change{Deleted, NewlyDenied, NewlyAllowed, Mutated, Changed, Created, Released, Spared, OtherWork, NewlyAudited}

// side is admission under one set of policies.
type side struct{ mutating, validating *admission.Admitter }

// Comparison holds both sets of policies. It is safe for concurrent use.
type Comparison struct {
	// namespace is Pawl's own.
	namespace      string
	live, proposed *engine.Set
	pipeline       admission.Pipeline
	lookups        *replay.Lookups
	before, after  side
	// changed has the old and the new version of each policy that differs.
	changed []*engine.Policy
	// triggers tell which requests reach the changed policies that have background work.
	triggers map[*engine.Policy]admission.Reach
	// readRoles are the rules of any policy that need the requester's roles.
	readRoles []*engine.Rule
}

// Compare prepares to judge writes under the live policies and the proposed ones.
func Compare(installed *live.Installed, lookups *replay.Lookups, proposed []engine.Object) *Comparison {
	pipeline, before, after := installed.Pipeline, installed.Compile(installed.Objects), installed.Compile(proposed)
	sideOf := func(set *engine.Set) side {
		return side{pipeline.Admitter(engine.Mutating, set.All()), pipeline.Admitter(engine.Validating, set.All())}
	}
	c := &Comparison{
		namespace: installed.Namespace, live: before, proposed: after, pipeline: pipeline, lookups: lookups, before: sideOf(before), after: sideOf(after),
		triggers: map[*engine.Policy]admission.Reach{},
	}
	for _, policy := range after.All() {
		if old := before.Get(policy.Ref); old == nil {
			c.changed = append(c.changed, policy)
		} else if old.Revision != policy.Revision {
			c.changed = append(c.changed, old, policy)
		}
	}
	for policy := range c.rules(triggered) {
		c.triggers[policy] = pipeline.Reach(policy)
	}
	for _, policy := range slices.Concat(before.All(), after.All()) {
		c.readRoles = append(c.readRoles, slices.DeleteFunc(slices.Clone(policy.Rules), func(rule *engine.Rule) bool { return !rule.Reads.Roles })...)
	}
	return c
}

// judged reports whether a rule runs while a request waits.
func judged(policy *engine.Policy, rule *engine.Rule) bool {
	traits := rule.Traits()
	return policy.Admission && !traits.Background && (traits.Stage == engine.Mutating || traits.Stage == engine.Validating)
}

// rules yields the rules that may have changed and are of a sort, in their live and their proposed versions.
func (c *Comparison) rules(sort func(*engine.Policy, *engine.Rule) bool) iter.Seq2[*engine.Policy, *engine.Rule] {
	return func(yield func(*engine.Policy, *engine.Rule) bool) {
		for _, policy := range c.changed {
			for _, rule := range policy.Rules {
				if sort(policy, rule) && !yield(policy, rule) {
					return
				}
			}
		}
	}
}

func (c *Comparison) isProposed(policy *engine.Policy) bool {
	return c.proposed.Get(policy.Ref) == policy
}

// anyChanged reports whether the test holds for one of the rules of a sort.
func (c *Comparison) anyChanged(sort func(*engine.Policy, *engine.Rule) bool, test func(*engine.Rule) bool) bool {
	for _, rule := range c.rules(sort) {
		if test(rule) {
			return true
		}
	}
	return false
}

func (c *Comparison) selectors(sort func(*engine.Policy, *engine.Rule) bool) (selectors []engine.Selector) {
	for _, rule := range c.rules(sort) {
		selectors = append(selectors, rule.Selectors...)
	}
	return selectors
}

// Traffic covers the requests whose outcome may differ.
func (c *Comparison) Traffic() []engine.Selector {
	return slices.Concat(c.selectors(judged), c.selectors(triggered))
}

func finding(policy *engine.Policy, rule *engine.Rule, message string) decisions.Finding {
	return decisions.Finding{PolicyKind: policy.Kind, Policy: policy.Key(), Rule: rule.Name, Status: engine.Pass, Message: message}
}

// Verdict is the comparison for one write.
type Verdict struct {
	// Record describes the write. It has no request in it.
	Record decisions.Record
	// Resource is empty if the request's content was not recorded.
	Resource engine.APIResource
	Stored   bool
	// Background is true if it is about the generator or the cleanup service, and not about admission.
	Background bool
	// Selected is true if a rule that changes is about this write.
	Selected bool
	// Unknown is why the write could not be judged.
	Unknown error
	// Live is true if a lookup of a recorded request was answered with today's data.
	Live bool

	// Change is empty if the outcome stays the same. Rules are those that deny, denied or fail, and Patch leads from the
	// object as it is mutated now to the object as it would be.
	Change Change
	Rules  []decisions.Finding
	Patch  []patch.Operation
}

// Recorded judges a recorded request.
func (c *Comparison) Recorded(ctx context.Context, record decisions.Record) Verdict {
	v := Verdict{Record: record}
	v.Record.Request, v.Record.Lookups = nil, nil
	if record.Request == nil {
		v.Selected, v.Unknown = true, errors.New("they were too large to record")
		return v
	}
	req := record.Replay()
	selects := func(rule *engine.Rule) bool { return rule.Selects(req) }
	v.Resource, v.Selected = req.Resource, c.anyChanged(judged, selects) || c.anyChanged(triggered, selects)
	switch {
	case !v.Selected:
	case record.Request.Redacted:
		v.Unknown = errors.New("they held a Secret, whose values are not recorded")
	case record.Request.RolesUnknown && (c.pipeline.Config.NeedsRoles() || slices.ContainsFunc(c.readRoles, selects)):
		v.Unknown = errors.New("the requester's roles were not recorded")
	default:
		c.judge(ctx, &v, c.lookups.For(&record), req)
	}
	return v
}

// stored judges a stored object as if it were created again.
func (c *Comparison) stored(ctx context.Context, resource engine.APIResource, object engine.Object) Verdict {
	req := replay.Recreate(resource, object)
	v := Verdict{Record: decisions.Describe(req, "", time.Now()), Resource: resource, Stored: true}
	v.Selected = c.anyChanged(judged, func(rule *engine.Rule) bool { return rule.Selects(req) })
	switch {
	case !v.Selected:
	case c.anyChanged(judged, func(rule *engine.Rule) bool { return rule.Selects(req) && rule.Reads.Requester }):
		v.Unknown = errors.New("a rule depends on who asks, which a stored object does not tell")
	default:
		c.judge(ctx, &v, c.lookups.For(&v.Record), req)
		v.Live = false
	}
	return v
}

// outcome is what one side makes of a write.
type outcome struct {
	denied    bool
	req       *engine.Request // with the mutated object
	responses []engine.Response
	err       error
}

func (o outcome) through(ctx context.Context, stage *admission.Admitter, source *replay.Source) outcome {
	if o.denied || o.err != nil {
		return o
	}
	verdict, req, err := stage.Admit(ctx, source, o.req)
	return outcome{verdict.Answer.Denial != "", req, slices.Concat(o.responses, verdict.Responses), err}
}

func (c *Comparison) judge(ctx context.Context, v *Verdict, source *replay.Source, req *engine.Request) {
	before := outcome{req: req}.through(ctx, c.before.mutating, source)
	after := before // so that a mutation which stays, but draws a random value, is no difference
	if c.anyChanged(judged, func(rule *engine.Rule) bool { return rule.Traits().Stage == engine.Mutating && rule.Selects(req) }) {
		after = outcome{req: req}.through(ctx, c.after.mutating, source)
	}
	before, after = before.through(ctx, c.before.validating, source), after.through(ctx, c.after.validating, source)
	var work []decisions.Finding
	if allowed := !before.denied && !after.denied; allowed && !v.Stored && len(c.triggers) > 0 {
		work = c.otherWork(ctx, source, before.req, after.req)
	}
	if v.Live, v.Unknown = source.Gaps(); v.Unknown != nil {
		return
	}
	if err := errors.Join(before.err, after.err); err != nil {
		v.Unknown = fmt.Errorf("admission failed: %s", safeerr.Text(err))
		return
	}
	denying := func(o outcome) []decisions.Finding {
		return slices.DeleteFunc(decisions.Findings(req, o.responses), func(f decisions.Finding) bool { return !f.Denies })
	}
	switch {
	case after.denied && before.denied:
	case after.denied:
		v.Change, v.Rules = NewlyDenied, denying(after)
	case before.denied:
		v.Change, v.Rules = NewlyAllowed, denying(before)
	default:
		v.Change, v.Rules, v.Patch = allowedEitherWay(req, before, after)
		if v.Rules = append(v.Rules, work...); v.Change != Mutated && len(work) > 0 {
			v.Change = OtherWork
		}
	}
}

func allowedEitherWay(req *engine.Request, before, after outcome) (change Change, rules []decisions.Finding, operations []patch.Operation) {
	failing := decisions.Findings(req, before.responses)
	rules = slices.DeleteFunc(decisions.Findings(req, after.responses), func(f decisions.Finding) bool {
		return slices.ContainsFunc(failing, func(old decisions.Finding) bool { return old.PolicyKind == f.PolicyKind && old.Name() == f.Name() })
	})
	if before.req != after.req {
		operations = patch.Diff(before.req.Object, after.req.Object)
	}
	if responses := slices.Concat(before.responses, after.responses); decisions.TouchedSecret(responses) {
		hideValues(operations, req, redact.LookedUp(responses))
	}
	switch {
	case len(operations) > 0:
		change = Mutated
	case len(rules) > 0:
		change = NewlyAudited
	}
	return change, rules, operations
}

// hideValues leaves only the paths of a patch that may hold a Secret's values.
func hideValues(operations []patch.Operation, req *engine.Request, secrets []engine.Object) {
	for i := range operations {
		operations[i].Path, operations[i].Value = redact.Text(req, operations[i].Path, secrets...), safeerr.Placeholder
	}
}
