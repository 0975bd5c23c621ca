package classic

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"pawl/pkg/engine"
	"pawl/pkg/engine/jmespath"
)

// pick evaluates a JMESPath expression and returns the result as JSON, or as it is for a string.
func pick(t testing.TB, data any, expression string) string {
	t.Helper()
	compiled, err := jmespath.Compile(expression)
	if err != nil {
		t.Fatal(err)
	}
	value, err := compiled.Search(data, engine.Settings{})
	if err != nil {
		t.Fatalf("%s: %v", expression, err)
	}
	text, err := jmespath.Text(value)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func TestMutate(t *testing.T) {
	const containers = `list: request.object.spec.containers`
	label := func(key, value string) string {
		return `patchStrategicMerge: {metadata: {labels: {` + key + `: "` + value + `"}}}`
	}
	for name, tc := range map[string]struct {
		mutate           string
		status           engine.Status
		expression, want string // without an expression, want is part of the message
	}{
		"merge":        {label("by", "{{request.userInfo.username}}"), engine.Pass, "metadata.labels.by", "mia"},
		"message":      {label("a", "b"), engine.Pass, "", "mutated Pod/web-1 in namespace shop"},
		"no change":    {label("+(tier)", "back"), engine.Skip, "", "no patches applied"},
		"bad variable": {label("a", "{{request.object.nope}}"), engine.Error, "", "nope"},
		"JSON patch":   {`patchesJson6902: "[{op: remove, path: /spec/containers/0}]"`, engine.Pass, "spec.containers[].name", `["proxy"]`},
		"loop keeps the order": {`foreach: [{` + containers + `, patchStrategicMerge: {spec: {containers: [{name: "{{element.name}}", workingDir: "/{{elementIndex}}"}]}}}]`,
			engine.Pass, "spec.containers[].workingDir", `["/0","/1"]`},
		"loop over some items keeps the order": {`foreach: [{list: "['proxy']", patchStrategicMerge: {spec: {containers: [{name: "{{element}}", workingDir: /}]}}}]`,
			engine.Pass, "spec.containers[1].name", "proxy"},
		"loop adds items in its list's order": {`foreach: [{list: "['a', 'b']", patchStrategicMerge: {spec: {volumes: [{name: "{{element}}"}]}}}]`,
			engine.Pass, "spec.volumes[].name", `["a","b"]`},
		"descending removal": {`foreach: [{` + containers + `, order: Descending, patchesJson6902: "[{op: remove, path: '/spec/containers/{{elementIndex}}'}]"}]`,
			engine.Pass, "spec.containers", `[]`},
		"ascending removal": {`foreach: [{` + containers + `, patchesJson6902: "[{op: remove, path: '/spec/containers/{{elementIndex}}'}]"}]`,
			engine.Pass, "spec.containers[].name", `["proxy"]`},
		"nested loop": {`foreach: [{` + containers + `, foreach: [{list: "element.ports[]",
			patchesJson6902: "[{op: add, path: '/spec/containers/{{elementIndex0}}/ports/{{elementIndex1}}/name', value: http}]"}]}]`,
			engine.Pass, "spec.containers[1].ports[0].name", "http"},
		"entries see earlier ones": {`foreach: [{list: "['x']", ` + label("a", "b") + `}, {list: "['x']", ` + label("c", "{{request.object.metadata.labels.a}}") + `}]`,
			engine.Pass, "metadata.labels.c", "b"},
		"undone change": {`foreach: [{list: "['back', 'front']", order: Ascending, ` + label("tier", "{{element}}") + `}]`, engine.Skip, "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			req := creating(t, webPod)
			result := evaluate(t, compileSpec(t, ruleFor("Pod", `mutate: {`+tc.mutate+`}`)), engine.Env{}, req)
			if tc.expression == "" {
				expect(t, result, tc.status, tc.want)
			} else if expect(t, result, tc.status, ""); pick(t, result.Patched, tc.expression) != tc.want {
				t.Errorf("patched object is %v, want %s at %s", result.Patched, tc.want, tc.expression)
			}
			if diff := cmp.Diff(creating(t, webPod).Object, req.Object); diff != "" {
				t.Errorf("the request was modified:\n%s", diff)
			}
		})
	}
}

