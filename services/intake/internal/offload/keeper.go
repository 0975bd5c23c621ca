// Package offload hands policies over to the API server, as ValidatingAdmissionPolicies and MutatingAdmissionPolicies,
// and takes them back. Only intake's leader runs it.
//
// At every moment the webhook or the admission policy is in force, and for a few seconds both are:
//
//	handing over: write the admission policy, see the API server run it, and record that. Replicas then drop the rule.
//	taking back:  undo the record, see the API server call the webhook for the rule, and delete the admission policy.
//
// With admission off there is no webhook to take a rule back, so an obstacle leaves the admission policy as it is.
// An edit that can be expressed is written in place. The policy's new generation is not Ready until the record has it.
// The garbage collector deletes the admission policy, and the record, of a policy that is gone.
package offload

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"

	"pawl/internal/native"
	"pawl/pkg/config"
	"pawl/pkg/controller"
	"pawl/pkg/engine"
	"pawl/pkg/kube"
	"pawl/pkg/report"
	"pawl/pkg/service/policies"
)

const (
	// catchUp is how long other API servers are given to follow the one that was asked. Each loads its admission policies
	// once a second.
	catchUp = 1500 * time.Millisecond
	// A write that was refused is tried again after a delay that doubles between these.
	firstRetry, lastRetry = 5 * time.Second, 5 * time.Minute
	passTimeout           = 5 * time.Minute
)

// Keeper keeps the admission policies. Fill in its exported fields before use.
type Keeper struct {
	Clients   *kube.Clients
	Namespace string
	Policies  policies.Policies
	Config    func() *config.Config
	Records   *native.Records
	// Exempt are the namespaces that no policy's webhook is called for.
	Exempt        []string
	GeneratorUser string
	// Called reports whether the API server is seen to call the webhook for all of a policy.
	Called func(context.Context, *engine.Policy) bool

	loop atomic.Pointer[controller.Controller[struct{}]]
}

// term is the state of one term as leader.
type term struct {
	*Keeper
	stored   map[schema.GroupVersionResource]cache.Store
	failures map[types.UID]failure
}

// failure is why a policy's pair with that hash is not in force.
type failure struct {
	wanted string
	cause  error
	// unproven is true if the pair is stored, but was not seen to work. It is then left in place.
	unproven bool
	delay    time.Duration
	retry    time.Time
}

// job is one policy in one pass.
type job struct {
	policy *engine.Policy
	record native.Record
	// wanted is the pair to keep. If it is empty, any that is stored is taken back, for the reason in obstacle, unless [job.kept].
	wanted   pair
	obstacle error
	// stored names the versions of the policy's pair, as far as it is there.
	stored string
	// partial is true if the admission policy or its binding was missing when the pass began. One alone enforces nothing.
	partial bool
	// err ends the job. The next pass starts it again.
	err error
}

// Changed makes the leader look at every policy again. It never blocks.
func (k *Keeper) Changed() {
	if loop := k.loop.Load(); loop != nil {
		loop.Add(struct{}{})
	}
}

// Run works until ctx ends.
func (k *Keeper) Run(ctx context.Context) error {
	t := &term{Keeper: k, stored: map[schema.GroupVersionResource]cache.Store{}, failures: map[types.UID]failure{}}
	synced := []cache.InformerSynced{k.Policies.Loaded, k.Records.HasSynced}
	for _, kind := range []string{native.Validating, native.Mutating} {
		for _, resource := range native.ResourcesOf(kind) {
			informer := k.Clients.Informer(kube.Watch{Resource: resource, Labels: report.ManagedByLabel + "=" + report.ManagedBy, MetadataOnly: true, Optional: true})
			t.stored[resource], synced = informer.GetStore(), append(synced, kube.OnChange(informer, func(metav1.Object) { k.Changed() }))
			go informer.RunWithContext(ctx)
		}
	}
	// A pass is not drained: a former leader must not write after its successor has.
	loop := controller.New(controller.Options{Name: "offload", MinDelay: time.Second, MaxDelay: 30 * time.Second, Synced: synced}, func(context.Context, struct{}) error {
		ctx, cancel := context.WithTimeout(ctx, passTimeout)
		defer cancel()
		return t.pass(ctx)
	})
	k.loop.Store(loop)
	k.Changed()
	return loop.Run(ctx)
}

