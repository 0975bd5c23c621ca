package controller

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// attempts counts the reconciles of a key that is added twice and always ends in err, with a limit of three retries.
func attempts[K comparable](t *testing.T, key K, err error) (calls int) {
	synctest.Test(t, func(t *testing.T) {
		c := New(Options{Name: "test", MaxRetries: 3}, func(context.Context, K) error {
			calls++
			return err
		})
		c.Add(key)
		c.Add(key)
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		if err := c.Run(ctx); err != nil {
			t.Error(err)
		}
	})
	return calls
}

func TestRetriesUpToTheLimitUnlessTheKeysObjectIsGone(t *testing.T) {
	gone := apierrors.NewNotFound(schema.GroupResource{}, "x")
	notServed := apierrors.NewGenericServerResponse(404, "get", schema.GroupResource{}, "x", "", 0, true)
	for name, tc := range map[string]struct{ got, want int }{
		"success":                {attempts(t, "key", nil), 1},
		"failure":                {attempts(t, "key", errors.New("x")), 4},
		"not found":              {attempts(t, "key", gone), 1},
		"not served":             {attempts(t, "key", notServed), 4},
		"not found, with no key": {attempts(t, struct{}{}, gone), 4},
	} {
		if tc.got != tc.want {
			t.Errorf("%s: %d attempts, want %d", name, tc.got, tc.want)
		}
	}
}

func TestShutdownLetsWorkUnderWayFinish(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		var finished []string
		c := New(Options{Name: "test"}, func(ctx context.Context, key string) error {
			cancel()
			if Sleep(ctx, time.Second) {
				finished = append(finished, key)
			}
			return nil
		})
		c.Add("begun")
		c.Add("waiting")
		if err := c.Run(ctx); err != nil || !slices.Equal(finished, []string{"begun"}) {
			t.Errorf("Run = %v, finished %q", err, finished)
		}
	})
}

func TestPaceDoublesWhileBusyAndStartsOverWhenQuiet(t *testing.T) {
	pace, now := Pace{First: time.Second, Longest: 5 * time.Second}, time.Unix(1e6, 0)
	var gaps []time.Duration
	for _, pause := range []time.Duration{0, 0, 0, 0, 0, time.Minute} {
		now = now.Add(pause)
		gap := pace.Changed(now)
		now, gaps = now.Add(gap), append(gaps, gap/time.Second)
		pace.Wrote(now)
	}
	if want := []time.Duration{1, 2, 4, 5, 5, 1}; !slices.Equal(gaps, want) {
		t.Errorf("gaps = %d, want %d", gaps, want)
	}
}
