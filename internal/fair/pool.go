// Package fair shares workers and memory between tenants, which are usually namespaces.
//
// Kubernetes' fair queuing orders the waiters, but lets one flow take every seat. That suits short requests. A rule can
// keep its seat for half a minute, so a [Pool] also keeps room free: a tenant gets more only while it holds no more than
// is left. One busy tenant then holds at most half of the pool, and a newcomer seldom waits at all.
//
// [WithWork] ties claims to a context, so that a rule gives up its seat while it waits for a lookup, and pays for the reply.
package fair

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"pawl/internal/softlimit"
)

// Limits size a pool, in whatever unit its claims use.
type Limits struct {
	Capacity int64
	// PerTenant, if not zero, is the most that one tenant holds even of an idle pool.
	PerTenant int64
	// Overdraft lets one claim of a tenant at a time go past its share of a pool of bytes, if it is large or has to grow.
	// Without it, a claim of over half the capacity is never met, and claims that grow can wait for each other for ever.
	Overdraft bool
}

// Pool is an amount that tenants share. It is safe for concurrent use, and keeps nothing about an idle tenant.
type Pool struct {
	*group
	limits  Limits
	used    int64
	tenants map[string]*tenant
}

// group is what a pool has in common with those [Pool.Beside] it.
type group struct {
	mu        sync.Mutex // guards the pools and their claims too
	clock     uint64
	waiting   map[*tenant]bool
	overdrawn overdrafts
	memory    int64 // the process's limit
}

type tenant struct {
	held int64
	// turn is when it was last served, or began to wait.
	turn  uint64
	queue []*waiter // oldest claim first, so that work which has begun ends first
}

type waiter struct {
	claim   *Claim
	amount  int64
	granted chan struct{}
}

// Claim is what one piece of work holds of a pool. It is safe for concurrent use, and can be used again after Release.
type Claim struct {
	pool   *Pool
	tenant string
	age    uint64
	// held is counted in the pool, and excess in an overdraft.
	held, excess int64
}

// NewPool returns an idle pool.
func NewPool(limits Limits) *Pool {
	return &Pool{group: &group{waiting: map[*tenant]bool{}, memory: softlimit.Given()}, limits: limits, tenants: map[string]*tenant{}}
}

// Beside returns an idle pool with a capacity and shares of its own, which draws on the same overdrafts as p.
func (p *Pool) Beside(capacity int64) *Pool {
	limits := p.limits
	limits.Capacity = capacity
	return &Pool{group: p.group, limits: limits, tenants: map[string]*tenant{}}
}

// Claim returns a claim that holds nothing yet.
func (p *Pool) Claim(tenant string) *Claim { return &Claim{pool: p, tenant: tenant} }

// Take waits until the claim holds that much more. If ctx ends first, it takes nothing and returns ctx's error.
func (c *Claim) Take(ctx context.Context, amount int64) error {
	p := c.pool
	p.mu.Lock()
	if c.tryTake(amount) {
		p.mu.Unlock()
		return nil
	}
	t, w := p.tenant(c.tenant), &waiter{c, amount, make(chan struct{})}
	if !p.waiting[t] {
		p.waiting[t], t.turn = true, p.tick()
	}
	position, _ := slices.BinarySearchFunc(t.queue, c.age+1, func(w *waiter, age uint64) int { return cmp.Compare(w.claim.age, age) })
	t.queue = slices.Insert(t.queue, position, w)
	p.dispatch()
	p.mu.Unlock()

	select {
	case <-w.granted:
		return nil
	case <-ctx.Done():
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if position = slices.Index(t.queue, w); position < 0 {
		return nil // granted meanwhile
	}
	p.dequeue(t, position)
	p.forget(c.tenant)
	p.dispatch()
	return ctx.Err()
}

// TryTake is Take without the wait. It reports whether it took the amount.
func (c *Claim) TryTake(amount int64) bool {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	return c.tryTake(amount)
}

func (c *Claim) tryTake(amount int64) bool {
	p := c.pool
	if c.age == 0 {
		c.age = p.tick()
	}
	if amount <= 0 {
		return true
	}
	t := p.tenant(c.tenant)
	if len(t.queue) > 0 || !p.fits(t, amount) {
		p.forget(c.tenant)
		return false
	}
	p.count(t, c, amount)
	return true
}

// Return gives back that much, or all that the claim holds if that is less.
func (c *Claim) Return(amount int64) {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	c.giveBack(amount)
}

// Release gives back all that the claim holds.
func (c *Claim) Release() {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	c.giveBack(c.held + c.excess)
}

func (c *Claim) giveBack(amount int64) {
	p := c.pool
	if repaid := min(amount, c.excess); repaid > 0 {
		p.overdrawn.set(c, c.excess-repaid)
		amount -= repaid
	}
	if amount = min(amount, c.held); amount > 0 {
		p.count(p.tenants[c.tenant], c, -amount)
		p.forget(c.tenant)
	}
	p.dispatch()
}

// fits reports whether the tenant would hold no more than is left. The one extra lets a newcomer have the last seat.
func (p *Pool) fits(t *tenant, amount int64) bool {
	held, left := t.held+amount, p.limits.Capacity-p.used-amount
	return held <= left+1 && (p.limits.PerTenant == 0 || held <= p.limits.PerTenant)
}

// next returns the position of the tenant's waiter that can be served now, or -1.
func (t *tenant) next() int {
	p := t.queue[0].claim.pool
	if p.fits(t, t.queue[0].amount) {
		return 0
	}
	if !p.limits.Overdraft {
		return -1
	}
	return slices.IndexFunc(t.queue, func(w *waiter) bool {
		deserves := w.claim.held+w.claim.excess > 0 || w.amount > p.limits.Capacity/8
		return deserves && p.overdrawn.find(w.claim, w.claim.excess+w.amount) >= 0
	})
}

// dispatch serves waiters while it can: first the tenant that holds least, and equals in turn.
func (g *group) dispatch() {
	for len(g.waiting) > 0 {
		var best *tenant
		var position int
		for t := range g.waiting {
			if best != nil && cmp.Or(cmp.Compare(t.held, best.held), cmp.Compare(t.turn, best.turn)) > 0 {
				continue
			}
			if next := t.next(); next >= 0 {
				best, position = t, next
			}
		}
		if best == nil {
			return
		}
		w := best.queue[position]
		p := w.claim.pool
		if p.fits(best, w.amount) {
			p.count(best, w.claim, w.amount)
		} else {
			g.overdrawn.set(w.claim, w.claim.excess+w.amount)
		}
		best.turn = p.tick()
		p.dequeue(best, position)
		p.forget(w.claim.tenant)
		close(w.granted)
	}
}

func (p *Pool) count(t *tenant, c *Claim, amount int64) {
	p.used += amount
	t.held += amount
	c.held += amount
}

func (p *Pool) dequeue(t *tenant, position int) {
	if t.queue = slices.Delete(t.queue, position, position+1); len(t.queue) == 0 {
		delete(p.waiting, t)
	}
}

func (p *Pool) tenant(name string) *tenant {
	if p.tenants[name] == nil {
		p.tenants[name] = &tenant{}
	}
	return p.tenants[name]
}

// forget drops the tenant if it is idle.
func (p *Pool) forget(name string) {
	if t := p.tenants[name]; t != nil && t.held == 0 && len(t.queue) == 0 {
		delete(p.tenants, name)
	}
}

func (p *Pool) tick() uint64 {
	p.clock++
	return p.clock
}
