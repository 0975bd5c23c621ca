// Package explain prints how each rule reached its result for one request.
package explain

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"pawl/cmd/pawl/internal/display"
	"pawl/internal/admission"
	"pawl/internal/safeerr"
	"pawl/internal/trace"
	"pawl/pkg/engine"
	"pawl/pkg/engine/patch"
	"pawl/pkg/redact"
)

// Explanation collects the runs of rules for one request. The zero value is ready for use.
type Explanation struct {
	// Stored is true if the request is made up for a stored object.
	Stored bool

	runs []run
	// secrets are those that the rules so far have read. tainted is true once one may have put a value into the object.
	secrets []engine.Object
	tainted bool
}

// run is worded when it is added, and holds no Secret's values.
type run struct {
	policy  *engine.Policy
	title   string
	outcome string
	status  engine.Status
	steps   []trace.Step
}

// Add is an [engine.Env.Traced].
func (e *Explanation) Add(policy *engine.Policy, req *engine.Request, result engine.Result, steps []trace.Step) {
	e.secrets = append(e.secrets, result.Secrets...)
	if len(steps) > 0 || result.Status != engine.NoMatch {
		steps = slices.Concat(steps, e.consequences(policy, req, result))
	}
	if e.tainted || result.TouchedSecret || req.Resource.IsSecret() {
		steps = trace.WithoutData(steps)
	}
	e.tainted = e.tainted || (result.TouchedSecret && result.Patched != nil)
	if result.Message != "" {
		steps = append(steps, trace.Step{Text: "message", Value: redact.Text(req, result.Message, e.secrets...)})
	}
	title := policy.String()
	if name := result.Rule.Name; name != "" {
		title += ", rule " + name
	}
	e.runs = append(e.runs, run{policy, fmt.Sprintf("%s (%s)", title, result.Rule.Type), outcome(policy, result), result.Status, steps})
}

func outcome(policy *engine.Policy, result engine.Result) string {
	switch {
	case result.Status == engine.NoMatch:
		return "no match"
	case result.Rule.Type == engine.Cleanup:
		return string(result.Status)
	case admission.Blocks(policy, result):
		return string(result.Status) + ", denies the request"
	case result.Status == engine.Fail:
		return "fail, audit only"
	default:
		return string(result.Status)
	}
}

// consequences are the exceptions that a result used, and what it writes.
func (e *Explanation) consequences(policy *engine.Policy, req *engine.Request, result engine.Result) (steps []trace.Step) {
	for _, exception := range result.Exceptions {
		steps = append(steps, trace.Step{Text: "excused by " + exception.String()})
	}
	if result.Patched != nil {
		steps = append(steps, patchSteps(req.Object, result.Patched)...)
	}
	for _, target := range result.Targets {
		steps = append(steps, trace.Step{Text: "generates", Value: nameOf(target.Object)})
	}
	for _, change := range result.Changes {
		steps = append(steps, trace.Step{Text: "changes", Value: nameOf(change.Before)})
		changes := patchSteps(change.Before, change.After)
		if change.Resource.IsSecret() {
			changes = trace.WithoutData(changes)
		}
		steps = append(steps, changes...)
	}
	created := (&unstructured.Unstructured{Object: req.Object}).GetCreationTimestamp()
	older := e.Stored && created.Time.Before(policy.Created)
	if rule := result.Rule; older && result.Status == engine.Pass && rule.Traits().Background && !rule.Lifecycle.Existing {
		steps = append(steps, trace.Step{Text: "but the object is older than the policy, and the rule does not ask to run for existing objects"})
	}
	return steps
}

func patchSteps(before, after engine.Object) (steps []trace.Step) {
	for _, operation := range patch.Diff(before, after) {
		steps = append(steps, trace.Step{Text: "patch", Value: Operation(operation)})
	}
	return steps
}

// Operation words one step of a patch.
func Operation(operation patch.Operation) string {
	if operation.Op == "remove" {
		return "remove " + operation.Path
	}
	return operation.Op + " " + operation.Path + " " + trace.Value(operation.Value, nil)
}

func nameOf(object engine.Object) string {
	meta := unstructured.Unstructured{Object: object}
	return engine.Ref{Kind: meta.GetKind(), Namespace: meta.GetNamespace(), Name: meta.GetName()}.String()
}

// Print writes each rule with its steps. Policies that are about other kinds share one line.
func (e *Explanation) Print(screen *display.Screen) {
	shown, hidden := map[*engine.Policy]bool{}, false
	for _, r := range e.runs {
		if len(r.steps) == 0 && r.status == engine.NoMatch {
			continue
		}
		shown[r.policy] = true
		screen.Heading(display.StatusColour(string(r.status)), "  "+r.title+": "+r.outcome)
		for _, step := range r.steps {
			line := "    " + step.Text
			if step.Detail {
				line = "  " + line
			}
			if step.Value != "" {
				line += ": " + step.Value
			}
			hidden = hidden || step.Value == safeerr.Placeholder
			screen.Heading(display.Plain, line)
		}
	}
	var others []string
	for _, r := range e.runs {
		if !shown[r.policy] {
			shown[r.policy], others = true, append(others, r.policy.String())
		}
	}
	if len(others) > 0 {
		screen.Heading(display.Plain, "  No rule for this kind: "+strings.Join(others, ", "))
	}
	if hidden {
		screen.Line(display.Plain, "  Values are hidden where a rule touched a Secret.")
	}
}
