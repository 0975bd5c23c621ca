package requests

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"pawl/internal/generate"
	"pawl/internal/generate/record"
	"pawl/pkg/bus"
	"pawl/pkg/controller"
	"pawl/pkg/engine"
	"pawl/pkg/generaterequest"
	"pawl/proto/pawlv1"
	"pawl/services/generator/internal/work"
)

// parallelJobs is how many policies work on one request at once.
const parallelJobs = 8

// firstLooks are the pauses between the looks for a write that one delivery makes. Most writes land within the first few.
var firstLooks = []time.Duration{1, 1, 2, 3, 5, 8, 15, 30, 60}

// HandleTrigger does the work of one admitted request.
func (r *Runner) HandleTrigger(ctx context.Context, trigger *pawlv1.Trigger, delivery bus.Delivery) error {
	ctx = zerolog.Ctx(ctx).With().Str("request_uid", trigger.GetRequestUid()).Logger().WithContext(ctx)
	specs, err := generaterequest.FromTrigger(trigger)
	if err != nil {
		return fmt.Errorf("%w: %w", bus.ErrPermanent, err)
	}
	tenant := work.Tenant(specs[0].PolicyRef(), specs[0].Resource)
	release, err := r.Triggers.hold(ctx, tenant, proto.Size(trigger), delivery)
	if err != nil {
		return err
	}
	defer release()
	var largest int64
	for _, spec := range specs {
		largest = max(largest, snapshotMemory(spec))
	}
	return r.Triggers.run(ctx, tenant, largest*int64(min(len(specs), parallelJobs)), func(ctx context.Context) error {
		if isUnconfirmedDelete(specs[0]) && slices.ContainsFunc(specs, r.readsRequester) {
			return r.leaveToLeader(ctx, specs)
		}
		return r.runTrigger(ctx, trigger, specs, delivery)
	})
}

func (r *Runner) readsRequester(spec generaterequest.Spec) bool {
	return slices.ContainsFunc(spec.Rules, func(name string) bool {
		rule := generate.Rule(r.Worker.Catalog.Set().Get(spec.PolicyRef()), name, spec.Type)
		return rule != nil && rule.Reads.Requester
	})
}

// leaveToLeader stores the work of a DELETE, since only one who sees all attempts to delete an object can tell which succeeded.
func (r *Runner) leaveToLeader(ctx context.Context, specs []generaterequest.Spec) error {
	for _, spec := range specs {
		if _, err := r.Client.Submit(ctx, spec); err != nil {
			return err
		}
	}
	return nil
}

func (r *Runner) runTrigger(ctx context.Context, trigger *pawlv1.Trigger, specs []generaterequest.Spec, delivery bus.Delivery) error {
	deadline := time.Now().Add(r.Timeout)
	reading, verdict, err := r.confirm(ctx, specs[0])
	for _, pause := range firstLooks {
		if verdict != undecided || err != nil || delivery.Attempt > 1 || !controller.Sleep(ctx, pause*time.Millisecond) {
			break
		}
		reading, verdict, err = r.confirm(ctx, specs[0])
	}
	switch {
	case err != nil:
		return r.storeUnconfirmed(ctx, err, specs...)
	case verdict == undecided:
		return bus.RetryAfter(lookAgain(specs[0]))
	case verdict == neverStored:
		jobs.WithLabelValues("trigger", "unstored").Inc()
		return nil
	}
	errs := make([]error, len(specs))
	var group errgroup.Group
	group.SetLimit(parallelJobs)
	for i, spec := range specs {
		job := work.Job{Spec: spec, Revision: trigger.GetWork()[i].GetPolicy().GetRevision(), Admitted: true, Trigger: reading, Deadline: deadline}
		group.Go(func() error {
			errs[i] = guard(func() error { return r.runAdmitted(ctx, job) })
			return nil
		})
	}
	_ = group.Wait() // each job keeps its error
	return retryFirst(errs)
}

func (r *Runner) storeUnconfirmed(ctx context.Context, cause error, specs ...generaterequest.Spec) error {
	for _, spec := range specs {
		outcome, lasting := unreadable(spec, cause)
		if !lasting {
			return cause
		}
		if err := r.storeFailure(ctx, outcome); err != nil {
			return err
		}
	}
	return nil
}

