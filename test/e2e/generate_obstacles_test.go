package e2e

import (
	"fmt"
	"net"
	"sync/atomic"

	"pawl/pkg/api"
)

// stall holds up the writes that a rule and a label select, with a webhook that does not answer until release is
// called. reached checks that a write is held.
func (g generating) stall(rule, label string) (reached func() error, release func()) {
	g.t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		g.t.Fatal(err)
	}
	release = func() { _ = listener.Close() }
	g.t.Cleanup(release)
	var stalled atomic.Bool
	go func() {
		for {
			call, err := listener.Accept()
			if err != nil {
				return
			}
			defer call.Close()
			stalled.Store(true)
		}
	}()
	g.Apply(fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: silent}
webhooks:
- name: silent.example.com
  clientConfig: {url: "https://%s"}
  rules: [{apiGroups: [""], apiVersions: [v1], %s}]
  objectSelector: {matchLabels: {%s}}
  failurePolicy: Ignore
  timeoutSeconds: 30
  sideEffects: None
  admissionReviewVersions: [v1]
`, listener.Addr(), rule, label))
	return func() error {
		if !stalled.Load() {
			return fmt.Errorf("no write has reached %s", listener.Addr())
		}
		return nil
	}, release
}

// stalledFanOut holds up every update of a clone.
func stalledFanOut(g generating) {
	const clones = 8
	reached, release := g.stall("operations: [UPDATE], resources: [configmaps]", "generate.kyverno.io/policy-name: fanned")
	g.RestartWith(api.Generator, append([]string{"--sync-workers=1"}, quickGenerator...)...)
	g.create("{apiVersion: v1, kind: ConfigMap, metadata: {namespace: default, name: fanned}, data: {edition: first}}")
	g.Apply(perNamespacePolicy("fanned", "synchronize: true, clone: {namespace: default, name: fanned}"))
	g.burst("fanned", clones, func(int) {})
	allHave := func(edition string) func() error {
		return func() error {
			for i := range clones {
				if err := g.Has("ConfigMap", fmt.Sprint("fanned-", i), "welcome", edition, "data", "edition")(); err != nil {
					return err
				}
			}
			return nil
		}
	}
	g.Eventually(allHave("first"))

	g.Patch("ConfigMap", "default", "fanned", `{"data":{"edition":"second"}}`)
	g.Eventually(reached)
	g.CreateNamespace("fanned-late")
	g.Eventually(g.Has("ConfigMap", "fanned-late", "welcome", "second", "data", "edition"))
	if allHave("second")() == nil {
		g.t.Error("the new trigger was served only after the fan-out")
	}
	release()
	g.Eventually(allHave("second"))
	g.RestartWith(api.Generator, quickGenerator...)
}

// terminatingNamespace has a trigger outlive the namespace of its target.
func terminatingNamespace(g generating) {
	g.CreateNamespace("doomed")
	g.create("{apiVersion: v1, kind: ConfigMap, metadata: {namespace: doomed, name: anchor, finalizers: [example.com/hold]}}")
	g.Apply(`
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: outposts}
spec:
  rules:
  - name: outpost
    match: {any: [{resources: {kinds: [Namespace], names: ["outpost-*"]}}]}
    generate: {apiVersion: v1, kind: ConfigMap, name: "{{request.object.metadata.name}}", namespace: doomed, synchronize: true, ` + homeData + `}
`)
	g.CreateNamespace("outpost-early")
	g.WaitFor("ConfigMap", "doomed", "outpost-early")
	g.Delete("Namespace", "", "doomed")
	g.Eventually(g.Absent("ConfigMap", "doomed", "outpost-early"))
	g.CreateNamespace("outpost-late")
	g.drain()
	g.Eventually(g.requestCount("outposts", 2))
	g.Eventually(g.failing("outposts", "being terminated"))
	g.Eventually(g.hasEvent("outpost-late", "outpost-late", "PolicyError"))

	g.t.Log("The work waits until the namespace is back.")
	g.Patch("ConfigMap", "doomed", "anchor", `{"metadata":{"finalizers":null}}`)
	g.Eventually(g.Absent("Namespace", "", "doomed"))
	g.CreateNamespace("doomed")
	g.WaitFor("ConfigMap", "doomed", "outpost-early")
	g.WaitFor("ConfigMap", "doomed", "outpost-late")
	g.Eventually(g.requestCount("outposts", 0))
	g.Delete("ClusterPolicy", "", "outposts")
}

// unlistedTriggers has a source appear for a trigger that has no target yet, so that only a list can find it.
func unlistedTriggers(g generating) {
	mayList := func(may bool) {
		g.grant("borrowers", "scheduling.k8s.io", "priorityclasses", map[bool]string{true: "get, list, watch", false: "get"}[may])
		g.Eventually(g.may("list", "priorityclasses", may))
	}
	lendWhileForbidden := func(name string) {
		g.drain()
		mayList(false)
		g.create("{apiVersion: v1, kind: ConfigMap, metadata: {namespace: lender, labels: {lent: 'yes'}, name: " + name + "}}")
	}
	g.CreateNamespace("lender", "borrower")
	mayList(true)
	g.Apply(`
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: loans}
spec:
  rules:
  - name: lend
    match: {any: [{resources: {kinds: [PriorityClass], names: [reader]}}]}
    generate: {namespace: borrower, synchronize: true, cloneList: {namespace: lender, kinds: [v1/ConfigMap], selector: {matchLabels: {lent: "yes"}}}}
`)
	nextSecond()
	g.create("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: reader}, value: 1}")
	lendWhileForbidden("atlas")
	g.Eventually(g.hasEvent("default", "loans", "PolicyError"))
	mayList(true)
	g.WaitFor("ConfigMap", "borrower", "atlas")

	g.t.Log("A list that keeps failing is left to the periodic pass.")
	g.restartGenerator("--max-retry-delay=100ms")
	g.Delete("ConfigMap", "borrower", "atlas")
	g.WaitFor("ConfigMap", "borrower", "atlas") // the replica leads, so the next source is news to it
	lendWhileForbidden("novel")
	g.Eventually(g.counted(1, "pawl_controller_reconciles_total", "controller=sources", "outcome=abandoned"))
	g.Delete("ClusterPolicy", "", "loans")
	g.restartGenerator()
}
