package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"pawl/pkg/api"
	"pawl/test/harness"
)

// hasEvent checks that an object has an Event with that reason in a namespace.
func (g generating) hasEvent(namespace, name, reason string) func() error {
	return func() error {
		for _, event := range g.List("events", namespace) {
			if harness.Field(&event, "involvedObject", "name") == name && harness.Field(&event, "reason") == reason {
				return nil
			}
		}
		return fmt.Errorf("%s has no %s Event in %s", name, reason, namespace)
	}
}

// warnings applies a manifest as a user does, and returns what kubectl prints.
func (g generating) warnings(manifest string, flags ...string) string {
	g.t.Helper()
	file := filepath.Join(g.t.TempDir(), "manifest.yaml")
	if err := os.WriteFile(file, []byte(manifest), 0o600); err != nil {
		g.t.Fatal(err)
	}
	out, err := g.Run("kubectl", append([]string{"apply", "--server-side", "--force-conflicts", "-f", file}, flags...)...)
	if err != nil {
		g.t.Fatal(out, err)
	}
	return out
}

func editsInPlace(g generating) {
	policy := func(rule, names string, existing bool) string {
		return fmt.Sprintf(`
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: fences}
spec:
  rules:
  - name: %[1]s
    match: {any: [{resources: {kinds: [Namespace], names: [%[2]s]}}]}
    generate: {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, name: deny, namespace: "{{request.object.metadata.name}}",
      synchronize: true, generateExisting: %[3]t, data: {spec: {podSelector: {}}}}
  - name: %[1]s-key
    match: {any: [{resources: {kinds: [Namespace], names: [%[2]s]}}]}
    generate: {apiVersion: v1, kind: Secret, name: key, namespace: "{{request.object.metadata.name}}", synchronize: true, generateExisting: %[3]t, data: {}}
`, rule, names, existing)
	}
	ownedBy := func(rule, namespace string) func() error {
		return g.Has("NetworkPolicy", namespace, "deny", rule, "metadata", "labels", "generate.kyverno.io/rule-name")
	}
	g.Apply(policy("first", "yard-a, yard-b", false))
	g.CreateNamespace("yard-a", "yard-b", "yard-c")
	uid := g.uid("NetworkPolicy", "yard-b", "deny")
	g.Eventually(ownedBy("first", "yard-a"))

	if out := g.warnings(policy("second", "yard-a, yard-b", false)); strings.Contains(out, "Warning") {
		g.t.Errorf("a new name draws a warning: %s", out)
	}
	g.Eventually(ownedBy("second", "yard-a"))
	g.Eventually(ownedBy("second", "yard-b"))

	g.t.Log("Intake may not list Secrets, so it counts those that the rule asks for.")
	const warning = "will delete up to 2 synchronized targets: NetworkPolicy/yard-a/deny, Secret/yard-a/key"
	if out := g.warnings(policy("third", "yard-b, yard-c", true)); !strings.Contains(out, warning) {
		g.t.Errorf("the edit does not say that it %s: %s", warning, out)
	}
	g.Eventually(g.Absent("NetworkPolicy", "yard-a", "deny"))
	g.Eventually(g.Absent("Secret", "yard-a", "key"))
	g.Eventually(ownedBy("third", "yard-b"))
	g.Eventually(ownedBy("third", "yard-c"))
	g.drain()
	g.now(g.Has("NetworkPolicy", "yard-b", "deny", uid, "metadata", "uid"), g.requestCount("fences", 0))

	g.t.Log("Work that waits under the rule's former name is not lost.")
	g.Apply(policy("third", "yard-b, yard-d", false))
	g.Stop(api.Generator)
	g.CreateNamespace("yard-d")
	nextSecond()
	g.Apply(policy("fourth", "yard-b, yard-d, yard-e", false))
	g.Start(api.Generator)
	g.Eventually(ownedBy("fourth", "yard-d"))
	g.Delete("ClusterPolicy", "", "fences")
	g.Eventually(g.Absent("NetworkPolicy", "yard-b", "deny"))
}

