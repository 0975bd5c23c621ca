package main

import (
	"math"
	"os"

	"pawl/internal/softlimit"
)

// usualMemory, with the program itself, fits in 1 GiB.
const usualMemory = 896 << 20

// spareMemory has Go collect garbage sooner once the inputs are large.
func spareMemory() {
	if os.Getenv("GOMEMLIMIT") == "" {
		softlimit.Rule{Least: usualMemory, Most: math.MaxInt64, Growth: 4.0 / 3}.Follow()
	}
}
