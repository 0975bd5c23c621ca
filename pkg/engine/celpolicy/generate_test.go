package celpolicy

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"pawl/internal/jsonvalue"
	"pawl/pkg/engine"
)

const key = "resource.get('v1', 'secrets', 'platform', 'key')"

func templating(value string) string {
	return fmt.Sprintf("generate: [{template: {interpolate: cel, value: %q}}]", value)
}

func generate(t *testing.T, c *cluster, fields ...string) engine.Result {
	t.Helper()
	return run(t, c, mustCompile(t, object(t, generating, append(fields, on("namespaces"))...)), creating(t, namespace))
}

func TestClonesCarryTheirSourceAndNoStoredState(t *testing.T) {
	result := generate(t, newCluster(t), expressions("variables", key), expressions("generate", "generator.Apply(object.metadata.name, [variables.v0])"))
	equal(t, []engine.Target{{
		Object: parse[engine.Object](t, "{apiVersion: v1, kind: Secret, metadata: {name: key, namespace: shop, labels: {a: b}}, data: {k: dg==}}"),
		Source: &engine.ObjectRef{APIVersion: "v1", Kind: "Secret", Namespace: "platform", Name: "key", UID: "u1"}, Orphan: true,
	}}, result.Targets)
	equal(t, "/v1, Kind=Secret Name=key Namespace=shop", result.Properties["generated-resources"])
}

func TestClonesDropTheKeysByWhichToolsClaimTheirSource(t *testing.T) {
	const source = `{'apiVersion': 'v1', 'kind': 'Secret', 'metadata': {'name': 'key', 'uid': 'u',
  'labels': {'a': 'b', 'kustomize.toolkit.fluxcd.io/name': 'x', 'app.kubernetes.io/managed-by': 'Helm'},
  'annotations': {'meta.helm.sh/release-namespace': 'x', 'argocd.argoproj.io/tracking-id': 'x'}}}`
	result := generate(t, newCluster(t), expressions("generate", "generator.apply('shop', ["+strings.ReplaceAll(source, "\n", "")+"])"))
	expect(t, result, engine.Pass, "")
	equal(t, parse[engine.Object](t, "{name: key, namespace: shop, labels: {a: b}}"), jsonvalue.Object(result.Targets[0].Object, "metadata"))
}

func TestGeneratedObjects(t *testing.T) {
	const data = "{'apiVersion': 'v1', 'kind': 'ConfigMap', 'metadata': {'name': 'made', 'namespace': 'named'}}"
	for expression, want := range map[string][]string{
		"generator.apply('shop', [" + data + "])":                                                    {"shop/made"},
		"generator.apply('', [" + data + "])":                                                        {"named/made"},
		"['a', 'b', 'a'].all(ns, generator.apply(ns, [" + data + "]))":                               {"a/made", "b/made"},
		"false && generator.apply('shop', [" + data + "])":                                           nil,
		"generator.apply('shop', [{'apiVersion': 'v1', 'kind': 'Node', 'metadata': {'name': 'n'}}])": {"<nil>/n"},
		"generator.apply('a', [resource.list('v1', 'configmaps', '')])":                              {"a/menu from shop", "a/motd from platform"},
		"generator.apply('shop', resource.list('v1', 'configmaps', '').items.filter(c, true))":       {"shop/motd from platform"},
	} {
		result := generate(t, newCluster(t), expressions("generate", expression))
		expect(t, result, engine.Pass, "")
		var got []string
		for _, target := range result.Targets {
			metadata := jsonvalue.Object(target.Object, "metadata")
			name := fmt.Sprintf("%v/%v", metadata["namespace"], metadata["name"])
			if target.Source != nil {
				name += " from " + target.Source.Namespace
			}
			got = append(got, name)
		}
		equal(t, want, got)
	}
	expect(t, generate(t, newCluster(t), expressions("generate", "generator.apply('shop', [{'kind': 'ConfigMap'}])")), engine.Error, "needs apiVersion")
}

