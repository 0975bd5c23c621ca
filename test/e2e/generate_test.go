package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pawl/pkg/api"
	"pawl/pkg/bus"
	"pawl/pkg/generaterequest"
	"pawl/pkg/kube"
	"pawl/test/harness"
)

// quickGenerator shrinks the generator's waits. The periodic pass stays off, so that it cannot cover for a watch.
var quickGenerator = []string{"--confirm-timeout=8s", "--max-retry-delay=2s", "--mark-interval=1s", "--lease-duration=4s"}

// generating is a sandbox for tests of the generator.
type generating struct {
	*harness.Cluster
	t *testing.T
}

func generatorSandbox(t *testing.T, replicas int) generating {
	return generating{harness.Private(t, harness.Options{
		Services: []string{api.Intake, api.Generator, api.Status}, Audit: true,
		Replicas: map[string]int{api.Generator: replicas}, Flags: map[string][]string{api.Generator: quickGenerator},
	}), t}
}

// step runs a subtest in the same sandbox.
func (g generating) step(name string, run func(generating)) {
	g.t.Run(name, func(t *testing.T) { run(generating{g.With(t), t}) })
}

// perNamespacePolicy gives each namespace called NAME-* a ConfigMap. more is added to the generate block.
func perNamespacePolicy(name, more string) string {
	return fmt.Sprintf(`
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: %[1]s}
spec:
  rules:
  - name: welcome-card
    match: {any: [{resources: {kinds: [Namespace], names: ["%[1]s-*"]}}]}
    generate: {apiVersion: v1, kind: ConfigMap, name: welcome, namespace: "{{request.object.metadata.name}}", %[2]s}
`, name, more)
}

const homeData = `data: {data: {home: "{{request.object.metadata.name}}"}}`

func (g generating) welcomed(namespace string) func() error {
	return g.Has("ConfigMap", namespace, "welcome", namespace, "data", "home")
}

func (g generating) create(manifest string) {
	g.t.Helper()
	if err := g.TryCreate(manifest); err != nil {
		g.t.Fatal(err)
	}
}

func (g generating) uid(kind, namespace, name string) string {
	g.t.Helper()
	return string(g.WaitFor(kind, namespace, name).GetUID())
}

// requests returns the GenerateRequests of one policy, or of all.
func (g generating) requests(policy string) (requests []*generaterequest.GenerateRequest) {
	g.t.Helper()
	for _, object := range g.List("GenerateRequest", g.Namespace) {
		request, err := kube.As[generaterequest.GenerateRequest](&object)
		if err != nil {
			g.t.Fatal(err)
		}
		if policy == "" || request.Spec.Policy == policy {
			requests = append(requests, request)
		}
	}
	return requests
}

func (g generating) requestCount(policy string, want int) func() error {
	return func() error {
		requests := g.requests(policy)
		if len(requests) == want {
			return nil
		}
		var statuses []string
		for _, request := range requests {
			statuses = append(statuses, fmt.Sprint(request.Spec.Resource, " ", request.Status.State, " ", request.Status.Message))
		}
		return fmt.Errorf("%d GenerateRequests, want %d: %q", len(requests), want, statuses)
	}
}

// failing checks that the policy's condition tells of a failure in these words.
func (g generating) failing(policy string, words ...string) func() error {
	return func() error {
		object, err := g.Get("ClusterPolicy", "", policy)
		if err != nil {
			return err
		}
		message := harness.Condition(object, api.ConditionBackgroundWork).Message
		for _, word := range words {
			if !strings.Contains(message, word) {
				return fmt.Errorf("the condition says %q, which lacks %q", message, word)
			}
		}
		return nil
	}
}

// drain waits until the generator's queues are empty, and have stayed so for longer than it defers its checks.
func (g generating) drain() {
	g.t.Helper()
	js := g.JetStream()
	var last uint64
	quietSince := time.Now()
	g.Eventually(func() error {
		var published uint64
		for _, queue := range []bus.Queue{bus.Triggers, bus.Sync} {
			ctx, cancel := context.WithTimeout(g.t.Context(), 5*time.Second)
			stream, err := js.Stream(ctx, queue.Stream)
			cancel()
			if err != nil {
				return err
			}
			if state := stream.CachedInfo().State; state.Msgs > 0 {
				return fmt.Errorf("%s holds %d messages", queue.Stream, state.Msgs)
			}
			published += stream.CachedInfo().State.LastSeq
		}
		if published != last {
			last, quietSince = published, time.Now()
		}
		if time.Since(quietSince) < 700*time.Millisecond {
			return fmt.Errorf("messages keep coming, %d so far", published)
		}
		return nil
	})
}

// resync has the generator make three periodic passes.
func (g generating) resync() {
	g.t.Helper()
	g.RestartWith(api.Generator, append([]string{"--resync-interval=200ms"}, quickGenerator...)...)
	g.Eventually(g.counted(3, "pawl_generator_passes_total"))
	g.RestartWith(api.Generator, quickGenerator...)
	g.drain()
}