func (r *Runner) runAdmitted(ctx context.Context, job work.Job) error {
	if verdict, err := r.confirmOwn(ctx, job.Spec, job.Trigger); err != nil {
		return r.storeUnconfirmed(ctx, err, job.Spec)
	} else if verdict == neverStored {
		jobs.WithLabelValues("trigger", "unstored").Inc()
		return nil
	}
	job.Context.AdmittedAt, job.Context.Digest = nil, ""
	return r.run(ctx, "trigger", job)
}

// HandleSync does a batch of the work that the leader derived. An item that can never be done does not take the others
// with it: the batch is a dead letter only once none of them needs another attempt.
func (r *Runner) HandleSync(ctx context.Context, batch *pawlv1.Sync, delivery bus.Delivery) error {
	return r.Sync.resume(batch, delivery, func(item *pawlv1.SyncItem) error {
		job := syncJob(item)
		return r.Sync.run(ctx, work.Tenant(job.PolicyRef(), job.Resource), 0, func(ctx context.Context) error {
			job.Deadline = time.Now().Add(r.Timeout)
			return r.run(ctx, "sync", job)
		})
	})
}

// progress holds the errors of a batch's items. The digest tells the batch from another that was published at the same time.
type progress struct {
	digest [sha256.Size]byte
	errs   []error
}

func digestOf(batch *pawlv1.Sync) [sha256.Size]byte {
	encoded, _ := proto.MarshalOptions{Deterministic: true}.Marshal(batch) // it was decoded, or will fail to be published
	return sha256.Sum256(encoded)
}

// resume does at once the items of a batch that this replica has not yet done. Slow items that cannot all start in one
// delivery would otherwise be repeated for ever.
func (w *Workers) resume(batch *pawlv1.Sync, delivery bus.Delivery, do func(*pawlv1.SyncItem) error) error {
	id := delivery.Published.UnixNano()
	var before []error
	if earlier, found := w.unfinished.Get(id); found && earlier.(progress).digest == digestOf(batch) {
		before = earlier.(progress).errs
	}
	errs := make([]error, len(batch.GetItems()))
	var running sync.WaitGroup
	for i, item := range batch.GetItems() {
		switch {
		case item.GetPolicy().GetName() == "" || item.GetTrigger().GetName() == "":
			errs[i] = fmt.Errorf("%w: items[%d] needs a policy and a trigger", bus.ErrPermanent, i)
		case before == nil || before[i] != nil:
			running.Go(func() { errs[i] = do(item) })
		}
	}
	running.Wait()
	err := retryFirst(errs)
	if err == nil || errors.Is(err, bus.ErrPermanent) {
		w.unfinished.Remove(id)
	} else {
		w.unfinished.Add(id, progress{digestOf(batch), errs})
	}
	return err
}

// retryFirst returns the errors that may pass, or if there are none, the permanent ones.
func retryFirst(errs []error) error {
	passing := slices.DeleteFunc(slices.Clone(errs), func(err error) bool { return errors.Is(err, bus.ErrPermanent) })
	return cmp.Or(errors.Join(passing...), errors.Join(errs...))
}

func syncJob(item *pawlv1.SyncItem) work.Job {
	policy := generaterequest.PolicyOf(item.GetPolicy())
	known := work.Known{Reason: item.GetReason(), Request: record.ParseRequest(item.GetRecordedRequest())}
	for _, target := range item.GetTargets() {
		known.Targets = append(known.Targets, work.KnownTarget{Object: generaterequest.ObjectOf(target), Sighting: target.GetSighting()})
	}
	return work.Job{
		Spec: generaterequest.Spec{
			Type: generaterequest.Type(item.GetType()), Policy: policy.Key(), PolicyKind: policy.Kind, Rules: []string{item.GetRule()},
			Resource: generaterequest.ObjectOf(item.GetTrigger()), Context: generaterequest.Context{Operation: engine.Operation(item.GetOperation())},
		},
		Revision: item.GetPolicy().GetRevision(), TriggerVersion: item.GetTriggerVersion(), Known: map[string]work.Known{item.GetRule(): known},
	}
}
