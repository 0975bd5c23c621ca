package requests

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"pawl/pkg/bus"
	"pawl/pkg/engine"
	"pawl/pkg/generaterequest"
	"pawl/proto/pawlv1"
)

func batchFor(triggers ...string) *pawlv1.Sync {
	batch := &pawlv1.Sync{}
	for _, name := range triggers {
		batch.Items = append(batch.Items, &pawlv1.SyncItem{Policy: &pawlv1.GeneratePolicy{Name: "p"}, Trigger: &pawlv1.GenerateObject{Name: name}})
	}
	return batch
}

func TestABatchIsRetriedWhileAnyItemMayYetSucceed(t *testing.T) {
	down := errors.New("down")
	w, batch := NewWorkers(1), batchFor("a", "")
	if err := w.resume(batch, bus.Delivery{}, func(*pawlv1.SyncItem) error { return down }); errors.Is(err, bus.ErrPermanent) || !errors.Is(err, down) {
		t.Errorf("with one item to retry: %v", err)
	}
	if err := w.resume(batch, bus.Delivery{}, func(*pawlv1.SyncItem) error { return nil }); !errors.Is(err, bus.ErrPermanent) {
		t.Errorf("with none to retry: %v", err)
	}
}

func TestAPanicInAJobDoesNotEndTheProcess(t *testing.T) {
	withoutWorker := &Runner{Sync: NewWorkers(1), Triggers: NewWorkers(1)}
	trigger := &pawlv1.Trigger{
		Resource: &pawlv1.GenerateObject{Kind: "Namespace", Name: "t"}, Context: &pawlv1.GenerateContext{Operation: string(engine.Create)},
		Work: []*pawlv1.GenerateWork{{Type: string(generaterequest.Generate), Policy: &pawlv1.GeneratePolicy{Kind: "ClusterPolicy", Name: "p"}, Rules: []string{"r"}}},
	}
	for name, handle := range map[string]func() error{
		"sync":    func() error { return withoutWorker.HandleSync(t.Context(), batchFor("a", "b"), bus.Delivery{}) },
		"trigger": func() error { return withoutWorker.HandleTrigger(t.Context(), trigger, bus.Delivery{}) },
	} {
		t.Run(name, func(t *testing.T) {
			if err := handle(); !errors.Is(err, bus.ErrPermanent) || !strings.Contains(err.Error(), "panicked") {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestABatchTakesNoProgressFromAnotherOfTheSameTime(t *testing.T) {
	w, down := NewWorkers(1), errors.New("down")
	failingForB := func(item *pawlv1.SyncItem) error { return map[string]error{"b": down}[item.GetTrigger().GetName()] }
	for _, batch := range []*pawlv1.Sync{batchFor("a", "b"), batchFor("b", "a")} {
		if err := w.resume(batch, bus.Delivery{}, failingForB); !errors.Is(err, down) {
			t.Errorf("%v: got %v", batch, err)
		}
	}
}

func TestABatchThatComesAgainRepeatsNoFinishedItem(t *testing.T) {
	w, batch := NewWorkers(1), batchFor("a", "b", "c")
	// Only one item can start in each delivery. Both batches hold the same items, and each must do them all.
	for published := range int64(2) {
		for attempt := 1; attempt <= len(batch.Items); attempt++ {
			var taken atomic.Bool
			err := w.resume(batch, bus.Delivery{Published: time.Unix(published, 0)}, func(*pawlv1.SyncItem) error {
				if taken.Swap(true) {
					return bus.RetryAfter(time.Second)
				}
				return nil
			})
			if done := err == nil; done != (attempt == len(batch.Items)) {
				t.Fatalf("batch %d, delivery %d: %v", published, attempt, err)
			}
		}
	}
}