// pass takes all policies through each step together, so that they share the waiting.
func (t *term) pass(ctx context.Context) error {
	var jobs, written, leaving []*job
	for _, policy := range t.Policies.Catalog.Set().All() {
		if j := t.jobFor(ctx, policy); j != nil {
			jobs = append(jobs, j)
		}
	}
	maps.DeleteFunc(t.failures, func(uid types.UID, _ failure) bool {
		return !slices.ContainsFunc(jobs, func(j *job) bool { return j.policy.UID == uid })
	})
	each(jobs, func(j *job) error {
		wrote, err := t.write(ctx, j)
		if wrote {
			written = append(written, j)
		} else if err == nil && j.wanted[0] == nil && j.stored != "" && !j.kept() {
			leaving = append(leaving, j)
		}
		return err
	})
	t.prove(ctx, written)
	t.awaitWebhook(ctx, leaving)
	if len(written)+len(leaving) > 0 {
		controller.Sleep(ctx, catchUp)
	}
	each(leaving, func(j *job) error {
		if err := t.confirm(ctx, j.policy); err != nil {
			return err
		}
		kind, name := native.NameOf(j.policy.Ref)
		return t.remove(ctx, kind, name, func(object metav1.Object) bool { return owns(j.policy, object) })
	})
	if len(leaving) > 0 {
		controller.Sleep(ctx, catchUp)
	}
	each(jobs, func(j *job) error { return t.save(ctx, j, j.outcome()) })
	t.awaitRecords(ctx, jobs)

	for _, failed := range t.failures {
		t.loop.Load().AddAfter(struct{}{}, max(time.Until(failed.retry), firstRetry))
	}
	var errs []error
	for _, j := range jobs {
		if j.err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", j.policy.Ref, j.err))
		}
	}
	return errors.Join(errs...)
}

// each takes the jobs that have not failed through a step.
func each(jobs []*job, step func(*job) error) {
	for _, j := range jobs {
		if j.err == nil {
			j.err = step(j)
		}
	}
}

// jobFor is nil for a policy that neither asks for an admission policy nor has had one.
func (t *term) jobFor(ctx context.Context, policy *engine.Policy) *job {
	kind, name := native.NameOf(policy.Ref)
	if kind == "" {
		return nil
	}
	j, names := &job{policy: policy, record: t.Records.Of(policy)}, [2]string{name, bindingName(name)}
	for i, resource := range native.ResourcesOf(kind) {
		if item, found, _ := t.stored[resource].GetByKey(names[i]); found && owns(policy, item.(metav1.Object)) {
			j.stored += versionOf(item.(metav1.Object))
		} else {
			j.partial = true
		}
	}
	switch {
	case policy.Native != nil:
		j.wanted, j.obstacle, j.err = t.wanted(ctx, policy)
	case j.stored == "" && j.record == native.Record{}:
		return nil
	}
	if failed, known := t.failures[policy.UID]; j.wanted[0] == nil || (known && failed.wanted != j.wanted.hash()) {
		delete(t.failures, policy.UID)
	} else if time.Now().Before(failed.retry) {
		j.fail(failed)
	}
	return j
}

// wanted returns the policy's pair, or the obstacle to one. err means that this cannot be told now.
func (t *term) wanted(ctx context.Context, policy *engine.Policy) (_ pair, obstacle, err error) {
	s := surroundings{config: t.Config(), exempt: t.Exempt, generatorUser: t.GeneratorUser, served: func(selector engine.Selector) (found []engine.APIResource) {
		for _, served := range t.Policies.Discovery.Known(selector) {
			found = append(found, served.APIResource)
		}
		return found
	}}
	spec, bound, obstacle := s.translate(policy)
	if obstacle != nil {
		return pair{}, obstacle, nil
	}
	for _, resource := range s.covered(policy.Native.Rule) {
		if spec.AtomicField == nil {
			break
		}
		if field, err := spec.AtomicField(ctx, t.Policies.Cluster, resource.GVK()); err != nil {
			return pair{}, nil, err
		} else if field != "" {
			return pair{}, fmt.Errorf("%s is atomic in a %s, so Kubernetes would not merge it: use a JSONPatch", field, resource.Kind), nil
		}
	}
	return pairFor(policy, spec, bound), nil, nil
}

