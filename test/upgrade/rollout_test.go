package upgrade

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"pawl/deploy/sandbox"
	"pawl/pkg/api"
	"pawl/test/harness"
)

// version is the index of a service's replica, which says which build it runs.
type version int

const (
	released version = iota
	upgraded
)

// of names that version's replicas of the services.
func (v version) of(services ...string) (replicas []string) {
	for _, service := range services {
		replicas = append(replicas, sandbox.Replica(service, int(v)))
	}
	return replicas
}

// rollout is a sandbox in which the test does the part of the kubelet and of the Deployments.
type rollout struct {
	*harness.Cluster
	t      *testing.T
	js     jetstream.JetStream
	start  time.Time
	builds map[version]checkout
	// common are the services that both builds have.
	common []string

	// What has been sent, and so what is owed.
	batches []*batch
	key     string
}

func newRollout(t *testing.T) *rollout {
	release, current := checkouts(t)
	t.Parallel()
	r := &rollout{t: t, start: time.Now(), builds: map[version]checkout{released: release, upgraded: current}, common: release.services(t)}
	r.Cluster = harness.Private(t, harness.Options{Bare: true, Audit: true, Services: []string{}})
	return r
}

func (r *rollout) step(name string) {
	r.t.Helper()
	r.t.Logf("%3.0f s: %s", time.Since(r.start).Seconds(), name)
}

// deploy has the real Helm install or upgrade to a build's chart, always with the values that suited the release.
// NATS then runs as that chart says. No service is started or stopped.
func (r *rollout) deploy(v version) {
	r.t.Helper()
	address := filepath.Join(r.t.TempDir(), "values.yaml")
	check(r.t, os.WriteFile(address, fmt.Appendf(nil, "global: {webhookURL: 'https://%s'}", r.Webhook.Address), 0o600))
	_, err := r.Run("helm", "upgrade", "--install", "pawl", sandbox.ChartDir(string(r.builds[v])), "--namespace", r.Namespace, "--create-namespace",
		"--values", r.builds[released].path("deploy", "sandbox", "values.yaml"), "--values", "testdata/values.yaml", "--values", address)
	check(r.t, err)
	if v == upgraded {
		r.Stop(harness.NATS)
	}
	r.within(r.RunWorkloads)
}

// rollBack follows docs/upgrading.md, with a batch sent while the generator is stopped. The other new replicas serve
// under the release's chart until its own are ready. Helm gets no --wait, since no Pod runs.
func (r *rollout) rollBack() {
	r.t.Helper()
	run := func(program string, args ...string) string {
		r.t.Helper()
		output, err := r.Run(program, append(args, "--namespace", r.Namespace)...)
		check(r.t, err)
		return output
	}
	generator := api.DeploymentName(api.Generator)
	run("kubectl", "scale", "deployment", generator, "--replicas", "0")
	r.Stop(upgraded.of(api.Generator)...)
	key := run("kubectl", "get", "secret", "pawl-seal-key", "-o", "go-template={{.data.seal | base64decode}}")
	run("kubectl", "patch", "configmap", api.RecoveryMarkName, "--type", "merge", "--patch", fmt.Sprintf(`{"data": {"seal": %q}}`, key))
	r.send("waiting")
	run("helm", "rollback", "pawl", "1")
	if run("kubectl", "get", "deployment", generator, "-o", "jsonpath={.spec.replicas}") == "0" {
		r.t.Fatal("the rollback has left the generator stopped")
	}
	r.Stop(upgraded.of(api.Cleanup)...)
	r.Stop(harness.NATS)
	r.within(r.RunWorkloads)
	r.launch(released)
	r.Webhook.Pin("")
	r.retire(upgraded, r.common...)
}

func (r *rollout) within(wait func(context.Context) error) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), harness.Patience)
	defer cancel()
	check(r.t, wait(ctx))
}

// launch starts a replica of each service that a build has, from the stored Deployments.
func (r *rollout) launch(v version) {
	r.t.Helper()
	services := r.builds[v].services(r.t)
	for _, service := range services {
		check(r.t, r.StartReplicaFrom(r.t.Context(), string(r.builds[v]), service, int(v)))
	}
	r.Ready(v.of(services...)...)
	r.within(r.WaitForWebhook)
}

// retire stops one version's replicas of the services, and waits until the other's lead.
func (r *rollout) retire(v version, services ...string) {
	r.t.Helper()
	r.Stop(v.of(services...)...)
	other := upgraded - v
	for _, service := range services {
		r.Eventually(r.Has("Lease", r.Namespace, api.DeploymentName(service), other.of(service)[0], "spec", "holderIdentity"))
	}
}

// lead has one version lead every service, with the other's replicas running beside it.
func (r *rollout) lead(v version) {
	r.t.Helper()
	other := upgraded - v
	services := slices.DeleteFunc(slices.Clone(r.common), func(service string) bool { return r.Leader(service) == v.of(service)[0] })
	r.retire(other, services...)
	r.Start(other.of(services...)...)
}

// sendThrough sends a batch with every call of the API server going to one version of intake. Left alone, the API
// server might keep to the connections that it has, and never call the other.
func (r *rollout) sendThrough(v version, namespace string) *batch {
	r.t.Helper()
	replica := v.of(api.Intake)[0]
	address, err := r.WebhookAddress(replica)
	check(r.t, err)
	r.Webhook.Pin(address)
	before := r.Metric(replica, "pawl_admission_requests_total")
	b := r.send(namespace)
	if r.Metric(replica, "pawl_admission_requests_total") == before {
		r.t.Fatalf("the API server did not call %s", replica)
	}
	return b
}

// wantHealthy waits until a version's own pawl status exits 0.
func (r *rollout) wantHealthy(v version) {
	r.t.Helper()
	r.Eventually(func() error {
		status := exec.CommandContext(r.t.Context(), r.builds[v].path("bin", "pawl"), "status")
		status.Env = append(os.Environ(), r.Environ()...)
		if output, err := status.CombinedOutput(); err != nil {
			return fmt.Errorf("pawl status: %w\n%s", err, output)
		}
		return nil
	})
}

// wantMetricsAlike compares the metrics that both versions of a service serve: a query must still find its labels.
func (r *rollout) wantMetricsAlike() {
	r.t.Helper()
	for _, service := range r.common {
		was, wasErr := r.Scrape(r.t.Context(), released.of(service)[0])
		is, isErr := r.Scrape(r.t.Context(), upgraded.of(service)[0])
		check(r.t, errors.Join(wasErr, isErr))
		for name, family := range was {
			if is[name] == nil {
				continue // it may have no series yet
			}
			if is[name].GetType() != family.GetType() {
				r.t.Errorf("%s of %s was a %s, and is a %s", name, service, family.GetType(), is[name].GetType())
			}
			labels := map[string]bool{}
			for _, label := range is[name].GetMetric()[0].GetLabel() {
				labels[label.GetName()] = true
			}
			for _, label := range family.GetMetric()[0].GetLabel() {
				if !labels[label.GetName()] {
					r.t.Errorf("%s of %s has lost the label %s", name, service, label.GetName())
				}
			}
		}
	}
}
