package sweep

import (
	"context"
	"fmt"
	"sync"

	"pawl/internal/fair"
	"pawl/internal/reads"
	"pawl/pkg/engine"
	"pawl/pkg/engine/jmespath"
	"pawl/services/cleanup/internal/remove"
)

const (
	// replyBytes is the memory that all runs share for the replies to lookups.
	replyBytes = 96 << 20
	// maxGrowth is how many bytes of answers a batch keeps beyond those of the first object that read any.
	maxGrowth = 4 << 20
)

var (
	replies    = fair.NewPool(fair.Limits{Capacity: replyBytes, Overdraft: true})
	namespaces = reads.Resource{Version: "v1", Kind: "Namespace", Resource: "namespaces"}
)

// outages notes whether a read failed for a cause that may pass.
type outages struct{ seen bool }

func (o *outages) Observe(_ reads.Query, _ reads.Answer, err error) error {
	o.seen = o.seen || remove.IsOutage(err)
	return nil
}

// sharedReads gives several objects the first answer to each read, so that a policy's context is not loaded for each of
// them. It asks the API server for Namespaces, which the cluster would take from a cache.
type sharedReads struct {
	cluster engine.Cluster
	// pause gives up the run's seat.
	pause func() (resume func())

	mu      sync.Mutex
	answers map[string]func() (reads.Answer, error)
	bytes   int
}

// shareReads returns a context under which replies count against a namespace's share, until release is called.
func shareReads(ctx context.Context, cluster engine.Cluster, namespace string) (_ context.Context, _ *sharedReads, release func()) {
	shared := &sharedReads{cluster: cluster, pause: func() func() { return fair.Pause(ctx) }, answers: map[string]func() (reads.Answer, error){}}
	metered, release := fair.WithWork(ctx, nil, replies.Claim(namespace))
	return metered, shared, release
}

func (s *sharedReads) Read(ctx context.Context, query reads.Query) (reads.Answer, error) {
	switch q := query.(type) {
	case reads.Namespace:
		query = reads.Get{Resource: namespaces, Name: q.Name}
	case reads.Get, reads.List, reads.Call, reads.Fetch:
	case reads.Now, reads.Discover:
		return engine.Read(ctx, s.cluster, query)
	default:
		defer s.pause()()
		return engine.Read(ctx, s.cluster, query)
	}
	key := fmt.Sprintf("%#v", query)
	s.mu.Lock()
	answer := s.answers[key]
	if answer == nil {
		answer = sync.OnceValues(func() (reads.Answer, error) { return s.ask(ctx, query, len(key)) })
		s.answers[key] = answer
	}
	s.mu.Unlock()
	return answer()
}

func (s *sharedReads) ask(ctx context.Context, query reads.Query, bytes int) (reads.Answer, error) {
	defer s.pause()()
	answer, err := engine.Read(ctx, s.cluster, query)
	bytes += len(answer.Body) + jmespath.Size(answer.Object)
	for _, object := range answer.Objects {
		bytes += jmespath.Size(object)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.bytes += bytes
	return answer, err
}

// size is roughly the bytes that are kept.
func (s *sharedReads) size() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.bytes
}