func TestOnlyAnAbsentSourceIsMissing(t *testing.T) {
	clone := expressions("generate", "generator.apply('shop', ["+key+"])")
	for name, tc := range map[string]struct {
		cluster *cluster
		entry   string
		missing bool
	}{
		"absent source": {&cluster{}, clone, true},
		"outage":        {&cluster{outage: errOutage}, clone, false},
		"absent input":  {&cluster{}, expressions("generate", "generator.apply('shop', [{'data': "+key+".data}])"), false},
	} {
		result := generate(t, tc.cluster, tc.entry)
		if _, missing := errors.AsType[*engine.MissingSourceError](result.Err); result.Status != engine.Error || missing != tc.missing {
			t.Errorf("%s: got %s: %v", name, result.Status, result.Err)
		}
	}
}

func TestNothingIsGeneratedWhileAnExceptionIsUnknown(t *testing.T) {
	policy := mustCompile(t, object(t, generating, on("namespaces"), expressions("generate", "true")),
		excepting(t, "a", expressions("matchConditions", key+" != null")))
	expect(t, run(t, &cluster{outage: errOutage}, policy, creating(t, namespace)), engine.Error, "outage")
	expect(t, run(t, &cluster{}, policy, creating(t, namespace)), engine.Pass, "")
	expect(t, run(t, newCluster(t), policy, creating(t, namespace)), engine.Skip, "exception")
}

func TestWhatIsKnownBeforeRunning(t *testing.T) {
	rule := mustCompile(t, object(t, generating, on("namespaces"), "useServerSideApply: true",
		"evaluation: {synchronize: {enabled: true}, generateExisting: {enabled: true}, skipBackgroundRequests: false}",
		expressions("variables", "'platform'", "resource.list('v1', 'configmaps', variables.v0, {'shared': 'yes'})",
			"resource.get(resource.toGVR('v1', 'Secret'), variables.v0, object.metadata.name)", "resource.get('v1', 'pods', 'shop', 'web')"),
		expressions("generate", "generator.apply('shop', variables.v1.items.filter(c, true) + [dyn(variables.v2)])",
			"generator.apply('shop', [{'apiVersion': dyn('apps/v1'), 'kind': dyn('Deployment'), 'spec': variables.v3.spec}])"))).Rules[0]
	var sources, needs []string
	for _, source := range rule.Lifecycle.Sources {
		sources = append(sources, fmt.Sprint(source.Kind.Kind, source.Resource, " ", source.Namespace, "/", source.Name, " ", source.Labels))
	}
	for _, need := range rule.Needs {
		needs = append(needs, need.Selector.Kind+need.Selector.Resource+" "+strings.Join(need.Verbs, ","))
	}
	equal(t, []string{"Secret platform/ <nil>", "configmaps platform/ shared=yes"}, sources)
	equal(t, []string{"configmaps get,create,update,delete", "Secret get,create,update,delete", "Deployment get,create,update,delete"}, needs)
	equal(t, []engine.Object{{"apiVersion": "apps/v1", "kind": "Deployment", "spec": nil}}, rule.Lifecycle.Drafts)
	rule.Lifecycle.Sources, rule.Lifecycle.Drafts, rule.Lifecycle.Matching = nil, nil, ""
	equal(t, engine.Lifecycle{Existing: true, Synchronize: true, ServerSideApply: true, SparesOthers: true}, rule.Lifecycle)
	equal(t, false, rule.SkipBackgroundRequests)
}

func TestATriggerThatLosesItsLabelNoLongerMatches(t *testing.T) {
	req := creating(t, namespace)
	req.Operation, req.OldObject = engine.Update, newCluster(t).objects[0]
	for _, fields := range [][]string{
		{on("namespaces", "objectSelector: {matchLabels: {tier: tenant}}")},
		{on("namespaces"), expressions("matchConditions", "namespaceObject.metadata.labels.tier == 'tenant'")},
	} {
		policy := mustCompile(t, object(t, generating, append(fields, expressions("generate", "true"))...))
		if matched, err := policy.Matches(t.Context(), engine.Env{}, req, policy.Rules[0]); matched || err != nil {
			t.Errorf("%s: got %t, %v", fields, matched, err)
		}
	}
}

