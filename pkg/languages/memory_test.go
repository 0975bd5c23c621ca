package languages

import (
	"encoding/json"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"pawl/internal/jsonsize"
	"pawl/pkg/engine"
)

func liveBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the first only sets aside what pools hold
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// repeated joins n items, each of which is the format with its number.
func repeated(n int, format, separator string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(items, separator)
}

// The quota of policies counts their decoded size, so it protects the services only as far as these ratios hold.
func TestACompiledPolicyTakesAFewTimesItsDecodedSize(t *testing.T) {
	const image = "registry.example.com/app@sha256:%064d"
	forPods := func(validate string) string {
		return strings.Replace(classicPolicy("validate: "+validate), "[Secret, ConfigMap]", "[Pod]", 1)
	}
	for name, tc := range map[string]struct {
		policy string
		most   float64
	}{
		"a short rule":          {classicPolicy(`validate: {message: no such key, pattern: {"=(data)": {"X(key)": "null"}}}`), 1.5},
		"a short rule for Pods": {forPods(`{message: no tag, pattern: {spec: {containers: [{image: "*:*"}]}}}`), 5},
		"an allow-list for Pods": {forPods(`{deny: {conditions: {all: [{key: "{{request.object.spec.containers[].image}}",
			operator: AnyNotIn, value: [` + repeated(2000, `"`+image+`"`, ",") + `]}]}}}`), 1.5},
		"alternatives for Pods": {forPods(`{pattern: {spec: {containers: [{image: "` + repeated(2000, image, "|") + `"}]}}}`), 6},
		"CEL expressions":       {celPolicy("ValidatingPolicy", `validations: [`+repeated(20, `{expression: "object.metadata.name != 'name-%d'"}`, ",")+`]`), 11},
	} {
		t.Run(name, func(t *testing.T) {
			evaluated := func() *engine.Policy {
				policy := compile(t, tc.policy)
				policy.Evaluate(t.Context(), engine.Env{}, creating(configMaps, engine.Object{}), engine.Validate)
				return policy
			}
			evaluated() // builds what all policies share
			policies, before := make([]*engine.Policy, 20), liveBytes()
			for i := range policies {
				policies[i] = evaluated()
			}
			each, decoded := (liveBytes()-before)/int64(len(policies)), jsonsize.Policy(parse(t, tc.policy))
			runtime.KeepAlive(policies)
			t.Logf("%d bytes compiled, %d decoded", each, decoded)
			if float64(each) > tc.most*float64(decoded) {
				t.Errorf("it takes %d bytes, more than %g times its decoded %d", each, tc.most, decoded)
			}
		})
	}
}

func TestDerivingARuleLeavesItsOriginAsItWas(t *testing.T) {
	policy := compile(t, `{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: p}, spec: {rules: [
		{name: a, match: {any: [{resources: {kinds: [Pod]}}]}, validate: {message: "{{request.object.spec.nodeName}}", anyPattern: ["?*"]}},
		{name: b, match: {resources: {kinds: [Pod]}}, mutate: {foreach: [{list: request.object.spec.containers, patchStrategicMerge: {spec: {a: [b]}}}]}},
		{name: c, match: {all: [{resources: {kinds: [Pod]}}]}, validate: {cel: {expressions: [{expression: "has(object.spec.a)"}]}}}]}}`)
	status := func() string {
		text, _ := json.Marshal(policy.Style.Status(nil))
		return string(text)
	}
	if first, second := status(), status(); first != second || !strings.Contains(first, `"anyPattern":[{"spec":{"template":"?*"}}]`) {
		t.Errorf("the status is first %s\nand then %s", first, second)
	}
}