func (g generating) counted(least float64, metric string, labels ...string) func() error {
	return func() error {
		if got := g.Metric(api.Generator, metric, labels...); got < least {
			return fmt.Errorf("%s%v is %v, want at least %v", metric, labels, got, least)
		}
		return nil
	}
}

// now fails the test unless every check passes at once.
func (g generating) now(checks ...func() error) {
	g.t.Helper()
	for _, check := range checks {
		if err := check(); err != nil {
			g.t.Error(err)
		}
	}
}

func (g generating) written(resource, namespace, name string, want int) func() error {
	return func() error {
		if got := g.Writes(resource, namespace, name); got != want {
			return fmt.Errorf("Pawl wrote %s %s/%s %d times, want %d", resource, namespace, name, got, want)
		}
		return nil
	}
}

// allowWriting lets the generator write a core resource, through a binding of the given name.
func (g generating) allowWriting(binding, resource string) {
	g.t.Helper()
	g.grant(binding, "", resource, "get, list, watch, create, update, patch, delete")
}

// grant gives the generator these verbs on a resource, in place of what the binding gave before.
func (g generating) grant(binding, group, resource, verbs string) {
	g.t.Helper()
	g.Apply(fmt.Sprintf(`
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: %[1]s}
rules: [{apiGroups: [%[2]q], resources: [%[3]s], verbs: [%[4]s]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: %[1]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[1]s}
subjects: [{kind: ServiceAccount, namespace: %[5]s, name: kyverno-background-controller}]
`, binding, group, resource, verbs, g.Namespace))
}

// may checks whether the API server lets the generator use a verb on a resource.
func (g generating) may(verb, resource string, want bool) func() error {
	answer := "no"
	if want {
		answer = "yes"
	}
	return func() error {
		if out, _ := g.Run("kubectl", "auth", "can-i", verb, resource, "--all-namespaces", "--as=system:serviceaccount:"+g.Namespace+":kyverno-background-controller"); !strings.HasPrefix(out, answer) {
			return fmt.Errorf("can-i says %q", out)
		}
		return nil
	}
}

// deleteAndWait deletes an object and waits until it is gone or replaced.
func (g generating) deleteAndWait(kind, namespace, name string) {
	g.t.Helper()
	uid := g.uid(kind, namespace, name)
	g.Delete(kind, namespace, name)
	g.Eventually(func() error {
		if object, err := g.Client(kind, namespace).Get(g.t.Context(), name, metav1.GetOptions{}); err == nil && string(object.GetUID()) == uid {
			return fmt.Errorf("%s %s is still there", kind, name)
		}
		return nil
	})
}

func TestGenerateFromAdmission(t *testing.T) {
	t.Parallel()
	g := generatorSandbox(t, 1)
	g.step("an update that starts to match", updateStartsToMatch)
	g.step("writes that are never stored", unstoredWrites)
	g.step("a message delivered twice", deliveredTwice)
	g.step("a corrupt message", corruptMessage)
	g.step("retention", retainedRequests)
	g.step("DELETE and subresources", requestsWithSnapshots)
	g.step("mutate existing", mutateExisting)
	g.step("NATS down", generateWithoutNATS)
}

func TestGenerateFailures(t *testing.T) {
	t.Parallel()
	g := generatorSandbox(t, 1)
	g.step("a missing permission", missingPermission)
	g.step("odd and large input", oddInput)
	g.step("two rules with one target", contestedTarget)
	g.step("a late source", lateSource)
	g.step("a terminating namespace", terminatingNamespace)
	g.step("a field that the kind does not have", misspeltField)
	g.step("an outage that a default hides", hiddenOutage)
	g.step("a failed access review", failedAccessReview)
	g.step("a forged record", forgedRecord)
	g.step("a user's object of the target's name", usersObject)
	g.step("rights that go with the policy", rightsGoWithPolicy)
	g.step("a new source while triggers cannot be listed", unlistedTriggers)
	g.step("a new trigger during a stalled fan-out", stalledFanOut)
}

func TestGenerateSync(t *testing.T) {
	t.Parallel()
	g := generatorSandbox(t, 1)
	g.step("editing and replacing a policy", policyEdits)
	g.step("editing a rule's name and match", editsInPlace)
	g.step("defaults, co-owners and immutable fields", noLoops)
	g.step("random output", randomOutput)
	g.step("GitOps tools", noDrift)
	g.step("a list of sources", clonedList)
	g.step("the requester", recordedRequester)
	g.step("long names and copies", exactOwners)
	g.step("others' metadata on clones", othersMetadata)
	g.step("adoption", adoption)
	g.step("uninstalling the CRDs", removedDefinitions)
}
