package e2e

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"pawl/pkg/api"
	"pawl/test/harness"
)

func TestGenerateActsOnTheRightWrites(t *testing.T) {
	t.Parallel()
	g := generatorSandbox(t, 1)
	g.step("a denied update between stored ones", deniedAmongStoredUpdates)
	g.step("a denied delete before a stored one", deniedDelete)
	g.step("a denied delete while a stored one is under way", overlappingDeletes)
	g.step("conditions on a Secret's former values", formerSecretValues)
	g.step("rules that feed on their own output", ownOutput)
	g.step("a chain of generated triggers", endlessChain)
	g.step("loops of updates", updateLoops)
	g.step("a deleted mark and key", deletedMark)
	g.step("a key from the mark", keyFromTheMark)
	g.step("a lost store and key after a deleted mark", lossesAfterDeletedMark)
}

func TestGenerateKeepsToEachNamespacesShare(t *testing.T) {
	t.Parallel()
	g := generatorSandbox(t, 1)
	g.step("slow lookups in one namespace", slowTenant)
	g.step("a failure for each update", failingForEachUpdate)
	g.step("failures before the bus hangs", failuresBeforeAnOutage)
	g.step("mutations that fail for one target", partlyFailingMutations)
	g.step("a namespace that intake exempts", exemptNamespace)
}

func configMapIn(namespace, name string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {namespace: %s, name: %s}}", namespace, name)
}

// onConfigMaps is a Policy with one rule for each body, all matching the ConfigMaps of some names.
func onConfigMaps(namespace, policy, names string, bodies ...string) string {
	text := fmt.Sprintf("apiVersion: kyverno.io/v1\nkind: Policy\nmetadata: {namespace: %s, name: %s}\nspec:\n  background: false\n  rules:\n", namespace, policy)
	for i, body := range bodies {
		text += fmt.Sprintf("  - {name: r%d, match: {any: [{resources: {kinds: [ConfigMap], names: [%q]}}]}, %s}\n", i, names, body)
	}
	return text
}

func (g generating) configMapCount(namespace, prefix string, want int) func() error {
	return func() error {
		var names []string
		for _, object := range g.List("ConfigMap", namespace) {
			if strings.HasPrefix(object.GetName(), prefix) {
				names = append(names, object.GetName())
			}
		}
		if len(names) != want {
			return fmt.Errorf("got %q, want %d of them", names, want)
		}
		return nil
	}
}

func (g generating) braked(namespace, reason string) func() error {
	return func() error {
		if got := harness.Condition(g.WaitFor("Policy", namespace, "loop"), "LoopFree"); got.Reason != reason {
			return fmt.Errorf("the condition is %+v", got)
		}
		return nil
	}
}

func deniedAmongStoredUpdates(g generating) {
	g.CreateNamespace("claims")
	g.create(configMapIn("claims", "claim"))
	g.Apply(`
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: receipts}
spec:
  background: false
  rules:
  - name: receipt
    match: {any: [{resources: {kinds: [ConfigMap], namespaces: [claims], names: [claim], operations: [UPDATE]}}]}
    generate: {apiVersion: v1, kind: ConfigMap, namespace: claims, name: "for-{{ request.userInfo.username }}", data: {}}
---
` + onConfigMaps("claims", "refuse", "claim", `validate: {failureAction: Enforce, allowExistingViolations: false, pattern: {data: {by: "!denied"}}}`))
	claim := func(user, value string) {
		g.t.Helper()
		out, err := g.Run("kubectl", "-n", "claims", "patch", "configmap", "claim", "--as="+user, "--as-group=system:masters", "-p", `{"data":{"by":"`+value+`"}}`)
		if (err != nil) != (value == "denied") {
			g.t.Fatalf("%s: %v: %s", user, err, out)
		}
	}
	g.Stop(api.Generator)
	claim("overwritten", "one")
	claim("denied", "denied")
	claim("between", "two")
	claim("last", "three")
	claim("unchanged", "three")
	g.Start(api.Generator)
	g.drain()
	g.now(g.Absent("ConfigMap", "claims", "for-denied"), g.configMapCount("claims", "for-unchanged", 1), g.configMapCount("claims", "for-", 4), g.requestCount("", 0))
	g.Delete("ClusterPolicy", "", "receipts")
}

