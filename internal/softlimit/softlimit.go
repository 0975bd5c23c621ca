// Package softlimit moves Go's soft memory limit with the live heap. Left alone, Go lets the heap grow to twice what is
// live. A fixed limit stops that, but keeps the collector running once the live heap comes near it.
package softlimit

import (
	"cmp"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
	"time"
)

// Rule says where the limit lies.
type Rule struct {
	// Least and Most bound it, in bytes.
	Least, Most int64
	// Growth is the multiple of the live heap that it takes between them.
	Growth float64
}

// Service is the rule for a process whose container may take that many bytes. Go's limit leaves out the program's own
// pages, about 30 MiB. With those, a service stays within 60% of its container's limit while under 30% is live.
func Service(container int64) Rule {
	return Rule{Least: container / 100 * 45, Most: container, Growth: 1.5}
}

func (r Rule) limit(live uint64) int64 {
	return min(r.Most, max(r.Least, int64(float64(live)*r.Growth)))
}

var given atomic.Int64

// Given is the limit as it was before [Rule.Follow] moved it, or math.MaxInt64 for none. The chart sets it to the container's.
func Given() int64 { return cmp.Or(given.Load(), debug.SetMemoryLimit(-1)) }

// Follow applies the rule for the rest of the process's life.
func (r Rule) Follow() {
	current := Given()
	given.Store(current)
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for range time.Tick(100 * time.Millisecond) {
		metrics.Read(live)
		if limit := r.limit(live[0].Value.Uint64()); limit != current { // setting it stops the world
			current = limit
			debug.SetMemoryLimit(limit)
		}
	}
}
