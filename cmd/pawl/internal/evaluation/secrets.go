package evaluation

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"pawl/internal/admission"
	"pawl/internal/jsonvalue"
	"pawl/internal/safeerr"
	"pawl/pkg/engine"
	"pawl/pkg/redact"
)

// hideSecrets takes Secrets' values out of the steps' messages, and returns the Secrets that the rules saw.
func hideSecrets(req *engine.Request, steps []admission.Step) []engine.Object {
	responses := make([]engine.Response, len(steps))
	for i, step := range steps {
		responses[i] = step.Response
	}
	for i, response := range redact.Results(req, responses) {
		steps[i].Response = response
	}
	if req.Resource.IsSecret() {
		return append(redact.LookedUp(responses), req.Object)
	}
	return redact.LookedUp(responses)
}

// Printable returns an object that the evaluation produced without the values of a cluster's Secrets. If the rules saw
// any, a Secret loses all its values, since a rule may have encoded or cut what it copied.
func (e Evaluation) Printable(object engine.Object) engine.Object {
	if len(e.secrets) == 0 {
		return object
	}
	printable := jsonvalue.Map(object, func(text string) any { return redact.Text(nil, text, e.secrets...) }, nil).(engine.Object)
	if !engine.IsSecret(object) {
		return printable
	}
	for _, field := range []string{"data", "stringData"} {
		if values, ok := printable[field]; ok {
			printable[field] = jsonvalue.Map(values, func(string) any { return safeerr.Placeholder }, nil)
		}
	}
	unstructured.RemoveNestedField(printable, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
	return printable
}