// kept is true if the stored pair stays although it is out of date. No webhook would take over from it, so otherwise one
// namespace's exception could lift the policy for the whole cluster.
func (j *job) kept() bool {
	return !j.policy.Admission && j.obstacle != nil && j.wanted[0] == nil && j.stored != ""
}

func (j *job) fail(failed failure) {
	if j.obstacle = failed.cause; !failed.unproven {
		j.wanted = pair{}
	}
}

// remember holds the job's pair back for a while.
func (t *term) remember(j *job, cause error, unproven bool) {
	delay := min(max(2*t.failures[j.policy.UID].delay, firstRetry), lastRetry)
	t.failures[j.policy.UID] = failure{j.wanted.hash(), cause, unproven, delay, time.Now().Add(delay)}
	j.fail(t.failures[j.policy.UID])
}

// write stores the wanted pair, unless it is in force as it is. Whenever the stored one is not the one that was seen to
// work, or is not to be kept, it first has the rule put back into the webhook.
func (t *term) write(ctx context.Context, j *job) (wrote bool, _ error) {
	undoRecord := func() error {
		if !j.record.Generated {
			return nil
		}
		outcome := j.outcome()
		return t.save(ctx, j, native.Record{Policy: j.policy.Ref, Generation: j.record.Generation, Message: outcome.Message, Kept: outcome.Kept})
	}
	intact := j.record.Generated && j.stored == j.record.Stored
	switch {
	case j.wanted[0] == nil || j.obstacle != nil:
		return false, undoRecord()
	case intact && j.record.Wanted == j.wanted.hash():
		return false, nil
	case !intact:
		if err := undoRecord(); err != nil {
			return false, err
		}
	}
	if err := t.confirm(ctx, j.policy); err != nil {
		return false, err
	}
	stored, err := t.put(ctx, j.wanted, func(object metav1.Object) bool { return owns(j.policy, object) })
	if refused(err) {
		t.remember(j, err, false)
		return false, undoRecord()
	}
	j.stored = stored
	return err == nil, err
}

func (t *term) prove(ctx context.Context, written []*job) {
	probed := map[string]error{}
	for _, j := range written {
		kind := j.wanted[0].GetKind()
		if _, done := probed[kind]; !done {
			probed[kind] = t.probe(ctx, kind)
		}
		if probed[kind] != nil {
			t.remember(j, probed[kind], true)
		} else {
			delete(t.failures, j.policy.UID)
		}
	}
}

func (t *term) awaitWebhook(ctx context.Context, leaving []*job) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	each(leaving, func(j *job) error {
		replaced := func() bool { return t.Policies.Catalog.Set().Get(j.policy.Ref) != j.policy }
		err := wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) { return replaced() || t.Called(ctx, j.policy), nil })
		if err != nil || replaced() {
			return errors.New("its admission policy stays until the API server calls the webhook for it")
		}
		return nil
	})
}

// awaitRecords keeps the next pass from taking a former record for a sign that someone has edited the pair.
func (t *term) awaitRecords(ctx context.Context, jobs []*job) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	controller.WaitForSync(ctx, func() bool {
		return !slices.ContainsFunc(jobs, func(j *job) bool { return t.Records.Of(j.policy) != j.record })
	})
}

// outcome is the record of a job that has been carried out.
func (j *job) outcome() native.Record {
	record := native.Record{Policy: j.policy.Ref, Generation: j.policy.Generation}
	switch {
	case j.obstacle != nil:
		record.Message, record.Kept = j.obstacle.Error(), j.kept() && !j.partial
	case j.wanted[0] != nil:
		record.Generated, record.Wanted, record.Stored = true, j.wanted.hash(), j.stored
	default:
		return native.Record{}
	}
	return record
}