func deniedDelete(g generating) {
	g.CreateNamespace("bins")
	onDelete := func(policy, body string) string {
		return strings.Replace(onConfigMaps("bins", policy, "item-*", body), "names:", "operations: [DELETE], names:", 1)
	}
	g.Apply(onDelete("refuse", `validate: {failureAction: Enforce, deny: {conditions: {all: [{key: "{{ request.userInfo.username }}", operator: Equals, value: denied}]}}}`) + "---\n" +
		onDelete("receipt", `generate: {apiVersion: v1, kind: ConfigMap, namespace: bins, name: "by-{{ request.userInfo.username }}-{{ request.name }}", data: {}}`))
	deleteTwice := func(name string) {
		g.create(configMapIn("bins", name))
		for _, user := range []string{"denied", "allowed"} {
			nextSecond()
			if out, err := g.Run("kubectl", "-n", "bins", "delete", "configmap", name, "--as="+user, "--as-group=system:masters"); (err != nil) != (user == "denied") {
				g.t.Fatalf("%s: %v: %s", user, err, out)
			}
		}
	}
	deleteTwice("item-seen")
	g.WaitFor("ConfigMap", "bins", "by-allowed-item-seen")
	g.Stop(api.Generator)
	deleteTwice("item-unseen")
	g.Start(api.Generator)
	g.WaitFor("ConfigMap", "bins", "by-allowed-item-unseen")
	g.Eventually(g.requestCount("", 0))
	g.now(g.configMapCount("bins", "by-", 2))
}

func overlappingDeletes(g generating) {
	g.CreateNamespace("race")
	g.create("{apiVersion: v1, kind: ConfigMap, metadata: {namespace: race, name: prize, labels: {pace: slow}}}")
	// The refusal comes from another webhook than the one that reports the work.
	g.Apply(`
apiVersion: policies.kyverno.io/v1
kind: NamespacedValidatingPolicy
metadata: {namespace: race, name: refuse}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [DELETE]}]}
  validations: [{expression: request.userInfo.username != 'denied'}]
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: race}
spec:
  background: false
  rules:
  - name: receipt
    match: {any: [{resources: {kinds: [ConfigMap], namespaces: [race], names: [prize], operations: [DELETE]}}]}
    generate: {apiVersion: v1, kind: ConfigMap, namespace: race, name: "by-{{ request.userInfo.username }}", data: {}}
`)
	reached, release := g.stall("operations: [DELETE], resources: [configmaps]", "pace: slow")
	g.Eventually(func() error {
		ctx, cancel := context.WithTimeout(g.t.Context(), time.Second)
		defer cancel()
		_ = g.Typed.CoreV1().ConfigMaps("race").Delete(ctx, "prize", metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}) // it times out once the webhook is in force
		return reached()
	})
	var deletes sync.WaitGroup
	defer deletes.Wait()
	defer release()
	for i, user := range []string{"allowed", "denied"} {
		config := rest.CopyConfig(g.Config)
		config.Impersonate = rest.ImpersonationConfig{UserName: user, Groups: []string{"system:masters"}}
		nextSecond()
		deletes.Go(func() {
			err := kubernetes.NewForConfigOrDie(config).CoreV1().ConfigMaps("race").Delete(g.t.Context(), "prize", metav1.DeleteOptions{})
			if (err != nil) != (user == "denied") {
				g.t.Errorf("%s: %v", user, err)
			}
		})
		g.Eventually(g.requestCount("race", i+1))
	}
	release()
	deletes.Wait()
	g.Eventually(g.hasEvent("default", "race", "PolicyError"))
	g.Eventually(g.requestCount("race", 0))
	g.now(g.Absent("ConfigMap", "race", "by-allowed"))
	g.Delete("ClusterPolicy", "", "race")
}

