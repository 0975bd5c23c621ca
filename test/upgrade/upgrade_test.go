package upgrade

import (
	"encoding/base64"
	"maps"
	"os"
	"testing"

	"pawl/pkg/api"
	"pawl/test/harness"
)

// untouched is the namespace of the batch that the release finishes, and that nobody has a reason to write to again.
const untouched = "untouched"

func TestUpgradeLosesRewritesAndRepeatsNothing(t *testing.T) {
	r := newRollout(t)

	r.step("the release stores records, counts, reports and a Failed request")
	r.deploy(released)
	r.js = r.JetStream()
	r.launch(released)
	policies, err := os.ReadFile("testdata/policies.yaml")
	check(t, err)
	r.setKey("dummy-first")
	r.Apply(string(policies))
	r.send(untouched)
	revisedByNew, revisedByBoth, revisedLast := r.send("stored-1"), r.send("stored-2"), r.send("stored-3")
	check(t, r.create("default", "stuck", "target: unstuck"))
	r.wantAllDone()
	r.Eventually(func() error { return differs("the Failed requests", 1, len(r.requests("Failed"))) })
	r.wantRest()
	stored := r.stored()
	wantKept := func() {
		t.Helper()
		check(t, differs("the objects that the release stored", stored, r.stored()))
	}

	r.step("the release leaves work in every queue, and Pending requests")
	consumers := released.of(api.Generator, api.Status, api.Reports)
	r.Stop(released.of(api.Status, api.Reports)...)
	r.stopGeneratorWithRepairQueued(revisedLast)
	r.send("queued")
	r.Stop(harness.NATS)
	r.send("pending")
	r.Start(harness.NATS)
	r.wantBacklog()

	r.step("the chart is upgraded, and this build takes up that work")
	r.deploy(upgraded)
	// The sandbox ends a rollout at once. The generator's must look unfinished for as long as the release's replicas run.
	r.Patch("Deployment", r.Namespace, api.DeploymentName(api.Generator), `{"spec": {"paused": true, "template": {"metadata": {"annotations": {"rollout": "held"}}}}}`)
	r.launch(upgraded)
	r.revise(revisedByNew)
	r.wantAllDone()
	r.Eventually(func() error { return differs("the Pending requests", nil, r.requests("Pending")) })
	r.wantEverythingRead(upgraded)
	wantKept()

	r.Start(consumers...)
	for _, leader := range []struct {
		version
		name string
	}{{released, "old"}, {upgraded, "new"}} {
		r.step("both versions serve, and the " + leader.name + " one leads")
		r.Webhook.Pin("")
		r.lead(leader.version)
		r.addPolicy(addedPolicyPrefix + leader.name)
		r.sendThrough(released, "old-under-"+leader.name)
		r.sendThrough(upgraded, "new-under-"+leader.name)
		if leader.version == released {
			r.revise(revisedByBoth)
		}
		r.wantAllDone()
		r.wantRest()
		r.wantMetricsAlike()
		wantKept()
	}

	r.step("the release is gone")
	r.retire(released, r.common...)
	r.revise(revisedLast)
	revisedBack := r.sendThrough(upgraded, "after")
	r.wantAllDone()
	wantKept()

	r.step("the rollout ends, and the seal key is left only in its Secret")
	key := harness.Field(r.WaitFor("ConfigMap", r.Namespace, api.RecoveryMarkName), "data", "seal")
	r.Patch("Deployment", r.Namespace, api.DeploymentName(api.Generator), `{"spec": {"paused": false, "template": {"metadata": {"annotations": {"rollout": null}}}}}`)
	r.Eventually(r.Has("ConfigMap", r.Namespace, api.RecoveryMarkName, "", "data", "seal"))
	check(t, r.Has("Secret", r.Namespace, "pawl-seal-key", base64.StdEncoding.EncodeToString([]byte(key)), "data", "seal")())

	r.step("the release's clones follow their source, and its Failed request is done once the cause is mended")
	r.setKey("dummy-second")
	check(t, r.create("default", "late", "text: late"))
	r.Eventually(r.Has("ConfigMap", "default", "unstuck", "late", "data", "text"))
	r.Eventually(func() error { return differs("the GenerateRequests", 0, len(r.List("GenerateRequest", r.Namespace))) })
	r.wantAllDone()
	r.wantRest()
	r.wantHealthy(upgraded)

	r.step("the chart is rolled back, and the release leaves this build's targets as they are")
	targets := r.synchronized()
	r.rollBack()
	r.wantAllDone()
	r.wantEverythingRead(released)
	r.wantRest()
	kept := r.synchronized()
	maps.DeleteFunc(kept, func(name, _ string) bool { return targets[name] == "" })
	check(t, differs("the synchronized targets", targets, kept))

	r.step("the release enforces policies, does new work, and keeps this build's targets in step")
	r.addPolicy(addedPolicyPrefix + "back")
	r.sendThrough(released, "back")
	r.revise(revisedBack)
	r.setKey("dummy-third")
	r.wantAllDone()
	r.wantHealthy(released)
	if exits := r.Exits(api.Services...); exits > 0 {
		t.Errorf("services exited %d times on their own", exits)
	}
	r.step("done")
}
