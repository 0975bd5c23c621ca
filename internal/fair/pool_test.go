package fair

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// fill takes all that the tenant can get, one at a time.
func fill(p *Pool, tenant string) (claims []*Claim) {
	for c := p.Claim(tenant); c.TryTake(1); c = p.Claim(tenant) {
		claims = append(claims, c)
	}
	return claims
}

func TestEachBusyTenantLeavesRoom(t *testing.T) {
	p := NewPool(Limits{Capacity: 64})
	var got []int
	for _, tenant := range []string{"a", "b", "c", "a"} {
		got = append(got, len(fill(p, tenant)))
	}
	if want := []int{32, 16, 8, 0}; !slices.Equal(got, want) {
		t.Errorf("the tenants got %v, want %v", got, want)
	}
	if got := len(fill(NewPool(Limits{Capacity: 64, PerTenant: 3}), "a")); got != 3 {
		t.Errorf("a tenant got %d past its limit of 3", got)
	}
}

func TestABacklogDoesNotDelayAnotherTenant(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, order := NewPool(Limits{Capacity: 1}), ""
		first := fill(p, "a")[0]
		for _, tenant := range []string{"a", "a", "a", "b", "b", "c"} {
			go func() {
				c := p.Claim(tenant)
				if c.Take(t.Context(), 1) == nil {
					order += tenant
					c.Release()
				}
			}()
			synctest.Wait()
		}
		first.Release()
		if synctest.Wait(); order != "abcaba" {
			t.Errorf("served in the order %s", order)
		}
	})
}

// Claims grow past the capacity, and some give up. None waits for ever, and nothing is left behind.
func TestClaimsThatGrowAllEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first := underLimit(640, 100)
		pools := []*Pool{first, first.Beside(100)}
		var group sync.WaitGroup
		for i := range uint64(300) {
			group.Go(func() {
				random, ctx := rand.New(rand.NewPCG(i, 1)), t.Context()
				if i%5 == 0 {
					limited, cancel := context.WithTimeout(ctx, time.Duration(random.IntN(50))*time.Second)
					defer cancel()
					ctx = limited
				}
				p := pools[i%2]
				c := p.Claim(fmt.Sprint(random.IntN(6)))
				defer c.Release()
				for range 1 + random.IntN(8) {
					if c.Take(ctx, 1+random.Int64N(40)) != nil {
						return
					}
					p.mu.Lock()
					if p.used > 100 {
						t.Errorf("%d of 100 are in use", p.used)
					}
					p.mu.Unlock()
					time.Sleep(time.Second)
					c.Return(random.Int64N(5))
				}
			})
		}
		group.Wait()
		for _, p := range pools {
			if p.used != 0 || len(p.tenants) != 0 || len(p.waiting) != 0 || p.overdrawn != (overdrafts{}) {
				t.Errorf("left behind: %+v", p)
			}
		}
	})
}

// underLimit returns a pool with overdrafts, as in a process with that memory limit.
func underLimit(memory, capacity int64) *Pool {
	p := NewPool(Limits{Capacity: capacity, Overdraft: true})
	p.memory = memory
	return p
}

// gets reports whether the claim is granted that much more without a wait.
func gets(c *Claim, amount int64) bool {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	return c.Take(ended, amount) == nil
}

func TestAnOverdraftThatIsKeptLeavesOthersOne(t *testing.T) {
	for _, tc := range []struct{ kept, other int64 }{{15, 256}, {64, 256}, {256, 64}} {
		p := underLimit(512, 16)
		slow := p.Claim("slow")
		if !gets(slow, tc.kept) || gets(p.Claim("slow"), 10) {
			t.Errorf("%+v: a tenant has not exactly one overdraft", tc)
		}
		if !gets(p.Claim("other"), tc.other) {
			t.Errorf("%+v: the other tenant waits", tc)
		}
	}
}

