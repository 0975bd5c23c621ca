// Package dispatch queues the work that the leader derives, and publishes it in batches for all replicas. Tenants take
// turns. While the bus is full or down, the leader does one batch at a time for each, so none waits for another's slow work.
package dispatch

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/rs/zerolog"
	"google.golang.org/protobuf/proto"

	"pawl/internal/generate/record"
	"pawl/pkg/bus"
	"pawl/pkg/engine"
	"pawl/pkg/generaterequest"
	"pawl/proto/pawlv1"
	"pawl/services/generator/internal/work"
)

const (
	// A message carries up to batchSize items, or fewer once they name batchTargets targets.
	batchSize, batchTargets = 16, 256
	// MaxBacklog is how many messages may wait on the bus. The rest waits here, where repeats merge and urgent work can go first.
	MaxBacklog = 32
	// maxLocal is how many batches the leader does at once by itself. Urgent work may add as many again.
	maxLocal = 32
)

var waiting = promauto.NewGauge(prometheus.GaugeOpts{Name: "pawl_generator_sync_waiting", Help: "Derived jobs that the leader has not yet published."})

// ErrLost means that the stream was replaced, so that work which was published may never be done.
var ErrLost = errors.New("the stream of derived work was lost")

// RuleKey names a background rule.
type RuleKey struct {
	Policy engine.Ref
	Rule   string
	Type   generaterequest.Type
}

// KeyOf names one of a policy's rules.
func KeyOf(policy *engine.Policy, rule *engine.Rule) RuleKey {
	return RuleKey{policy.Ref, rule.Name, generaterequest.TypeOf(rule)}
}

// Key names a rule's work for one trigger.
type Key struct {
	RuleKey
	Trigger generaterequest.Object
}

// Hint is what the cause of some work knew about it.
type Hint struct {
	Reason    pawlv1.SyncReason
	Operation engine.Operation
	Version   string
	Request   *record.Request
}

func (h Hint) merge(other Hint) Hint {
	if h.Reason == pawlv1.SyncReason_SYNC_REASON_ADOPT || other.Reason == pawlv1.SyncReason_SYNC_REASON_OWED {
		h.Reason = other.Reason
	}
	if h.Operation != other.Operation {
		h.Operation = ""
	}
	if other.Request.Later(h.Request) {
		h.Request = other.Request
	}
	h.Version = other.Version
	return h
}

// Bus is the part of the bus that a queue uses.
type Bus interface {
	State(context.Context, bus.Queue) (bus.State, error)
	Publish(ctx context.Context, queue bus.Queue, id string, message proto.Message) error
}

// Source turns keys into messages at the moment they are sent.
type Source interface {
	WaitForSync(context.Context)
	// Item returns nil if nothing can come of the key.
	Item(Key, Hint) *pawlv1.SyncItem
}

// lane holds one tenant's urgent work, or the rest of it.
type lane struct {
	tenant string
	urgent bool
}

type entry struct {
	Hint
	urgent bool
	unsent *sync.WaitGroup
}

// Queue holds keys until they are published. It is safe for concurrent use.
type Queue struct {
	bus      Bus
	source   Source
	fallback func(context.Context, *pawlv1.Sync, bus.Delivery) error
	wake     chan struct{}
	// backlog is at least the number of messages on the bus. It belongs to Run.
	backlog uint64

	mu      sync.Mutex
	pending map[Key]entry // nil once Run has ended
	keys    map[lane][]Key
	// turns has each lane of keys, by whether it is urgent. local has those of which the leader is doing a batch.
	turns map[bool][]lane
	local map[lane]bool
	// unsent counts the keys that were added since the last drain, and are neither published nor done.
	unsent *sync.WaitGroup
}

// NewQueue returns a queue that hands to fallback the batches for which the bus has no room.
func NewQueue(conn Bus, source Source, fallback func(context.Context, *pawlv1.Sync, bus.Delivery) error) *Queue {
	return &Queue{
		bus: conn, source: source, fallback: fallback, wake: make(chan struct{}, 1), unsent: &sync.WaitGroup{},
		pending: map[Key]entry{}, keys: map[lane][]Key{}, turns: map[bool][]lane{}, local: map[lane]bool{},
	}
}

// Add queues a key, or merges the hint into that of a key that is queued. Urgent keys go first.
func (q *Queue) Add(k Key, h Hint, urgent bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.pending == nil {
		return
	}
	e, queued := q.pending[k]
	if queued {
		e.Hint = e.merge(h)
	} else {
		e = entry{Hint: h, unsent: q.unsent}
		e.unsent.Add(1)
	}
	if l := (lane{work.Tenant(k.Policy, k.Trigger), urgent}); !queued || (urgent && !e.urgent) {
		if _, known := q.keys[l]; !known {
			q.turns[urgent] = append(q.turns[urgent], l)
			q.signal()
		}
		q.keys[l], e.urgent = append(q.keys[l], k), urgent
	}
	q.pending[k] = e
	waiting.Set(float64(len(q.pending)))
}