func misspeltField(g generating) {
	const policy = `
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: misspelt}
spec:
  rules:
  - name: way-out
    match: {any: [{resources: {kinds: [Namespace], names: [misspelt]}}]}
    generate: {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, name: way-out, namespace: misspelt, generateExisting: true,
      data: {spec: {podSelector: {matchLabels: {app: "{{request.object.metadata.name}}"}}, egress: [{too: [{podSelector: {}}]}]}}}
`
	const cel = `
apiVersion: policies.kyverno.io/v1
kind: GeneratingPolicy
metadata: {name: misspelt}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [namespaces]}]}
  generate:
  - expression: "generator.apply('a', [{'apiVersion': 'v1', 'kind': 'ConfigMap', 'metadata': {'name': 'a', 'lables': {}}, 'data': {'any': 'key'}}])"
  - template: {value: "{apiVersion: v1, kind: LimitRange, metadata: {name: a, namespace: a}, spec: {limits: [{maximum: {}, min: {cpu: 1}}]}}"}
`
	g.CreateNamespace("misspelt")
	g.Eventually(func() error { // intake waits only so long for a schema that it has not loaded yet
		out := g.warnings(cel+"---"+policy, "--dry-run=server")
		for _, field := range []string{"spec.egress[0].too", "metadata.lables", "spec.limits[0].maximum"} {
			if !strings.Contains(out, "has no field "+field) || strings.Count(out, "Warning") != 3 {
				return fmt.Errorf("want 3 warnings, one of them of %s: %s", field, out)
			}
		}
		return nil
	})
	g.Apply(policy)
	g.Eventually(g.failing("misspelt", "spec.egress[0].too"))
	g.now(g.Absent("NetworkPolicy", "misspelt", "way-out"))

	g.t.Log("A field beside all the real ones is no misspelling.")
	g.Apply(strings.Replace(policy, "{too: [{podSelector: {}}]}", "{to: [{ipBlock: {cidr: 10.0.0.0/8, except: [], note: office}}]}", 1))
	g.WaitFor("NetworkPolicy", "misspelt", "way-out")
	g.Delete("ClusterPolicy", "", "misspelt")
}

func hiddenOutage(g generating) {
	g.allowWriting("gate-reader", "podtemplates")
	g.Eventually(g.may("get", "podtemplates", true))
	g.create("{apiVersion: v1, kind: PodTemplate, metadata: {namespace: default, name: gate}, template: {spec: {containers: [{name: a, image: a}]}}}")
	g.Apply(strings.Replace(perNamespacePolicy("gated", "synchronize: true, "+homeData), "    generate:", `
    context: [{name: gate, apiCall: {urlPath: /api/v1/namespaces/default/podtemplates/gate, jmesPath: kind, default: none}}]
    preconditions: {all: [{key: "{{gate}}", operator: Equals, value: PodTemplate}]}
    generate:`, 1))
	g.CreateNamespace("gated-a")
	g.Eventually(g.welcomed("gated-a"))
	g.Delete("ClusterRoleBinding", "", "gate-reader")
	g.Eventually(g.may("get", "podtemplates", false))
	g.Patch("Namespace", "", "gated-a", `{"metadata":{"labels":{"touched":"1"}}}`)
	g.Eventually(g.failing("gated", "is kept", "Forbidden"))
	g.now(g.welcomed("gated-a"))

	g.t.Log("Absence is an answer.")
	g.Delete("PodTemplate", "default", "gate")
	g.allowWriting("gate-reader", "podtemplates")
	g.Eventually(g.Absent("ConfigMap", "gated-a", "welcome"))
	g.Delete("ClusterPolicy", "", "gated")
}

