package server

import (
	"context"
	"fmt"
	"runtime"
	"time"

	"pawl/internal/fair"
	"pawl/internal/jsonsize"
)

// What the reviews under way may add up to: while they are read, once decoded, and in the replies to their lookups.
const (
	sentBytes    = 32 << 20
	decodedBytes = 64 << 20
	replyBytes   = 64 << 20
	// overhead stands for a review's connection, stack and results.
	overhead = 32 << 10
)

// Gate bounds the number of reviews that are evaluated at once, and the memory of all that are under way. Each
// namespace gets a fair share of both, and its further reviews wait.
type Gate struct {
	seats, sent, decoded, replies *fair.Pool
	full                          error
}

// NewGate returns a gate that evaluates that many reviews at once. One that waits for a lookup is not counted.
func NewGate(reviews int) *Gate {
	memory := func(bytes int64) *fair.Pool { return fair.NewPool(fair.Limits{Capacity: bytes, Overdraft: true}) }
	return &Gate{
		// More seats would not make a namespace's costly rules faster, and would lengthen everyone's wait for a CPU.
		seats: fair.NewPool(fair.Limits{Capacity: int64(reviews), PerTenant: int64(4 * runtime.GOMAXPROCS(0))}),
		sent:  memory(sentBytes), decoded: memory(decodedBytes), replies: memory(replyBytes),
		full: fmt.Errorf("no room in this namespace's share of the concurrency limit of %d reviews, %d MiB as sent and %d MiB decoded", reviews, sentBytes>>20, decodedBytes>>20),
	}
}

// ticket is one review's room in a gate. Its steps come in the order of its methods.
type ticket struct {
	gate          *Gate
	patience      time.Time
	namespace     string
	sent, decoded *fair.Claim
}

// toRead waits for room to read a body of that size.
func (t *ticket) toRead(ctx context.Context, namespace string, size int64) error {
	t.namespace, t.sent, t.decoded = namespace, t.gate.sent.Claim(namespace), t.gate.decoded.Claim(namespace)
	return t.take(ctx, t.sent, size)
}

// toDecode waits for room to decode the body.
func (t *ticket) toDecode(ctx context.Context, body []byte) error {
	return t.take(ctx, t.decoded, overhead+jsonsize.Decoded(body))
}

// toJudge waits for a seat. Lookups under the context that it returns give up the seat and pay for their replies.
func (t *ticket) toJudge(ctx context.Context) (_ context.Context, end func(), _ error) {
	t.sent.Release()
	seat := t.gate.seats.Claim(t.namespace)
	if err := t.take(ctx, seat, 1); err != nil {
		return nil, nil, err
	}
	ctx, end = fair.WithWork(ctx, seat, t.gate.replies.Claim(t.namespace))
	return ctx, end, nil
}

func (t *ticket) take(ctx context.Context, claim *fair.Claim, amount int64) error {
	if claim.TryTake(amount) {
		return nil
	}
	ctx, cancel := context.WithDeadline(ctx, t.patience)
	defer cancel()
	if claim.Take(ctx, amount) != nil {
		return t.gate.full
	}
	return nil
}

func (t *ticket) leave() {
	if t.sent != nil {
		t.decoded.Release()
		t.sent.Release()
	}
}
