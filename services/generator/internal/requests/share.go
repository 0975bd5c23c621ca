package requests

import (
	"context"
	"fmt"
	"math"
	"time"

	"k8s.io/utils/lru"

	"pawl/internal/fair"
	"pawl/pkg/bus"
	"pawl/pkg/generaterequest"
	"pawl/services/generator/internal/work"
)

const (
	// workBytes is the memory for the objects of admitted requests, and again for those of derived work. Retries have retryBytes.
	workBytes, retryBytes = 48 << 20, 24 << 20
	// snapshotCopies is how often a job holds its snapshots: as sent, decoded, and on their way to and from the API server.
	snapshotCopies = 8
	// seatPatience is how long work waits for a seat before its message goes back to the bus.
	seatPatience = 20 * time.Second
	// MaxTimeout is the longest first attempt that, after that wait, leaves a message's handler time to store the failure.
	MaxTimeout = 90 * time.Second
	// A replica holds heldPerWorker messages of one tenant for each worker. A message counts once more for each heldBytes.
	heldPerWorker, heldBytes = 16, 16 << 10
)

// Workers are shared between tenants, as [work.Tenant] names them. It is safe for concurrent use.
type Workers struct {
	count                int64
	held, seats, replies *fair.Pool
	// starts lets one piece of work of each tenant at a time wait to start.
	starts *fair.Pool
	// unfinished holds the progress of each batch that is to come again, by the time it was published.
	unfinished *lru.Cache
}

// NewWorkers returns workers of which one tenant can have count. As many again are kept for the others.
func NewWorkers(count int) *Workers {
	n := int64(count)
	return &Workers{
		count: n, held: fair.NewPool(fair.Limits{Capacity: 2 * heldPerWorker * n}), seats: fair.NewPool(fair.Limits{Capacity: 2 * n}),
		replies: work.Memory(workBytes),
		starts:  fair.NewPool(fair.Limits{Capacity: math.MaxInt32, PerTenant: 1}), unfinished: lru.New(1024),
	}
}

// hold makes room for a message to wait in this replica, so that the messages behind it can be read. If its tenant has
// no room left, it returns the error that leaves the message on the bus.
func (w *Workers) hold(ctx context.Context, tenant string, bytes int, delivery bus.Delivery) (release func(), _ error) {
	claim := w.held.Claim(tenant)
	if !claim.TryTake(min(1+int64(bytes/heldBytes), heldPerWorker*w.count)) {
		// An old message is part of a long backlog, which would cost more to deliver again and again than to work off.
		// A large one costs as much as many small ones.
		soonest := 200 * time.Millisecond * time.Duration(1+bytes/(64<<10))
		return nil, bus.RetryAfter(min(max(time.Since(delivery.Published)/4, soonest), 30*time.Second))
	}
	bus.Yield(ctx)
	return claim.Release, nil
}

// snapshotMemory is what a job's snapshots take while it runs.
func snapshotMemory(spec generaterequest.Spec) int64 {
	return snapshotCopies * int64(len(spec.Context.Object)+len(spec.Context.OldObject))
}

// run calls do once the tenant has that many bytes and a seat. A rule gives the seat up while it waits for a lookup.
//
// Nothing starts while the tenant's earlier work waits for memory. It would only join that queue, where its time to
// finish would run out.
func (w *Workers) run(ctx context.Context, tenant string, bytes int64, do func(context.Context) error) error {
	start, replies, seat := w.starts.Claim(tenant), w.replies.Claim(tenant), w.seats.Claim(tenant)
	waitCtx, cancel := context.WithTimeout(ctx, seatPatience)
	defer cancel()
	mayStart := start.Take(waitCtx, 1) == nil && replies.Take(waitCtx, 1+bytes) == nil && seat.Take(waitCtx, 1) == nil
	replies.Return(1)
	start.Release()
	if !mayStart {
		replies.Release()
		return bus.RetryAfter(time.Second)
	}
	ctx, end := fair.WithWork(ctx, seat, replies)
	defer end()
	return guard(func() error { return do(ctx) })
}

// guard turns a panic into a permanent error. The bus guards only the goroutine on which it calls a handler.
func guard(do func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: the generator panicked: %v", bus.ErrPermanent, cause)
		}
	}()
	return do()
}