func formerSecretValues(g generating) {
	g.CreateNamespace("rotation")
	g.allowWriting("rotation", "secrets")
	g.Eventually(g.may("list", "secrets", true))
	g.create(configMapIn("rotation", "log"))
	g.create("{apiVersion: v1, kind: Secret, metadata: {namespace: rotation, name: key}, stringData: {key: one}}")
	g.Apply(`
apiVersion: kyverno.io/v1
kind: Policy
metadata: {namespace: rotation, name: classic}
spec:
  rules:
  - name: note
    match: {any: [{resources: {kinds: [Secret], operations: [UPDATE]}}]}
    preconditions: {all: [{key: "{{ request.object.data.key }}", operator: NotEquals, value: "{{ request.oldObject.data.key }}"}]}
    mutate: {targets: [{apiVersion: v1, kind: ConfigMap, namespace: rotation, name: log}], patchStrategicMerge: {data: {classic: rotated}}}
  - name: with-a-default
    match: {any: [{resources: {kinds: [Secret], operations: [UPDATE]}}]}
    preconditions: {all: [{key: "{{ request.object.data.key || '' }}", operator: NotEquals, value: "{{ request.oldObject.data.key || '' }}"}]}
    mutate: {targets: [{apiVersion: v1, kind: ConfigMap, namespace: rotation, name: log}], patchStrategicMerge: {data: {defaulted: rotated}}}
  - name: for-the-target
    match: {any: [{resources: {kinds: [Secret], operations: [UPDATE]}}]}
    mutate:
      targets:
      - {apiVersion: v1, kind: ConfigMap, namespace: rotation, name: log, preconditions: {all: [{key: "{{ request.object.data }}", operator: NotEquals, value: "{{ request.oldObject.data }}"}]}}
      patchStrategicMerge: {data: {nested: rotated}}
---
apiVersion: policies.kyverno.io/v1
kind: NamespacedMutatingPolicy
metadata: {namespace: rotation, name: cel}
spec:
  evaluation: {mutateExisting: {enabled: true}}
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [UPDATE]}]}
  matchConditions: [{name: rotated, expression: object.data != oldObject.data}]
  targetMatchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], resourceNames: [log]}]}
  mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{data: {'cel': 'rotated'}}"}}]
`)
	g.Patch("Secret", "rotation", "key", `{"metadata":{"labels":{"a":"b"}}}`)
	g.drain()
	g.now(g.written("configmaps", "rotation", "log", 0), g.requestCount("", 0))
	g.Patch("Secret", "rotation", "key", `{"stringData":{"key":"two"}}`)
	for _, rule := range []string{"classic", "defaulted", "cel", "nested"} {
		g.Eventually(g.Has("ConfigMap", "rotation", "log", "rotated", "data", rule))
	}
}

func copyNamed(namespace, suffix, more string) string {
	return fmt.Sprintf(`generate: {apiVersion: v1, kind: ConfigMap, namespace: %s, name: "{{ request.object.metadata.name }}%s", %s}`, namespace, suffix, more)
}

func ownOutput(g generating) {
	g.CreateNamespace("feed")
	g.create(configMapIn("feed", "app"))
	const existing = "synchronize: true, generateExisting: true, data: {}"
	g.Apply(onConfigMaps("feed", "copies", "app*", copyNamed("feed", "-a", existing), copyNamed("feed", "-b", existing)) + "---\n" +
		onConfigMaps("feed", "fill-in", "token", copyNamed("feed", "", `synchronize: true, data: {data: {value: "{{ random('[a-z]{12}') }}"}}`)))
	g.create(configMapIn("feed", "token"))
	g.Eventually(g.configMapCount("feed", "app-", 2))
	g.drain()
	value := harness.Field(g.WaitFor("ConfigMap", "feed", "token"), "data", "value")
	g.resync()
	if value == "" {
		g.t.Error("the token was not filled in")
	}
	g.now(g.configMapCount("feed", "app-", 2), g.Has("ConfigMap", "feed", "token", value, "data", "value"))
}

func endlessChain(g generating) {
	g.CreateNamespace("chain")
	g.Apply(onConfigMaps("chain", "loop", "link*", "skipBackgroundRequests: false, "+copyNamed("chain", "-x", "data: {}")))
	g.create(configMapIn("chain", "link"))
	g.Eventually(g.braked("chain", "ChainTooDeep"))
	g.drain()
	g.now(g.configMapCount("chain", "link-", 5), g.requestCount("", 0))
}

