package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"pawl/pkg/api"
	"pawl/test/harness"
)

func (g generating) restartGenerator(flags ...string) {
	g.t.Helper()
	g.RestartWith(api.Generator, slices.Concat(quickGenerator, flags)...)
}

func slowTenant(g generating) {
	const triggers, held = 20, 16
	var waiting atomic.Int32
	released := make(chan struct{})
	release := sync.OnceFunc(func() { close(released) })
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		waiting.Add(1)
		defer waiting.Add(-1)
		select {
		case <-released:
			_, _ = fmt.Fprint(w, `"late"`)
		case <-r.Context().Done():
		}
	}))
	defer service.Close()
	defer release()
	g.SetConfig("allowedServices", service.URL)
	g.restartGenerator("--workers=1", "--sync-workers=1")
	g.CreateNamespace("slow", "quick")
	fill := func(prefix string) {
		for i := range triggers {
			g.create(configMapIn("slow", fmt.Sprint(prefix, i)))
		}
	}
	fill("t-old-")
	g.Apply(onConfigMaps("quick", "copy", "t-?", copyNamed("quick", "-copy", "synchronize: true, data: {}")) + "---\n" +
		onConfigMaps("slow", "ask", "t-*", `context: [{name: reply, apiCall: {service: {url: "`+service.URL+`"}}}],
    generate: {apiVersion: v1, kind: ConfigMap, namespace: slow, name: "for-{{ request.object.metadata.name }}", generateExisting: true, data: {data: {reply: "{{ reply }}"}}}`))
	underWay := func(least int32) func() error {
		return func() error {
			if got := waiting.Load(); got < least {
				return fmt.Errorf("%d lookups are under way, want %d", got, least)
			}
			return nil
		}
	}
	g.Eventually(underWay(triggers))
	fill("t-new-")
	g.Eventually(underWay(triggers + held))

	g.t.Log("Another namespace gets its target and its repair while all of those still wait.")
	g.create(configMapIn("quick", "t-1"))
	g.deleteAndWait("ConfigMap", "quick", "t-1-copy")
	g.WaitFor("ConfigMap", "quick", "t-1-copy")
	g.now(underWay(triggers+held), g.requestCount("", 0))

	g.t.Log("Work that runs out of time becomes a Failed request, and is done by a retry.")
	g.Processes(api.Generator)[0].Crash() // a shutdown would wait for the lookups
	g.restartGenerator("--work-timeout=2s")
	g.Eventually(g.requestCount("slow/ask", 2*triggers))
	if status := g.requests("slow/ask")[0].Status; !strings.Contains(status.Message, "ran out of time") || !status.Retrying {
		g.t.Errorf("the request's status is %+v", status)
	}
	release()
	g.Eventually(g.configMapCount("slow", "for-", 2*triggers))
	g.Eventually(g.requestCount("", 0))
	g.Delete("Policy", "slow", "ask")
}

// failingForEachUpdate has a rule that reads the old object fail, so that each update leaves a request.
func failingForEachUpdate(g generating) {
	const updates = 5
	g.restartGenerator("--max-retry-delay=10m")
	g.CreateNamespace("pile")
	g.create(configMapIn("pile", "settings"))
	g.Apply(onConfigMaps("pile", "broken", "settings", copyNamed("pile", "-was", `data: {data: {was: "{{ request.oldObject.data.absent }}"}}`)))
	for i := 1; i <= updates; i++ {
		g.Patch("ConfigMap", "pile", "settings", fmt.Sprintf(`{"data":{"turn":"%d"}}`, i))
		g.Eventually(g.requestCount("pile/broken", i))
		g.Eventually(g.counted(float64(i), "pawl_generator_jobs_total", "origin=request"))
	}
	g.drain()
	if retries := g.Metric(api.Generator, "pawl_generator_jobs_total", "origin=request"); retries > 2*updates {
		g.t.Errorf("%d updates led to %v retries", updates, retries)
	}
	g.Delete("Policy", "pile", "broken")
	g.Eventually(g.requestCount("", 0))
	g.restartGenerator()
}

func failuresBeforeAnOutage(g generating) {
	const allowance = 3
	g.SetConfig("updateRequestThreshold", fmt.Sprint(allowance))
	g.CreateNamespace("failing", "working")
	g.Apply(onConfigMaps("failing", "broken", "t-?", copyNamed("failing", "-copy", `data: {data: {a: "{{ request.object.data.absent }}"}}`)) + "---\n" +
		onConfigMaps("working", "copy", "t-?", copyNamed("working", "-copy", "data: {}")))
	for i := range allowance + 1 {
		g.create(configMapIn("failing", fmt.Sprint("t-", i)))
	}
	g.Eventually(g.requestCount("failing/broken", allowance+1))
	g.Freeze(harness.NATS)
	err := g.TryCreate(configMapIn("working", "t-1"))
	g.Thaw(harness.NATS)
	wantAllowed(g.t, err)
	g.WaitFor("ConfigMap", "working", "t-1-copy")
	g.Delete("Policy", "failing", "broken")
	g.Eventually(g.requestCount("", 0))
	g.SetConfig("updateRequestThreshold", "1000")
}
