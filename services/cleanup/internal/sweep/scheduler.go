// Package sweep runs cleanup policies on their schedules.
//
// The cache only says when to look. A run reads the policy and its exceptions from the API server (stored.go), lists
// each place in pages, judges the objects, reads the policy again, and deletes (run.go). Its end is then
// written to the policy's status, so a run that was cut short is simply still due.
package sweep

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"pawl/internal/cleanup"
	"pawl/internal/problems"
	"pawl/pkg/config"
	"pawl/pkg/controller"
	"pawl/pkg/engine"
	"pawl/pkg/kube"
	"pawl/pkg/languages"
	"pawl/services/cleanup/internal/lanes"
	"pawl/services/cleanup/internal/remove"
)

const (
	// longestWait bounds a timer, so that a change of the system's time is noticed.
	longestWait = time.Minute
	// retryDelay is the rest before a run that was interrupted goes on.
	retryDelay = 5 * time.Second
)

// Catalog is the cache of the stored policies.
type Catalog interface {
	Set() *engine.Set
	Stored(engine.Ref) *unstructured.Unstructured
	HonoursExceptionsIn(namespace string) bool
}

// Reporter is the part of [problems.Reporter] that the scheduler uses.
type Reporter interface {
	Raise(problems.Problem)
	Clear(subject problems.Subject, condition, key string)
}

// Scheduler runs the policies that are due. Fill in its exported fields before use.
type Scheduler struct {
	*remove.Remover
	Catalog  Catalog
	Served   func(engine.Selector) []kube.Served
	Env      func() engine.Env
	Config   func() *config.Config
	Now      func() time.Time
	Emit     func(kube.Event)
	Problems Reporter
	// Count is given a pass for each deletion and an error for each failure.
	Count func(engine.Response)

	loop atomic.Pointer[controller.Controller[engine.Ref]]
	// unfinished holds the *run of each policy whose run was interrupted, by engine.Ref.
	unfinished sync.Map
}

// lane is the key under which a policy waits. Those of one namespace share it, so that they take one seat at most.
func lane(policy engine.Ref) engine.Ref {
	if policy.Namespace != "" {
		return engine.Ref{Namespace: policy.Namespace}
	}
	return policy
}

// Changed makes the leader look at every policy again. It never blocks.
func (s *Scheduler) Changed() {
	if s.loop.Load() != nil {
		for _, policy := range s.Catalog.Set().All() {
			s.Written(policy.Ref)
		}
	}
}

// Written makes the leader look at one policy again. It never blocks.
func (s *Scheduler) Written(policy engine.Ref) {
	if s.Catalog.Stored(policy) == nil {
		s.unfinished.Delete(policy)
	} else if loop := s.loop.Load(); loop != nil {
		loop.Add(lane(policy))
	}
}

// Run works until ctx ends. The catalog must be loaded.
func (s *Scheduler) Run(ctx context.Context) error {
	var loop *controller.Controller[engine.Ref]
	loop = lanes.New(ctx, controller.Options{Name: "cleanup-policies"}, func(ctx context.Context, key engine.Ref) error {
		for _, policy := range s.Catalog.Set().All() {
			if lane(policy.Ref) == key && policy.Err == nil {
				loop.AddAfter(key, min(s.step(ctx, policy).Sub(s.Now()), longestWait))
			}
		}
		return nil
	})
	s.unfinished.Clear()
	s.loop.Store(loop)
	defer s.loop.Store(nil)
	s.Changed()
	return loop.Run(ctx)
}

// dueAt is the first tick after a policy's last run, or after its creation. However many have passed, they make one run.
// It is zero if no tick is in sight.
func dueAt(policy *engine.Policy, record cleanup.Record) time.Time {
	plan, _ := cleanup.PlanOf(policy)
	if record.Last.After(policy.Created) {
		return plan.Next(record.Last.Time)
	}
	return plan.Next(policy.Created)
}

// step does what a policy needs now, and returns when to look at it again. No failure takes a policy off its schedule.
func (s *Scheduler) step(ctx context.Context, cached *engine.Policy) (again time.Time) {
	idle := s.Now().Add(longestWait)
	object := s.Catalog.Stored(cached.Ref)
	if object == nil {
		return idle
	}
	record := cleanup.RecordOf(object.Object)
	if due := dueAt(cached, record); due.IsZero() {
		return idle
	} else if due.After(s.Now()) && due.Equal(record.Next.Time) {
		return due
	}
	if r := s.interrupted(cached.Ref); r != nil && r.resumeAt.After(s.Now()) {
		return r.resumeAt
	}
	switch err := s.advance(ctx, cached); {
	case err == nil || apierrors.IsNotFound(err):
		return idle // the write to its status brings it up again
	case !errors.Is(err, errSuperseded):
		zerolog.Ctx(ctx).Warn().Err(err).Stringer("policy", cached.Ref).Msg("a cleanup run was interrupted, and will go on")
	}
	again = s.Now().Add(retryDelay)
	if r := s.interrupted(cached.Ref); r != nil {
		r.resumeAt = again
	}
	return again
}

func (s *Scheduler) interrupted(policy engine.Ref) *run {
	value, _ := s.unfinished.Load(policy)
	r, _ := value.(*run)
	return r
}

// advance runs the policy if the API server agrees that it is due, and otherwise records when it will be.
func (s *Scheduler) advance(ctx context.Context, cached *engine.Policy) error {
	live, err := s.read(ctx, cached)
	if err != nil {
		return err
	}
	policy, err := languages.Cleanup.Compile(live.object.Object, live.exceptions)
	if err != nil {
		return err
	}
	if policy.Err != nil {
		// The catalog knows no exceptions, so this is the only place where a faulty one shows.
		s.report(policy, reasonFailed, "it does not run: "+policy.Err.Error())
		return nil
	}
	record := cleanup.RecordOf(live.object.Object)
	due := dueAt(policy, record)
	if due.IsZero() || due.After(s.Now()) {
		return s.update(ctx, policy, record.Last, func(record *cleanup.Record) { record.Next = metav1.NewTime(due) })
	}
	r := s.interrupted(policy.Ref)
	if r == nil || r.policy.Revision != policy.Revision || !r.follows.Equal(&record.Last) {
		r = s.newRun(policy, record.Last)
		s.unfinished.Store(policy.Ref, r)
	}
	if err := r.sweep(ctx); err != nil {
		return err
	}
	if err := r.finish(ctx); err != nil {
		return err
	}
	s.unfinished.Delete(policy.Ref)
	return nil
}
