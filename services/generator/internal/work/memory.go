package work

import "pawl/internal/fair"

// searchMemory is for what the searches of edited policies look up.
var searchMemory = fair.NewPool(fair.Limits{Capacity: 8 << 20, Overdraft: true})

// Memory returns a pool for the objects that one kind of work holds. All such pools share the process's overdrafts.
func Memory(bytes int64) *fair.Pool { return searchMemory.Beside(bytes) }
