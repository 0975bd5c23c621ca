package requests

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"

	"pawl/internal/fair"
	"pawl/pkg/bus"
	"pawl/pkg/controller"
	"pawl/pkg/generaterequest"
	"pawl/pkg/kube"
)

func TestATenantsBacklogLeavesOthersASeatAndRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := NewWorkers(2)
		var started atomic.Int32
		start := func(tenant string, inLookup bool) error {
			_, err := w.hold(t.Context(), tenant, 0, bus.Delivery{})
			if err == nil {
				go func() {
					_ = w.run(t.Context(), tenant, 0, func(ctx context.Context) error {
						if started.Add(1); inLookup {
							defer fair.Pause(ctx)()
						}
						<-ctx.Done()
						return nil
					})
				}()
			}
			synctest.Wait()
			return err
		}
		held := 0
		for held < 1000 && start("busy", false) == nil {
			held++
		}
		if held != 2*heldPerWorker || started.Swap(0) != 2 {
			t.Errorf("one tenant has %d messages held, or not 2 running", held)
		}
		for range 5 {
			if err := start("slow", true); err != nil {
				t.Fatal(err)
			}
		}
		if err := start("quiet", false); err != nil || started.Load() != 6 {
			t.Errorf("%d of the others' 6 jobs have started; %v", started.Load(), err)
		}
	})
}

func TestATenantsRetriesLeaveOthersAWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const backlog = 3 * retryWorkers
		var slow, quick atomic.Int32
		release := make(chan struct{})
		loop := newTenantLoop(controller.Options{Name: "test"}, func(_ context.Context, k requestKey) error {
			if k.Tenant == "quiet" {
				quick.Add(1)
			} else {
				slow.Add(1)
				<-release
			}
			return nil
		})
		for i := range backlog {
			loop.Add(requestKey{"noisy", fmt.Sprint(i)})
		}
		loop.Add(requestKey{"quiet", "last"})
		go func() { _ = loop.Run(t.Context()) }()
		if synctest.Wait(); slow.Load() != tenantRetries || quick.Load() != 1 {
			t.Errorf("%d slow and %d quick retries have started", slow.Load(), quick.Load())
		}
		close(release)
		if synctest.Wait(); slow.Load() != backlog || len(loop.waiting) > 0 {
			t.Errorf("%d of %d have run, and %v are waiting", slow.Load(), backlog, loop.waiting)
		}
	})
}

func TestWorkOnLargeObjectsDoesNotStartOnlyToWaitForMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		workers := NewWorkers(8)
		work := func(ctx context.Context) error {
			ctx, cancel := context.WithTimeout(ctx, time.Minute)
			defer cancel()
			for range 3 {
				if err := fair.Charge(ctx, 3<<20); err != nil {
					t.Errorf("work ran out of time: %v", err)
					return nil
				}
				time.Sleep(time.Second)
			}
			return nil
		}
		var jobs sync.WaitGroup
		for range 300 {
			jobs.Go(func() {
				for workers.run(t.Context(), "large", 0, work) != nil {
					time.Sleep(time.Second)
				}
			})
		}
		jobs.Wait()
	})
}

// Each pool's share is far below what these jobs hold.
func TestAllKindsOfWorkShareTheOverdrafts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var started atomic.Int32
		for _, workers := range []*Workers{NewWorkers(8), NewWorkers(8)} {
			go occupy(t.Context(), workers, "large", 100<<20, &started)
		}
		if synctest.Wait(); started.Load() != 1 {
			t.Errorf("%d jobs of one tenant are past its share", started.Load())
		}
	})
}

func TestSnapshotsCountAgainstATenantsShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		spec := generaterequest.Spec{Context: generaterequest.Context{OldObject: strings.Repeat("x", 700<<10)}}
		workers := NewWorkers(32)
		var large, small atomic.Int32
		for range 20 {
			go occupy(t.Context(), workers, "large", snapshotMemory(spec), &large)
			go occupy(t.Context(), workers, "small", 0, &small)
		}
		if synctest.Wait(); large.Load() != 4 || small.Load() != 20 {
			t.Errorf("%d jobs with a large snapshot and %d without have started", large.Load(), small.Load())
		}
	})
}

func TestALargeMessageWithoutRoomStaysLongerOnTheBus(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, fresh := NewWorkers(1), bus.Delivery{Published: time.Now()}
		if _, err := w.hold(t.Context(), "a", 1<<20, fresh); err != nil {
			t.Fatal(err)
		}
		for bytes, want := range map[int]time.Duration{500: 200 * time.Millisecond, 700 << 10: 2200 * time.Millisecond} {
			if _, err := w.hold(t.Context(), "a", bytes, fresh); !errors.Is(err, bus.RetryAfter(want)) {
				t.Errorf("%d bytes: %v, want %s", bytes, err, want)
			}
		}
	})
}

func TestARetryIsChargedForItsSnapshot(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		size, _ := strconv.Atoi(path.Base(r.URL.Path))
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"apiVersion":"kyverno.io/v1","kind":"GenerateRequest","spec":{"context":{"oldObject":%q}}}`, strings.Repeat("x", size))
	}))
	defer server.Close()
	clients, err := kube.NewClients(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	r := &Retrier{Runner: &Runner{Client: generaterequest.NewClient(clients, "pawl")}}
	for size, want := range map[int]bool{500: false, 700 << 10: true} {
		ctx, end := fair.WithWork(t.Context(), nil, fair.NewPool(fair.Limits{Capacity: 4 << 20, Overdraft: true}).Claim("a"))
		if _, err := r.read(ctx, strconv.Itoa(size)); err != nil || fair.Overdrawn(ctx) != want {
			t.Errorf("%d bytes: past a share of 2 MiB is not %t; %v", size, want, err)
		}
		end()
	}
}

// occupy runs a job that lasts until ctx ends.
func occupy(ctx context.Context, w *Workers, tenant string, bytes int64, started *atomic.Int32) {
	_ = w.run(ctx, tenant, bytes, func(ctx context.Context) error {
		started.Add(1)
		<-ctx.Done()
		return nil
	})
}
