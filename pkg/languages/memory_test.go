package languages

import (
	"encoding/json"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"pawl/internal/policysize"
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

// The quota of policies counts their weight, so it protects the services only as far as these ratios hold.
func TestACompiledPolicyTakesAFewTimesItsWeight(t *testing.T) {
	const image = "registry.example.com/app@sha256:%064d"
	forPods := func(validate string) string {
		return strings.Replace(classicPolicy("validate: "+validate), "[Secret, ConfigMap]", "[Pod]", 1)
	}
	message := func(text string) string { return forPods(`{deny: {}, message: "` + text + `"}`) }
	pattern := func(fields string) string { return forPods(`{pattern: {` + fields + `}}`) }
	cel := func(text string) string {
		return celPolicy("ValidatingPolicy", `validations: [{expression: "`+text+`"}]`)
	}
	many := strings.Repeat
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

		"tiny alternatives":      {pattern(`a: "` + many("a|", 2000) + `a"`), 11},
		"tiny ranges":            {pattern(`a: "` + many("1-2|", 2000) + `a"`), 11},
		"tiny list items":        {pattern(`a: [` + many(`"1",`, 2000) + `"1"]`), 11},
		"references":             {pattern(`a: ` + many("x", 10_000) + `, ` + repeated(100, `b%d: "x$(../a)"`, ",")), 11},
		"referenced operators":   {pattern(`a: "` + many("a|", 200) + `", b: "` + many("$(../a)", 20) + `"`), 11},
		"chained references":     {pattern(`a: "` + many("a|", 20) + `", b: "` + many("$(../a)", 20) + `", c: "` + many("$(../b)", 20) + `"`), 11},
		"tiny variables":         {message(many("{{a}}", 1000)), 11},
		"deep self variables":    {pattern(`a: ` + many("[", 50) + `"` + many("{{@}}", 20) + `"` + many("]", 50)), 11},
		"tiny JMESPath tokens":   {message("{{request.object" + many("|a", 1000) + "}}"), 11},
		"JMESPath projections":   {message("{{request.object" + many("[]", 1000) + "}}"), 11},
		"a bare JMESPath":        {forPods(`{foreach: [{list: "a` + many(".*", 1000) + `", deny: {}}]}`), 11},
		"an assertion":           {forPods(`{assert: {object: {"(a` + many("|a", 400) + `)": true}}}`), 11},
		"tiny CEL tokens":        {cel(many("1<2&&", 300) + "true"), 11},
		"CEL fields":             {cel(many("object"+many(".a", 20)+"&&", 30) + "true"), 11},
		"CEL macros":             {cel(many("[].all(x,x)&&", 100) + "true"), 11},
		"CEL in a rule for Pods": {forPods(`{cel: {expressions: [{expression: "` + many("1<2&&", 300) + `true"}]}}`), 11},
		"CEL variables": {celPolicy("ValidatingPolicy", `variables: [{name: v, expression: "[`+repeated(500, "cel.bind(x%d,1,x%[1]d)", ",")+`]"}],
			validations: [`+many(`{expression: "variables.v == []"},`, 200)+`]`), 11},
		"a patch as text": {classicPolicy(`mutate: {patchesJson6902: "[{op: add, path: /a, value: [` + many("{a},", 1000) + `]}]"}`), 11},
		"many controllers": {`{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: p, annotations: {pod-policies.kyverno.io/autogen-controllers: "` +
			repeated(200, "K%d", ",") + `"}}, spec: {rules: [` + repeated(20, `{name: r%d, match: {resources: {kinds: [Pod]}}, validate: {deny: {}}}`, ",") + `]}}`, 11},
		"a template":             {celPolicy("GeneratingPolicy", `generate: [{template: {value: "{apiVersion: v1, kind: List, a: [`+many("{a},", 1000)+`]}"}}]`), 11},
		"an image glob":          {celPolicy("ImageValidatingPolicy", `matchImageReferences: [{glob: "`+many("?", 900)+`"}], validations: [{expression: "true"}]`), 11},
		"regexp repeats":         {cel(`object.kind.matches('` + many("a{1000}", 10) + `')`), 11},
		"escaped regexp repeats": {cel(`object.kind.find('` + many(`a\\x7b1000}`, 10) + `') == ''`), 11},
		"regexp classes":         {cel(`object.kind.matches(r'^\\pL{100}$')`), 11},
	} {
		t.Run(name, func(t *testing.T) {
			evaluated := func() *engine.Policy {
				policy := compile(t, tc.policy)
				policy.Evaluate(t.Context(), engine.Env{}, creating(configMaps, engine.Object{}), engine.Validate)
				return policy
			}
			evaluated() // builds what all policies share
			policies, before := make([]*engine.Policy, 5), liveBytes()
			for i := range policies {
				policies[i] = evaluated()
			}
			each, weight := (liveBytes()-before)/int64(len(policies)), policysize.Of(parse(t, tc.policy))
			runtime.KeepAlive(policies)
			t.Logf("%d bytes compiled, weight %d", each, weight)
			if float64(each) > tc.most*float64(weight) {
				t.Errorf("it takes %d bytes, more than %g times its weight of %d", each, tc.most, weight)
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