func failedAccessReview(g generating) {
	mayReview := func(may bool) {
		role := g.WaitFor("ClusterRole", "", api.DeploymentName(api.Generator))
		rules, _ := json.Marshal(role.Object["rules"]) // they were decoded from JSON
		from, to := `"subjectaccessreviews"`, `"withheld"`
		if may {
			from, to = to, from
		}
		g.Patch("ClusterRole", "", role.GetName(), `{"rules":`+strings.ReplaceAll(string(rules), from, to)+"}")
		g.Eventually(g.may("create", "subjectaccessreviews", may))
	}
	allowed := " && authorizer.serviceAccount('" + g.Namespace + "', 'kyverno-background-controller').group('').resource('namespaces').check('get').allowed()"
	g.Apply(strings.NewReplacer("'vetted-')", "'vetted-')"+allowed, "spec:", "spec:\n  evaluation: {synchronize: {enabled: true}}").Replace(greetingPolicy("vetted")))
	g.CreateNamespace("vetted-a")
	uid := g.uid("ConfigMap", "vetted-a", "greeting")
	mayReview(false)
	g.Patch("Namespace", "", "vetted-a", `{"metadata":{"labels":{"touched":"1"}}}`)
	g.Eventually(g.hasEvent("vetted-a", "vetted-a", "PolicyError"))
	g.drain()
	g.now(g.Has("ConfigMap", "vetted-a", "greeting", uid, "metadata", "uid"))
	g.Eventually(g.requestCount("vetted", 1))
	mayReview(true)
	g.Eventually(g.requestCount("vetted", 0))
	g.Delete("GeneratingPolicy", "", "vetted")
}

func forgedRecord(g generating) {
	g.Apply(perNamespacePolicy("forged", "synchronize: true, "+homeData))
	g.CreateNamespace("forged-a")
	held := g.WaitFor("ConfigMap", "forged-a", "welcome").GetAnnotations()["pawl/generated"]
	forged, _ := json.Marshal(strings.Replace(held, "forged-a/welcome", "forged-a/precious", 1))
	g.create("{apiVersion: v1, kind: ConfigMap, metadata: {namespace: forged-a, name: precious}}")
	g.Patch("ConfigMap", "forged-a", "precious", fmt.Sprintf(`{"metadata":{"labels":{"pawl/synchronized":"true"},"annotations":{"pawl/generated":%s}}}`, forged))
	g.Delete("ClusterPolicy", "", "forged")
	g.Eventually(g.Absent("ConfigMap", "forged-a", "welcome"))
	g.Eventually(g.hasEvent("forged-a", "precious", "TargetLeftBehind"))
	g.now(g.written("configmaps", "forged-a", "precious", 0))
}

func usersObject(g generating) {
	g.CreateNamespace("lodger-a")
	g.create("{apiVersion: v1, kind: ConfigMap, metadata: {namespace: lodger-a, name: welcome}, data: {home: mine}}")
	g.Apply(`
apiVersion: policies.kyverno.io/v1
kind: GeneratingPolicy
metadata: {name: lodger}
spec:
  evaluation: {synchronize: {enabled: true}, generateExisting: {enabled: true}}
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [namespaces], resourceNames: [lodger-a]}]}
  generate: [{template: {value: "{apiVersion: v1, kind: ConfigMap, metadata: {name: welcome, namespace: lodger-a}}"}}]
`)
	g.Eventually(g.requestCount("lodger", 1))
	g.Delete("GeneratingPolicy", "", "lodger")
	g.Eventually(g.requestCount("lodger", 0))
	g.now(g.written("configmaps", "lodger-a", "welcome", 0))

	g.Apply(perNamespacePolicy("lodger", "synchronize: true, generateExisting: true, "+homeData))
	g.Eventually(g.welcomed("lodger-a"))
	g.Eventually(g.hasEvent("lodger-a", "welcome", "TargetTakenOver"))
	g.Delete("ClusterPolicy", "", "lodger")
}

func rightsGoWithPolicy(g generating) {
	g.allowWriting("badge-writer", "replicationcontrollers")
	g.Apply(strings.Replace(perNamespacePolicy("badge", `synchronize: true,
      data: {spec: {replicas: 0, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}}`), "ConfigMap", "ReplicationController", 1))
	g.CreateNamespace("badge-a")
	g.WaitFor("ReplicationController", "badge-a", "welcome")
	g.drain()
	g.Delete("ClusterRole", "", "badge-writer")
	g.Eventually(g.may("delete", "replicationcontrollers", false))
	g.Delete("ClusterPolicy", "", "badge")
	g.Eventually(g.hasEvent("badge-a", "welcome", "TargetLeftBehind"))
	g.drain()
	g.now(g.requestCount("badge", 0))
}