// updateLoops has rules count up for ever: on admission, on an object with no managedFields, and through the watches.
func updateLoops(g generating) {
	const next = `{data: {count: "{{ to_string(add(to_number(request.object.data.count || '0'), ` + "`1`" + `)) }}"}}`
	counting := func(namespace string) string {
		return onConfigMaps(namespace, "loop", "a", "skipBackgroundRequests: false, mutate: {targets: [{apiVersion: v1, kind: ConfigMap, name: a, namespace: "+namespace+"}], patchStrategicMerge: "+next+"}")
	}
	pass := func(from, to string) string {
		return `preconditions: {all: [{key: "{{ request.object.metadata.name }}", operator: Equals, value: ` + from + `}]},
    generate: {apiVersion: v1, kind: ConfigMap, namespace: watched, name: ` + to + ", synchronize: true, data: " + next + "}"
	}
	g.CreateNamespace("admitted", "bare", "watched")
	g.Apply(counting("admitted") + "---\n" + counting("bare") + "---\n" + onConfigMaps("watched", "loop", "?", pass("a", "b"), pass("b", "a")))
	g.create(`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: admitted, name: a}, data: {count: "0"}}`)
	g.create(configMapIn("bare", "a"))
	g.create(configMapIn("watched", "a"))
	g.WaitFor("ConfigMap", "watched", "b")
	g.Patch("ConfigMap", "watched", "b", `{"metadata":{"labels":{"seen":"by-admission"}}}`)
	for _, namespace := range []string{"admitted", "bare", "watched"} {
		g.Eventually(g.braked(namespace, "UpdateLoop"))
	}
	began, before := time.Now(), g.Metric(api.Generator, "pawl_generator_writes_total")
	g.drain()
	if more := g.Metric(api.Generator, "pawl_generator_writes_total") - before; more > 4*(2+time.Since(began).Seconds()/10) {
		g.t.Errorf("%v more writes in %s", more, time.Since(began))
	}
	for _, namespace := range []string{"admitted", "bare", "watched"} {
		g.Delete("Policy", namespace, "loop")
	}
	g.Eventually(g.requestCount("", 0))
}

// partlyFailingMutations has two rules append to two targets, of which one refuses for a while.
func partlyFailingMutations(g generating) {
	appending := func(key string) string {
		return fmt.Sprintf(`mutate: {targets: [{apiVersion: v1, kind: ConfigMap, namespace: tally, name: "list-*"}], patchStrategicMerge: {data: {%s: "{{ target.data.%[1]s || '' }}x"}}}`, key)
	}
	g.CreateNamespace("tally")
	g.create(configMapIn("tally", "list-open"))
	g.create("{apiVersion: v1, kind: ConfigMap, metadata: {namespace: tally, name: list-shut}, immutable: true}")
	g.Apply(onConfigMaps("tally", "append", "go", appending("a"), appending("b")))
	retries := g.Metric(api.Generator, "pawl_generator_jobs_total", "origin=request")
	g.create(configMapIn("tally", "go"))
	g.Eventually(g.counted(retries+2, "pawl_generator_jobs_total", "origin=request"))
	g.Delete("ConfigMap", "tally", "list-shut")
	g.Eventually(g.requestCount("", 0))
	g.now(g.Has("ConfigMap", "tally", "list-open", "x", "data", "a"), g.Has("ConfigMap", "tally", "list-open", "x", "data", "b"))
}

// exemptNamespace has generateExisting, the periodic pass and recovery each come across a namespace that admission never sees.
func exemptNamespace(g generating) {
	g.RestartWith(api.Intake, "--exempt-namespaces=walled-out,walled-off")
	g.Eventually(g.Has("ValidatingWebhookConfiguration", "", api.ResourceWebhooksName, "walled-out walled-off "+g.Namespace, "metadata", "annotations", "pawl/exempt-namespaces"))
	g.Apply(perNamespacePolicy("walled", "synchronize: true, generateExisting: true, "+homeData) + "---" + greetingPolicy("walled"))
	g.Eventually(g.markPassed(time.Time{}))
	g.Stop(api.Generator)
	g.CreateNamespace("walled-out", "walled-in")
	g.WipeNATS()
	g.restartGenerator("--resync-interval=200ms")
	g.Eventually(g.allServed("walled", 1))
	g.Eventually(g.counted(2, "pawl_generator_passes_total"))
	g.now(g.Absent("ConfigMap", "walled-out", "welcome"), g.Absent("ConfigMap", "walled-out", "greeting"))

	g.t.Log("Only the periodic pass comes across a later one.")
	g.Eventually(g.counted(1, "pawl_generator_recoveries_total", "cause=stream"))
	g.CreateNamespace("walled-off")
	g.Eventually(g.counted(g.Metric(api.Generator, "pawl_generator_passes_total")+2, "pawl_generator_passes_total"))
	g.now(g.Absent("ConfigMap", "walled-off", "welcome"))
}

