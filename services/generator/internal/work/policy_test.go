package work

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"pawl/internal/fair"
	"pawl/internal/generate"
	"pawl/pkg/engine"
)

func TestJobsThatKeepEveryOverdraftDoNotHoldUpTheirSearch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const overdrafts, large = 3, 10 << 20
		w, policy, pool, proceed := &Worker{}, &engine.Policy{}, Memory(1<<20), make(chan struct{})
		var calls atomic.Int32
		find := func(ctx context.Context) (generate.Claims, error) {
			calls.Add(1)
			<-proceed
			return generate.Claims{}, fair.Charge(ctx, large)
		}
		var jobs sync.WaitGroup
		start := func(tenant string, holds int64) {
			jobs.Go(func() {
				ctx, end := fair.WithWork(t.Context(), nil, pool.Claim(tenant))
				defer end()
				if err := fair.Charge(ctx, holds); err != nil {
					t.Error(err)
				}
				if claims, err := w.search(ctx, policy, find); claims == nil || err != nil {
					t.Errorf("%s got %v: %v", tenant, claims, err)
				}
			})
			synctest.Wait()
		}
		start("first", 0)
		start("waiting", 0)
		for i := range overdrafts {
			start(fmt.Sprint("large-", i), large)
		}
		close(proceed)
		jobs.Wait()
		if start("late", large); calls.Load() != 1+overdrafts {
			t.Errorf("there were %d searches", calls.Load())
		}
	})
}