func (q *Queue) signal() {
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

// Follow returns a function that waits until all that is queued, by any tenant, has been done. That fails with [ErrLost] as
// soon as the stream is not the one it was, so call Follow before adding the keys. It may be called again after any error.
func (q *Queue) Follow(ctx context.Context) (drain func(context.Context) error) {
	before, _ := q.bus.State(ctx, bus.Sync) // while there is no stream, work is done here
	stream := before.Identity
	return func(ctx context.Context) error {
		sent, pause := q.allSent(), time.Second
		var published time.Time
		for ctx.Err() == nil {
			select {
			case <-sent:
				sent, published, pause = nil, time.Now(), 200*time.Millisecond
			case <-time.After(pause):
			case <-ctx.Done():
			}
			state, err := q.bus.State(ctx, bus.Sync)
			if err != nil {
				continue
			}
			known := cmp.Or(stream, state.Identity)
			if stream = state.Identity; stream != known {
				return ErrLost
			}
			if sent == nil && (state.Messages == 0 || state.Oldest.After(published)) {
				break
			}
		}
		return ctx.Err() // the end of Run drops keys as if they had been sent
	}
}

// allSent returns a channel that is closed once the keys that have been added so far are published or done.
func (q *Queue) allSent() <-chan struct{} {
	sent := make(chan struct{})
	q.mu.Lock()
	defer q.mu.Unlock()
	earlier := q.unsent
	q.unsent = &sync.WaitGroup{}
	q.unsent.Go(func() { // so that the next drain waits for these too
		earlier.Wait()
		close(sent)
	})
	return sent
}

// Run publishes until ctx ends. What is left is then dropped: the next leader derives it again.
func (q *Queue) Run(ctx context.Context) error {
	defer q.close()
	var running sync.WaitGroup
	defer running.Wait()
	for ctx.Err() == nil {
		room := q.hasRoom(ctx)
		l, found, idle := q.nextLane(room)
		if !found {
			q.await(ctx, idle)
			continue
		}
		q.source.WaitForSync(ctx)
		batch, sent := q.nextBatch(l)
		switch {
		case len(batch.Items) == 0:
			sent()
		case room && q.bus.Publish(ctx, bus.Sync, "", batch) == nil:
			q.backlog++
			sent()
		case q.setLocal(l, true):
			q.backlog = MaxBacklog // the bus is asked before it is tried again
			running.Go(func() {
				defer q.setLocal(l, false)
				defer sent()
				q.doHere(ctx, batch)
			})
		default: // the bus refuses batches although it has room
			q.doHere(ctx, batch)
			sent()
		}
	}
	return nil
}

func (q *Queue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, e := range q.pending {
		e.unsent.Done()
	}
	q.pending = nil
	waiting.Set(0)
}

func (q *Queue) hasRoom(ctx context.Context) bool {
	if q.backlog >= MaxBacklog {
		if state, err := q.bus.State(ctx, bus.Sync); err == nil {
			q.backlog = state.Messages
		}
	}
	return q.backlog < MaxBacklog
}

func (q *Queue) await(ctx context.Context, idle bool) {
	var lookAgain <-chan time.Time
	if !idle {
		lookAgain = time.After(50 * time.Millisecond)
	}
	select {
	case <-q.wake:
	case <-lookAgain:
	case <-ctx.Done():
	}
}

// nextLane takes the turn of the first lane that can go on.
func (q *Queue) nextLane(room bool) (_ lane, found, idle bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, urgent := range []bool{true, false} {
		full := len(q.local) >= 2*maxLocal || (!urgent && len(q.local) >= maxLocal)
		for i, l := range q.turns[urgent] {
			if room || (!full && !q.local[l]) {
				q.turns[urgent] = append(slices.Delete(q.turns[urgent], i, i+1), l)
				return l, true, false
			}
		}
	}
	return lane{}, false, len(q.keys) == 0
}

// setLocal reports whether it changed anything.
func (q *Queue) setLocal(l lane, local bool) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	was := q.local[l]
	if q.local[l] = local; !local {
		delete(q.local, l)
		q.signal()
	}
	return was != local
}

// nextBatch also returns what to call once the batch is published or done.
func (q *Queue) nextBatch(l lane) (batch *pawlv1.Sync, sent func()) {
	batch = &pawlv1.Sync{}
	var taken []entry
	for targets := 0; len(batch.Items) < batchSize && targets < batchTargets; {
		k, e, found := q.pop(l)
		if !found {
			break
		}
		taken = append(taken, e)
		if item := q.source.Item(k, e.Hint); item != nil {
			batch.Items, targets = append(batch.Items, item), targets+len(item.Targets)
		}
	}
	return batch, func() {
		for _, e := range taken {
			e.unsent.Done()
		}
	}
}

// pop takes a lane's next key. It passes over those that have gone ahead as urgent, and removes a lane that is empty.
func (q *Queue) pop(l lane) (Key, entry, bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.keys[l]) > 0 {
		k := q.keys[l][0]
		q.keys[l] = q.keys[l][1:]
		if e, queued := q.pending[k]; queued {
			delete(q.pending, k)
			waiting.Set(float64(len(q.pending)))
			return k, e, true
		}
	}
	delete(q.keys, l)
	q.turns[l.urgent] = slices.DeleteFunc(q.turns[l.urgent], func(other lane) bool { return other == l })
	return Key{}, entry{}, false
}

func (q *Queue) doHere(ctx context.Context, batch *pawlv1.Sync) {
	delivery := bus.Delivery{Published: time.Now()}
	Persist(ctx, "do derived work", func() error {
		err := q.fallback(ctx, batch, delivery)
		if errors.Is(err, bus.ErrPermanent) {
			zerolog.Ctx(ctx).Error().Err(err).Msg("derived work was dropped")
			return nil
		}
		return err
	})
}

// Persist repeats a step until it succeeds. It returns false if ctx ends first.
func Persist(ctx context.Context, step string, do func() error) bool {
	delays := backoff.NewExponentialBackOff(backoff.WithMaxInterval(5*time.Second), backoff.WithMaxElapsedTime(0))
	return backoff.RetryNotify(do, backoff.WithContext(delays, ctx), func(err error, _ time.Duration) {
		zerolog.Ctx(ctx).Warn().Err(err).Str("step", step).Msg("step will be retried")
	}) == nil
}