const sealKeySecret = "pawl-seal-key"

func deletedMark(g generating) {
	// Once the mark has the latest policy's rule, it has caught up with earlier steps and will stay as it is.
	nextSecond()
	g.Apply(onConfigMaps("default", "latest", "none", "generate: {apiVersion: v1, kind: ConfigMap, namespace: default, name: never, data: {}}"))
	since := fmt.Sprintf(" %d\n", g.WaitFor("Policy", "default", "latest").GetCreationTimestamp().Unix())
	g.Eventually(func() error {
		if rules := harness.Field(g.WaitFor("ConfigMap", g.Namespace, api.RecoveryMarkName), "data", "rules"); !strings.Contains(rules, since) {
			return fmt.Errorf("the mark has no rule since%s%s", since, rules)
		}
		return nil
	})
	g.Eventually(g.markPassed(time.Time{}))
	mark, secret := g.WaitFor("ConfigMap", g.Namespace, api.RecoveryMarkName), g.WaitFor("Secret", g.Namespace, sealKeySecret)
	g.deleteAndWait("ConfigMap", g.Namespace, api.RecoveryMarkName)
	g.deleteAndWait("Secret", g.Namespace, sealKeySecret)
	for _, key := range []string{"stream", "rules", "targets.configmaps"} {
		g.Eventually(g.Has("ConfigMap", g.Namespace, api.RecoveryMarkName, harness.Field(mark, "data", key), "data", key))
	}
	g.Eventually(g.Has("Secret", g.Namespace, sealKeySecret, harness.Field(secret, "data", "seal"), "data", "seal"))
	g.now(g.markPassed(time.Time{}), g.Has("ConfigMap", g.Namespace, api.RecoveryMarkName, "", "data", "seal"))
}

// keyFromTheMark starts from what version 0.1.0 leaves behind.
func keyFromTheMark(g generating) {
	const key, encoded = "earlier", "ZWFybGllcg=="
	inMark := func(want string) func() error {
		return g.Has("ConfigMap", g.Namespace, api.RecoveryMarkName, want, "data", "seal")
	}
	g.Stop(api.Generator)
	g.Delete("Secret", g.Namespace, sealKeySecret)
	g.Patch("ConfigMap", g.Namespace, api.RecoveryMarkName, `{"data":{"seal":"`+key+`"}}`)
	g.Start(api.Generator)
	g.Eventually(g.Has("Secret", g.Namespace, sealKeySecret, encoded, "data", "seal"))
	g.Patch("ConfigMap", g.Namespace, api.RecoveryMarkName, `{"data":{"seal":"made up by a replica of that version"}}`)
	g.Eventually(inMark(key))
	g.RestartWith(api.Generator, append([]string{"--resync-interval=200ms"}, quickGenerator...)...)
	g.Eventually(inMark(""))
	g.now(g.Has("Secret", g.Namespace, sealKeySecret, encoded, "data", "seal"))
}

func lossesAfterDeletedMark(g generating) {
	g.CreateNamespace("orders")
	g.Apply(onConfigMaps("orders", "serve", "order-?", copyNamed("orders", "-copy", "data: {}"),
		copyNamed("orders", "-password", `synchronize: true, data: {data: {value: "{{ random('[a-z]{12}') }}"}}`)))
	g.create(configMapIn("orders", "order-1"))
	password := harness.Field(g.WaitFor("ConfigMap", "orders", "order-1-password"), "data", "value")
	g.Eventually(g.markPassed(g.WaitFor("ConfigMap", "orders", "order-1").GetCreationTimestamp().Time))
	g.deleteAndWait("ConfigMap", g.Namespace, api.RecoveryMarkName)
	g.Eventually(g.markPassed(time.Time{}))
	g.Stop(api.Generator)
	g.create(configMapIn("orders", "order-2"))
	g.Delete("Secret", g.Namespace, sealKeySecret)
	g.WipeNATS()
	g.Start(api.Generator)
	g.WaitFor("ConfigMap", "orders", "order-2-copy")
	g.resync()
	g.now(g.Has("ConfigMap", "orders", "order-1-password", password, "data", "value"))
}
