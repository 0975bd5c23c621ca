// Package classic is the language of the kyverno.io kinds: ClusterPolicy, Policy and PolicyException.
//
// A policy is decoded strictly (spec.go), rules for Pod controllers are derived from its Pod rules (autogen.go), and
// each rule is compiled to a program. A program matches (match.go), sets up its variables (scope.go, context.go), checks
// preconditions and exceptions, and then runs a body: validate, mutate, generate or verifyImages. Patterns, conditions, patches and
// expressions come from the sibling packages. [Language.Check] holds new and edited policies to further rules.
package classic

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"

	"pawl/pkg/engine"
	"pawl/pkg/engine/celenv"
)

const (
	group             = "kyverno.io"
	clusterPolicyKind = "ClusterPolicy"
	policyKind        = "Policy"
	exceptionKind     = "PolicyException"

	maxWebhookSeconds = 30
)

// Language compiles ClusterPolicy and Policy, in versions v1 and v2beta1, and their exceptions.
type Language struct{}

var _ engine.Language = Language{}

// Kinds lists ClusterPolicy, Policy and PolicyException.
func (Language) Kinds() []engine.Kind {
	return []engine.Kind{
		{APIResource: engine.APIResource{Group: group, Version: "v1", Kind: clusterPolicyKind, Resource: "clusterpolicies"}},
		{APIResource: engine.APIResource{Group: group, Version: "v1", Kind: policyKind, Resource: "policies", Namespaced: true}},
		{APIResource: engine.APIResource{Group: group, Version: "v2", Kind: exceptionKind, Resource: "policyexceptions", Namespaced: true}, Exception: true},
	}
}

// Compile compiles a policy. An exception that does not compile excuses nothing.
func (Language) Compile(object engine.Object, exceptions []engine.Object) *engine.Policy {
	return compile(object, exceptions).policy
}

// compilation is a compiled policy together with what Check needs to know of its text.
type compilation struct {
	policy     *engine.Policy
	spec       policySpec
	engine.Ref                 // Namespace is empty for a ClusterPolicy
	rules      []*ruleCompiler // those written in the spec, in order
	// objectConditions are those of the webhook's conditions that a stored object is enough to judge.
	objectConditions *celenv.Conditions
}

func compile(object engine.Object, exceptionObjects []engine.Object) *compilation {
	c := &compilation{policy: &engine.Policy{}, Ref: engine.Ref{Kind: clusterPolicyKind, Name: metaString(object, "name")}}
	if object["kind"] == policyKind {
		c.Kind, c.Namespace = policyKind, cmp.Or(metaString(object, "namespace"), "default")
	}
	faults := []error{decode("spec", object["spec"], &c.spec), c.compileSettings()}
	exceptions := compileExceptions(exceptionObjects)
	var compilers []*ruleCompiler
	add := func(path string, raw engine.Object) *ruleCompiler {
		compiler := &ruleCompiler{policy: c, path: path}
		c.policy.Rules = append(c.policy.Rules, compiler.compile(raw, exceptions))
		compilers = append(compilers, compiler)
		return compiler
	}
	for i, raw := range c.spec.Rules {
		compiler := add(fmt.Sprintf("spec.rules[%d]", i), raw)
		if first := c.policy.Rule(compiler.spec.Name); first != c.policy.Rules[i] {
			compiler.fail("name", "duplicate rule name %q", first.Name)
		}
		c.rules = append(c.rules, compiler)
		faults = append(faults, compiler.faults...)
	}
	derived := c.autogen(metaObject(object, "annotations"))
	for i, rule := range derived {
		// A derived rule repeats the faults of its origin, which are better told once and at their own path.
		if compiler := add(fmt.Sprintf("status.autogen.rules[%d]", i), rule.derive()); errors.Join(faults...) == nil {
			faults = compiler.faults
		}
	}
	c.markDerived()
	c.policy.Native = c.native()
	c.policy.Style = newStyle(c.rules, derived)
	if c.policy.Err = joinFaults(faults); c.policy.Err != nil {
		for _, compiler := range compilers {
			compiler.salvage()
		}
		return c
	}
	for _, compiler := range compilers {
		c.policy.Rules = append(c.policy.Rules, compiler.pinRules()...)
	}
	return c
}

func (c *compilation) compileSettings() error {
	spec, policy := &c.spec, c.policy
	policy.Admission = valueOr(spec.Admission, true)
	policy.Background = valueOr(spec.Background, true)
	policy.ApplyOne = spec.ApplyRules == "One"
	policy.Webhook = engine.Webhook{Reinvoke: true, MatchEquivalent: true}

	var faults []error
	switch failurePolicy := cmp.Or(spec.WebhookConfiguration.FailurePolicy, spec.FailurePolicy); failurePolicy {
	case "", admissionregistrationv1.Fail, admissionregistrationv1.Ignore:
		policy.Webhook.FailurePolicy = failurePolicy
	default:
		faults = append(faults, fmt.Errorf("spec.webhookConfiguration.failurePolicy: %q is neither Fail nor Ignore", failurePolicy))
	}
	field, seconds := "spec.webhookConfiguration.timeoutSeconds", spec.WebhookConfiguration.TimeoutSeconds
	if seconds == nil {
		field, seconds = "spec.webhookTimeoutSeconds", spec.WebhookTimeoutSeconds
	}
	switch {
	case seconds == nil:
	case *seconds < 1 || *seconds > maxWebhookSeconds:
		faults = append(faults, fmt.Errorf("%s: the timeout value must be between 1 and %d seconds", field, maxWebhookSeconds))
	default:
		policy.Webhook.Timeout = time.Duration(*seconds) * time.Second
	}
	faults = append(faults, c.compileWebhookConditions())
	if spec.ApplyRules != "" && spec.ApplyRules != "All" && spec.ApplyRules != "One" {
		faults = append(faults, fmt.Errorf("spec.applyRules: %q is neither All nor One", spec.ApplyRules))
	}
	if _, err := compileAction("spec.validationFailureAction", spec.ValidationFailureAction, spec.ValidationFailureActionOverrides); err != nil {
		faults = append(faults, err)
	}
	return joinFaults(faults)
}

// joinFaults puts the errors that are not nil on one line, as a status condition and kubectl need them.
func joinFaults(faults []error) (joined error) {
	for _, fault := range faults {
		switch {
		case fault == nil:
		case joined == nil:
			joined = fault
		default:
			joined = fmt.Errorf("%w; %w", joined, fault)
		}
	}
	return joined
}

func valueOr[T any](value *T, fallback T) T {
	if value == nil {
		return fallback
	}
	return *value
}