func TestALoopOfJSONPatchesDoesNotGrowWithTheSquareOfItsList(t *testing.T) {
	policy := compileSpec(t, ruleFor("Pod", `mutate: {foreach: [{list: request.object.spec.containers,
		patchesJson6902: "[{op: add, path: '/spec/containers/{{elementIndex}}/imagePullPolicy', value: Always}]"}]}`))
	allocations := func(count int) float64 {
		var containers []string
		for i := range count {
			containers = append(containers, fmt.Sprintf("{name: c%d, image: a, env: [%s]}", i, strings.Repeat("{name: A, value: b}, ", 20)))
		}
		req := creating(t, "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: ["+strings.Join(containers, ", ")+"]}}")
		return testing.AllocsPerRun(1, func() { expect(t, evaluate(t, policy, engine.Env{}, req), engine.Pass, "") })
	}
	if few, many := allocations(25), allocations(100); many > 6*few {
		t.Errorf("25 containers take %v allocations, and 100 take %v", few, many)
	}
}

func TestMutateExisting(t *testing.T) {
	stored := []string{
		`{apiVersion: v1, kind: Secret, metadata: {name: key-a, namespace: shop, uid: u1, labels: {rotate: "yes"}}}`,
		`{apiVersion: v1, kind: Secret, metadata: {name: key-b, namespace: shop, labels: {seen: key-b}}}`,
		`{apiVersion: v1, kind: Secret, metadata: {name: key-c, namespace: lab}}`,
		`{apiVersion: v1, kind: Node, metadata: {name: n1}}`,
	}
	const secrets = `apiVersion: v1, kind: Secret, `
	for name, tc := range map[string]struct {
		targets string
		status  engine.Status
		changed string
	}{
		"by name":         {`{` + secrets + `namespace: "{{request.namespace}}", name: key-a}`, engine.Pass, "key-a"},
		"by patterns":     {`{` + secrets + `namespace: "*", name: "key-?"}`, engine.Pass, "key-a key-c"},
		"by labels":       {`{` + secrets + `selector: {matchLabels: {rotate: "{{ 'yes' }}"}}}`, engine.Pass, "key-a"},
		"by UID":          {`{` + secrets + `uid: u1}`, engine.Pass, "key-a"},
		"already changed": {`{` + secrets + `namespace: shop, name: key-b}`, engine.Skip, ""},
		"selected twice":  {`{` + secrets + `namespace: lab}, {` + secrets + `name: key-c}`, engine.Pass, "key-c"},
		"subresource":     {`{apiVersion: v1, kind: Node/status}`, engine.Pass, "n1/status"},
		"own preconditions": {`{` + secrets + `context: [{name: home, variable: {jmesPath: target.metadata.namespace}}],
			preconditions: {all: [{key: "{{home}}", operator: Equals, value: lab}]}}`, engine.Pass, "key-c"},
		"one is absent": {`{` + secrets + `namespace: lab, name: gone}, {` + secrets + `namespace: lab}`, engine.Error, "key-c"},
	} {
		t.Run(name, func(t *testing.T) {
			policy := compileSpec(t, ruleFor("Pod", `mutate: {targets: [`+tc.targets+`], patchStrategicMerge: {metadata: {labels: {seen: "{{target.metadata.name}}"}}}}`))
			result := evaluate(t, policy, engine.Env{Cluster: clusterWith(t, stored...)}, creating(t, webPod))
			expect(t, result, tc.status, "")
			var changed []string
			for _, change := range result.Changes {
				changed = append(changed, strings.TrimSuffix(pick(t, change.After, "metadata.labels.seen")+"/"+change.Resource.Subresource, "/"))
				if metaObject(change.Before, "labels")["seen"] != nil {
					t.Errorf("the stored object was modified: %v", change.Before)
				}
			}
			if got := strings.Join(changed, " "); got != tc.changed {
				t.Errorf("changed %q, want %q", got, tc.changed)
			}
		})
	}
}
