package upgrade

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"pawl/internal/generate/record"
	"pawl/pkg/api"
	"pawl/pkg/bus"
	"pawl/test/harness"
)

// stored returns what must outlast the upgrade: the resourceVersion of each object that must not be written, and the
// lasting part of those that may be.
func (r *rollout) stored() map[string]string {
	r.t.Helper()
	stored := map[string]string{}
	for _, kind := range []string{"ConfigMap", "Secret", "PolicyReport"} {
		for _, object := range r.List(kind, untouched) {
			stored[kind+" "+object.GetName()] = object.GetResourceVersion()
		}
	}
	for _, kind := range []string{"ClusterPolicy", "ValidatingPolicy", "GeneratingPolicy", "PolicyException.kyverno.io"} {
		for _, object := range r.List(kind, "") {
			if !strings.HasPrefix(object.GetName(), addedPolicyPrefix) {
				stored[kind+" "+object.GetName()] = fmt.Sprint(object.GetUID(), " in generation ", object.GetGeneration())
			}
		}
	}
	for _, request := range r.List("GenerateRequest", r.Namespace) {
		if harness.Field(&request, "spec", "policy") == "stuck" {
			stored["GenerateRequest "+request.GetName()] = fmt.Sprint(request.GetUID(), " ", harness.Field(&request, "status", "state"))
		}
	}
	for _, field := range []struct{ kind, name, key string }{
		{"ConfigMap", api.RecoveryMarkName, "seal"},
		{"ConfigMap", api.RecoveryMarkName, "stream"},
		{"Secret", api.CertificateSecretName, "ca.crt"},
		{"Secret", "pawl-nats-credentials", api.Intake},
	} {
		value := harness.Field(r.WaitFor(field.kind, r.Namespace, field.name), "data", field.key)
		if value == "" {
			r.t.Fatalf("%s %s has no %s", field.kind, field.name, field.key)
		}
		stored[field.name+" "+field.key] = value
	}
	return stored
}

// synchronized returns the resourceVersion of each synchronized target, whichever version wrote it.
func (r *rollout) synchronized() map[string]string {
	r.t.Helper()
	versions := map[string]string{}
	for _, object := range append(r.List("ConfigMap", ""), r.List("Secret", "")...) {
		if held := record.Of(&object); held != nil && held.Synchronize {
			versions[held.Self] = object.GetResourceVersion()
		}
	}
	if len(versions) == 0 {
		r.t.Fatal("no target is synchronized")
	}
	return versions
}

// stopGeneratorWithRepairQueued leaves a message in the queue that the generator both fills and empties.
func (r *rollout) stopGeneratorWithRepairQueued(b *batch) {
	r.t.Helper()
	_, err := r.js.PauseConsumer(r.t.Context(), bus.Sync.Stream, bus.Sync.Reader, time.Now().Add(time.Hour))
	check(r.t, err)
	r.remove(b.namespace, "mirror-doc-0")
	r.Eventually(func() error { return r.holdsMessages(bus.Sync) })
	r.Stop(released.of(api.Generator)...)
	_, err = r.js.ResumeConsumer(r.t.Context(), bus.Sync.Stream, bus.Sync.Reader)
	check(r.t, err)
}

func (r *rollout) holdsMessages(queue bus.Queue) error {
	messages, err := r.queued(queue)
	if err == nil && messages == 0 {
		err = fmt.Errorf("%s is empty", queue.Stream)
	}
	return err
}

// wantBacklog makes sure that there is work for the upgrade to lose.
func (r *rollout) wantBacklog() {
	r.t.Helper()
	for _, queue := range workQueues {
		r.Eventually(func() error { return r.holdsMessages(queue) })
	}
	if len(r.requests("Pending")) == 0 {
		r.t.Fatal("no GenerateRequest is Pending")
	}
	if r.countsRight() == nil {
		r.t.Fatal("no counts are left to be read")
	}
}

// wantEverythingRead waits until a version has been over all that is stored, and so has had its chance to rewrite it.
func (r *rollout) wantEverythingRead(v version) {
	r.t.Helper()
	generator, reports := v.of(api.Generator)[0], v.of(api.Reports)[0]
	r.Eventually(func() error {
		if r.Metric(generator, "pawl_generator_passes_total") == 0 || r.Metric(reports, "pawl_reports_scans_total") == 0 {
			return errors.New("the periodic pass and the scan have not both run")
		}
		return nil
	})
	if r.Metric(generator, "pawl_generator_recoveries_total", "cause=stream") > 0 {
		r.t.Error("the generator took the other version's queue for lost")
	}
}
