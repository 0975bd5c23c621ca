package fair

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"pawl/internal/softlimit"
)

type workKey struct{}

// work is the claims of whatever runs under one context.
type work struct {
	seat, replies *Claim

	mu      sync.Mutex // held while waiting for the seat
	pauses  int
	charges sync.RWMutex // held for reading while waiting for room
	charged atomic.Int64
	ended   context.Context
}

// ErrTooMuch is the error of a [Charge] that would take one piece of work past half of the process's memory limit.
var ErrTooMuch = errors.New("the replies to this object's lookups would take over half of the service's memory limit")

// mostCharged bounds the work that has a pool's largest overdraft.
func mostCharged() int64 { return softlimit.Given() / 2 }

// WithWork returns a context under which [Pause] gives up the seat, and [Charge] draws on replies. The seat is a claim
// that holds 1. Either claim may be nil. end releases both, and ends the context.
func WithWork(ctx context.Context, seat, replies *Claim) (_ context.Context, end func()) {
	ctx, cancel := context.WithCancel(ctx)
	w := &work{seat: seat, replies: replies, ended: ctx}
	return context.WithValue(ctx, workKey{}, w), func() {
		cancel()
		w.mu.Lock()
		defer w.mu.Unlock()
		w.charges.Lock()
		defer w.charges.Unlock()
		for _, claim := range []*Claim{seat, replies} {
			if claim != nil {
				claim.Release()
			}
		}
	}
}

// Step begins one of many evaluations that a piece of work makes in turn. end refunds its replies.
func Step(ctx context.Context) (end func()) {
	w := workOf(ctx)
	if w == nil {
		return func() {}
	}
	before := w.charged.Load()
	return func() {
		_ = Charge(ctx, min(before-w.charged.Load(), 0)) // a refund never fails
	}
}

// workOf returns nil if there is none. A context that was detached from the work may outlive it.
func workOf(ctx context.Context) *work {
	if w, ok := ctx.Value(workKey{}).(*work); ok && w.ended.Err() == nil {
		return w
	}
	return nil
}

// Pause gives up the context's seat, if it has one, for a wait that needs no CPU. resume waits for a seat again, unless
// the work has run out of time: it is then about to end anyway. Pauses may nest and overlap.
func Pause(ctx context.Context) (resume func()) {
	w := workOf(ctx)
	if w == nil || w.seat == nil {
		return func() {}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pauses++
	w.seat.Release()
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.pauses--; w.pauses == 0 && w.ended.Err() == nil {
			_ = w.seat.Take(w.ended, 1)
		}
	}
}

// Metered reports whether [Charge] counts anything under this context.
func Metered(ctx context.Context) bool {
	w := workOf(ctx)
	return w != nil && w.replies != nil
}

// Overdrawn reports whether the context's work is past its share of the replies.
func Overdrawn(ctx context.Context) bool {
	w := workOf(ctx)
	if w == nil || w.replies == nil {
		return false
	}
	w.replies.pool.mu.Lock()
	defer w.replies.pool.mu.Unlock()
	return w.replies.excess > 0
}

// Charge waits for room for that many bytes of a reply, which stay charged until the work ends. A negative number is a
// refund. It fails with [ErrTooMuch], or if ctx or the work ends first.
func Charge(ctx context.Context, bytes int64) error {
	w := workOf(ctx)
	if w == nil || w.replies == nil {
		return nil
	}
	if bytes < 0 {
		w.replies.Return(-bytes)
		w.charged.Add(bytes)
		return nil
	}
	if w.charged.Load()+bytes > mostCharged() {
		return ErrTooMuch
	}
	defer Pause(ctx)()
	w.charges.RLock()
	defer w.charges.RUnlock()
	if err := w.ended.Err(); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(w.ended, cancel)()
	if err := w.replies.Take(ctx, bytes); err != nil {
		if cause := w.ended.Err(); cause != nil {
			return cause
		}
		return err
	}
	w.charged.Add(bytes)
	return nil
}