func TestTemplates(t *testing.T) {
	const template = `# a comment
apiVersion: v1
kind: ConfigMap
metadata:
  name: (( object.metadata.name ))-((1 + (1)))
  namespace: (( object.metadata.name ))
  labels: (( object.metadata.labels ))
data:
  quoted: "(( '))' + 'a: b' ))"
  script: echo $\(( 1 + 2 ))
  list: [1, (( size('ab') ))]
---
---
{apiVersion: v1, kind: Node, metadata: {name: second}}
`
	want := []engine.Target{
		{Object: parse[engine.Object](t, `{apiVersion: v1, kind: ConfigMap, metadata: {name: shop-2, namespace: shop, labels: {tier: new}},
			data: {quoted: "))a: b", script: "echo $(( 1 + 2 ))", list: [1, 2]}}`)},
		{Object: parse[engine.Object](t, "{apiVersion: v1, kind: Node, metadata: {name: second}}")},
	}
	for _, text := range []string{template, "\ufeff" + strings.ReplaceAll(template, "\n", "\r\n")} {
		equal(t, want, generate(t, newCluster(t), templating(text)).Targets)
	}

	const named = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a(( [1] ))\n"
	expect(t, generate(t, newCluster(t), templating(named)), engine.Error, "must evaluate to a string, number or bool")
	plain := generate(t, newCluster(t), strings.Replace(templating(named), "cel", "none", 1))
	equal(t, "a(( [1] ))", jsonvalue.Object(plain.Targets[0].Object, "metadata")["name"])
}

func TestNamespacedPoliciesGenerateInTheirNamespace(t *testing.T) {
	const configMap = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: made\n"
	for entry, allowed := range map[string]bool{
		templating(configMap): true,
		expressions("generate", "generator.apply([{'apiVersion': 'v1', 'kind': 'Secret', 'metadata': {'name': 'a'}}])"): true,
		templating(configMap + "  namespace: platform"):                                                                 false,
		templating(strings.Replace(configMap, "ConfigMap", "Node", 1)):                                                  false,
		expressions("generate", "generator.apply(object.metadata.name, [object])"):                                      false,
	} {
		result := run(t, newCluster(t), mustCompile(t, object(t, namespaced+generating, on("pods"), entry)), creating(t, pod))
		if allowed && (len(result.Targets) != 1 || jsonvalue.Object(result.Targets[0].Object, "metadata")["namespace"] != "shop") ||
			!allowed && !errors.Is(result.Err, engine.ErrOutsideNamespace) {
			t.Errorf("%s: got %+v", entry, result)
		}
	}
}

func FuzzSplitPlaceholders(f *testing.F) {
	f.Add(`a (( f(x, '))') )) \(( b`)
	f.Fuzz(func(t *testing.T, text string) {
		if literals, expressions, err := splitPlaceholders(text); err == nil && len(literals) != len(expressions)+1 {
			t.Errorf("got %q around %q", literals, expressions)
		}
		escaped := strings.ReplaceAll(text, "((", `\((`)
		if literals, _, err := splitPlaceholders(escaped); err != nil || len(literals) != 1 || literals[0] != text {
			t.Errorf("%q came back as %q, %v", escaped, literals, err)
		}
	})
}

func TestNamespacedPoliciesCannotComputeTheTTLLabel(t *testing.T) {
	for key, allowed := range map[string]bool{"'cleanup.kyverno.io/ttl'": true, "'cleanup.kyverno.io/' + 'ttl'": false} {
		entry := expressions("generate", "generator.apply([{'apiVersion': dyn('v1'), 'kind': dyn('Secret'), 'metadata': dyn({'name': dyn('a'), 'labels': dyn({"+key+": '1s'})})}])")
		result := run(t, newCluster(t), mustCompile(t, object(t, namespaced+generating, on("pods"), entry)), creating(t, pod))
		if allowed && len(result.Targets) != 1 || !allowed && (len(result.Targets) > 0 || !strings.Contains(result.Message, "names that label")) {
			t.Errorf("%s: got %+v", key, result)
		}
	}
}
