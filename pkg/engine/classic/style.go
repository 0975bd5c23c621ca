package classic

import (
	"cmp"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"pawl/internal/jsonvalue"
	"pawl/pkg/engine"
	"pawl/pkg/engine/internal/shape"
)

// style words things as Kyverno does, since people's scripts and dashboards read its texts.
type style struct {
	counts  map[engine.RuleType]int64
	images  int64 // verifyImages rules, which are not among counts
	derived []derivation
}

func newStyle(written []*ruleCompiler, derived []derivation) *style {
	s := &style{counts: map[engine.RuleType]int64{}, derived: derived}
	for _, c := range written {
		if len(c.spec.VerifyImages) > 0 {
			s.images++
		} else {
			s.counts[c.rule.Type]++
		}
	}
	return s
}

func (*style) WebhookName(ruleType engine.RuleType) string {
	if ruleType == engine.Mutate {
		return "mutate.kyverno.svc"
	}
	return "validate.kyverno.svc"
}

func (*style) Denial(req *engine.Request, blocked []engine.Response) string {
	messages := map[string]map[string]string{}
	for _, response := range blocked {
		for _, result := range response.Results {
			name := response.Policy.Name
			if result.Rule.Type == engine.Mutate {
				return fmt.Sprintf("mutation policy %s error: failed to apply policy %[1]s rules [%s: %s]", name, result.Rule.Name, result.Message)
			}
			if messages[name] == nil {
				messages[name] = map[string]string{}
			}
			messages[name][result.Rule.Name] = result.Message
		}
	}
	text, err := yaml.Marshal(messages)
	if err != nil {
		// Messages can quote control characters from an object, which YAML cannot take.
		text = fmt.Appendf(nil, "%q\n", messages)
	}
	namespace, name := req.Namespace, cmp.Or(metaString(req.Subject(), "name"), req.Name)
	if isNamespace(req.Resource) {
		namespace = ""
	}
	return fmt.Sprintf("\n\nresource %s/%s/%s was blocked due to the following policies \n\n%s", req.Kind.Kind, namespace, name, text)
}

func (*style) Warning(policy engine.Ref, result engine.Result) string {
	return fmt.Sprintf("policy %s.%s: %s", policy.Name, result.Rule.Name, result.Message)
}

func (*style) ReportSource(engine.RuleType) string { return "kyverno" }

func (s *style) Status(conditions []metav1.Condition) engine.Object {
	status := shape.Status(conditions)
	autogen := engine.Object{}
	var rules []any
	for _, derived := range s.derived {
		rule := derived.derive()
		// Kyverno's status shows this default. It is only shown: in a compiled CEL rule it would count as asked for.
		if validate := jsonvalue.Object(rule, "validate"); len(validate) > 0 {
			setDefault(validate, "allowExistingViolations", true)
		}
		rules = append(rules, rule)
		autogen["rules"] = rules
	}
	status["autogen"] = autogen
	status["rulecount"] = engine.Object{
		"validate": s.counts[engine.Validate], "mutate": s.counts[engine.Mutate] + s.counts[engine.MutateExisting],
		"generate": s.counts[engine.Generate], "verifyimages": s.images,
	}
	status["validatingadmissionpolicy"] = engine.Object{"generated": false, "message": ""}
	return status
}

func (*style) Conditions(status engine.Object) []metav1.Condition {
	return shape.Conditions(status)
}
