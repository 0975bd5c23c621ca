// Package lanes runs the work of many namespaces on a few seats. Work gives up its seat while it waits for something that
// its namespace can make slow.
package lanes

import (
	"context"
	"fmt"
	"time"

	"pawl/internal/fair"
	"pawl/pkg/controller"
)

const (
	// Seats is how many keys list and compute at once.
	Seats = 8
	// underWay is how many keys may have begun. One that has no seat costs a goroutine, and what it has room for.
	underWay = 1024
	// slowWrite is how long writes keep their seat.
	slowWrite = time.Second
)

// New returns a controller whose reconciles each hold a seat, but for a [fair.Pause]. None begins once term has ended.
func New[K comparable](term context.Context, options controller.Options, reconcile func(context.Context, K) error) *controller.Controller[K] {
	seats := fair.NewPool(fair.Limits{Capacity: Seats})
	options.Workers = underWay
	return controller.New(options, func(ctx context.Context, key K) error {
		seat := seats.Claim(fmt.Sprint(key))
		ctx, end := fair.WithWork(ctx, seat, nil)
		defer end()
		if seat.Take(term, 1) == nil && term.Err() == nil {
			return reconcile(ctx, key)
		}
		return nil
	})
}

// Writing begins writes, which a namespace's own admission policies can hold up. They keep their seat only while they are
// quick, so that the API server does not get those of all namespaces at once. end lets other work have a turn.
func Writing(ctx context.Context) (end func()) {
	paused := make(chan func(), 1)
	pause := func() { paused <- fair.Pause(ctx) }
	slow := time.AfterFunc(slowWrite, pause)
	return func() {
		if slow.Stop() {
			pause()
		}
		resume := <-paused
		resume()
	}
}
