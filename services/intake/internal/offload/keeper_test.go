package offload

import (
	"errors"
	"testing"

	"pawl/pkg/engine"
)

func TestAnAdmissionPolicyIsKeptOnlyIfNothingWouldTakeOver(t *testing.T) {
	off, on, obstacle := &engine.Policy{}, &engine.Policy{Admission: true}, errors.New("it has conditions")
	for name, tc := range map[string]struct {
		job  job
		kept bool
	}{
		"admission is off":            {job{policy: off, obstacle: obstacle, stored: "a/1"}, true},
		"the webhook takes over":      {job{policy: on, obstacle: obstacle, stored: "a/1"}, false},
		"the policy no longer asks":   {job{policy: off, stored: "a/1"}, false},
		"there never was one":         {job{policy: off, obstacle: obstacle}, false},
		"its binding was refused":     {job{policy: off, obstacle: obstacle, stored: "a/1", partial: true}, false},
		"it is current, but unproven": {job{policy: off, obstacle: obstacle, stored: "a/1", wanted: newPair("", "a", engine.NativeSpec{}, nil)}, false},
	} {
		if got := tc.job.outcome(); got.Kept != tc.kept || got.Generated {
			t.Errorf("%s: got %+v, want kept: %t", name, got, tc.kept)
		}
	}
}
