package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"pawl/pkg/api"
	"pawl/test/harness"
)

func tenantPolicy(namespace, name, spec, kinds, body string) string {
	return fmt.Sprintf(`{apiVersion: kyverno.io/v1, kind: Policy, metadata: {namespace: %s, name: %s}, spec: {%s
  rules: [{name: only, match: {any: [{resources: {kinds: [%s], names: ["t-*"]}}]}, %s}]}}`, namespace, name, spec, kinds, body)
}

func TestATenantCostsOthersNothing(t *testing.T) {
	t.Parallel()
	var waiting atomic.Int32
	release := make(chan struct{})
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		waiting.Add(1)
		defer waiting.Add(-1)
		select {
		case <-release:
			_, _ = fmt.Fprint(w, `"stop"`)
		case <-r.Context().Done():
		}
	}))
	t.Cleanup(service.Close)
	c := harness.Private(t, harness.Options{
		Services: []string{api.Intake, api.Status, api.Reports}, Config: map[string]string{"allowedServices": service.URL},
		Flags: map[string][]string{api.Reports: quickReports, api.Intake: {"--max-concurrent-reviews=4"}},
	})
	create := func(kind, namespace, name string) error {
		return c.TryCreate(fmt.Sprintf("{apiVersion: v1, kind: %s, metadata: {namespace: %s, name: %s}}", kind, namespace, name))
	}
	reported := func(namespace, name string) func() error {
		return func() error {
			if !strings.Contains(fmt.Sprint(c.List("PolicyReport", namespace)), "name:"+name+" ") {
				return fmt.Errorf("no result for %s/%s", namespace, name)
			}
			return nil
		}
	}

	t.Log("Slow lookups, on admission and in the scan, leave another namespace its verdicts and reports.")
	c.CreateNamespace("noisy", "quiet")
	const objects = 20
	for i := range objects {
		wantAllowed(t, create("ConfigMap", "noisy", fmt.Sprintf("t-%02d", i)))
	}
	c.Apply(tenantPolicy("quiet", "guard", "", "Secret", anyLabelRule))
	c.Apply(tenantPolicy("quiet", "audit", "admission: false,", "ConfigMap", strings.Replace(anyLabelRule, "Enforce", "Audit", 1)))
	c.Apply(tenantPolicy("noisy", "slow", "webhookConfiguration: {timeoutSeconds: 30},", "ConfigMap", `context: [{name: reply, apiCall: {service: {url: "`+service.URL+`"}}}],
  validate: {failureAction: Audit, deny: {conditions: {all: [{key: "{{reply}}", operator: Equals, value: stop}]}}}`))
	var flood sync.WaitGroup
	for i := range objects {
		flood.Go(func() { wantAllowed(t, create("ConfigMap", "noisy", fmt.Sprint("t-new-", i))) })
	}
	c.Eventually(func() error {
		if got := waiting.Load(); got <= objects {
			return fmt.Errorf("only %d lookups are under way", got)
		}
		return nil
	})
	wantRefusal(t, create("Secret", "quiet", "t-bad"), "needs a label")
	wantAllowed(t, create("ConfigMap", "quiet", "t-late"))
	c.Eventually(reported("quiet", "t-late"))
	close(release)
	flood.Wait()
	c.Eventually(reported("noisy", fmt.Sprint("t-", objects-1)))

	t.Log("A namespace with mutations of its own still gets the cluster's, once.")
	c.Apply(policyWith("t-once", "", "ConfigMap, Namespace", `mutate: {patchStrategicMerge: {metadata: {labels: {seen: "{{ request.object.metadata.labels.seen || '' }}x"}}}}`))
	c.Apply(tenantPolicy("quiet", "own", "", "ConfigMap, Secret", `mutate: {patchStrategicMerge: {metadata: {labels: {a: b}}}}`))
	c.CreateNamespace("t-once")
	for _, namespace := range []string{"quiet", "t-once"} {
		wantAllowed(t, create("ConfigMap", namespace, "t-once"))
		c.Eventually(c.Has("ConfigMap", namespace, "t-once", "x", "metadata", "labels", "seen"))
	}
	wantAllowed(t, create("Secret", "quiet", "t-mended"))

	t.Log("A policy whose derived rules would not fit into etcd beside it still turns Ready.")
	images := strings.Repeat("registry.example.com/app@sha256:"+strings.Repeat("0", 64)+",", 6000)
	c.Apply(`{apiVersion: kyverno.io/v1, kind: Policy, metadata: {namespace: noisy, name: large}, spec: {background: false, rules: [{name: only,
  match: {any: [{resources: {kinds: [Pod]}}]}, validate: {failureAction: Enforce,
  deny: {conditions: {all: [{key: "{{request.object.spec.containers[].image}}", operator: AnyNotIn, value: [` + images + `]}]}}}}]}}`)

	t.Log("Namespaces with many different kinds are each called for their own only.")
	kinds, policies := []string{"Secret", "ServiceAccount", "LimitRange", "ResourceQuota", "Endpoints"}, []string{}
	const namespaces = 20
	for i := 1; i <= namespaces; i++ {
		var own []string
		for bit, kind := range kinds {
			if i&(1<<bit) != 0 {
				own = append(own, kind)
			}
		}
		c.CreateNamespace(fmt.Sprint("n", i))
		policies = append(policies, tenantPolicy(fmt.Sprint("n", i), "p",
			`background: false, webhookConfiguration: {matchConditions: [{name: c, expression: "request.name != 't-exempt'"}]},`, strings.Join(own, ","), anyLabelRule))
	}
	c.Apply(strings.Join(policies, "\n---\n"))
	if stored := c.WaitFor("ValidatingWebhookConfiguration", "", api.ResourceWebhooksName); !strings.Contains(fmt.Sprint(stored), "pawl/own-writes-only") {
		t.Error("no webhooks were merged")
	}
	for i := 1; i <= namespaces; i += 2 {
		wantRefusal(t, create("Secret", fmt.Sprint("n", i), "t-bad"), "needs a label")
		wantAllowed(t, create("Secret", fmt.Sprint("n", i), "t-exempt"))
	}
	c.Stop(api.Intake)
	for i := 2; i <= namespaces; i += 2 {
		wantAllowed(t, create("Secret", fmt.Sprint("n", i), "t-free"))
	}
	c.Start(api.Intake)
}