func TestAnOverdraftShrinksWithWhatIsReturned(t *testing.T) {
	p := underLimit(512, 16)
	slow, other := p.Claim("slow"), p.Claim("other")
	if !gets(slow, 200) || gets(other, 200) {
		t.Fatal("not exactly one claim has the largest overdraft")
	}
	if slow.Return(150); !gets(other, 200) {
		t.Error("the largest overdraft is kept for what fits a smaller one")
	}
}

func TestPoolsBesideEachOtherShareTheirOverdrafts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := underLimit(512, 16)
		beside, first := p.Beside(16), p.Claim("a")
		if !gets(first, 200) || gets(beside.Claim("a"), 10) || gets(beside.Claim("b"), 200) {
			t.Fatal("each pool has overdrafts of its own")
		}
		if !gets(p.Claim("a"), 8) || !gets(beside.Claim("a"), 8) {
			t.Error("each pool does not have a share of its own")
		}
		time.AfterFunc(time.Second, first.Release)
		if err := beside.Claim("b").Take(t.Context(), 200); err != nil {
			t.Error(err)
		}
	})
}

func TestPausedWorkHoldsNoSeat(t *testing.T) {
	seats, replies := NewPool(Limits{Capacity: 1}), NewPool(Limits{Capacity: 10})
	ctx, end := WithWork(t.Context(), fill(seats, "a")[0], replies.Claim("a"))
	outer, inner := Pause(ctx), Pause(ctx)
	if inner(); seats.used != 0 {
		t.Error("the seat is held during a pause")
	}
	if outer(); seats.used != 1 {
		t.Error("the seat is not held after the pause")
	}
	if err := Charge(ctx, 4); err != nil || replies.used != 4 {
		t.Errorf("charged %d: %v", replies.used, err)
	}
	late := Pause(ctx)
	end()
	late()
	if err := Charge(context.WithoutCancel(ctx), 4); err != nil || seats.used != 0 || replies.used != 0 {
		t.Errorf("after the end, %d seats and %d bytes are held: %v", seats.used, replies.used, err)
	}
}

func TestAnOverdraftEndsAtHalfOfTheMemoryLimit(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(1 << 30))
	ctx, end := WithWork(t.Context(), nil, NewPool(Limits{Capacity: 10, Overdraft: true}).Claim("a"))
	defer end()
	for _, step := range []struct {
		mebibytes int64
		want      error
	}{{400, nil}, {200, ErrTooMuch}, {-100, nil}, {200, nil}} {
		if err := Charge(ctx, step.mebibytes<<20); !errors.Is(err, step.want) {
			t.Errorf("%d MiB: %v", step.mebibytes, err)
		}
	}
}

func TestAStepHoldsItsRepliesOnlyUntilItEnds(t *testing.T) {
	pool := NewPool(Limits{Capacity: 100})
	ctx, end := WithWork(t.Context(), nil, pool.Claim("a"))
	defer end()
	if err := Charge(ctx, 5); err != nil {
		t.Fatal(err)
	}
	for range 10 {
		endStep := Step(ctx)
		if err := Charge(ctx, 40); err != nil || pool.used != 45 {
			t.Fatalf("in a step, %d is used; %v", pool.used, err)
		}
		if endStep(); pool.used != 5 {
			t.Fatalf("after a step, %d is used", pool.used)
		}
	}
}

func TestAStepGivesBackTheOverdraft(t *testing.T) {
	pool := NewPool(Limits{Capacity: 100, Overdraft: true})
	ctx, end := WithWork(t.Context(), nil, pool.Claim("a"))
	defer end()
	endStep := Step(ctx)
	if err := Charge(ctx, 90); err != nil || !Overdrawn(ctx) {
		t.Fatalf("the step has no overdraft; %v", err)
	}
	if endStep(); pool.overdrawn != (overdrafts{}) {
		t.Error("the overdraft outlasts the step")
	}
}
