package softlimit

import (
	"context"
	"runtime/debug"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

func TestAServiceCollectsEarlyButKeepsRoomForItsLiveHeap(t *testing.T) {
	for live, want := range map[uint64]int64{0: 450, 300: 450, 400: 600, 900: 1000, 2000: 1000} {
		if got := Service(1000).limit(live); got != want {
			t.Errorf("with %d live, the limit is %d, want %d", live, got, want)
		}
	}
}

func TestTheGivenLimitIsRemembered(t *testing.T) {
	const container = 1000 << 20
	debug.SetMemoryLimit(container)
	go Service(Given()).Follow()
	err := wait.PollUntilContextTimeout(t.Context(), 10*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		return debug.SetMemoryLimit(-1) == 450<<20, nil
	})
	if err != nil || Given() != container {
		t.Errorf("the limit is %d, and the given one %d: %v", debug.SetMemoryLimit(-1), Given(), err)
	}
}
