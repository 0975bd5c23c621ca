package dispatch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"

	dto "github.com/prometheus/client_model/go"
	"google.golang.org/protobuf/proto"

	"pawl/pkg/bus"
	"pawl/pkg/generaterequest"
	"pawl/proto/pawlv1"
)

type busDown struct{}

func (busDown) State(context.Context, bus.Queue) (bus.State, error) {
	return bus.State{}, errors.New("down")
}
func (busDown) Publish(context.Context, bus.Queue, string, proto.Message) error {
	return errors.New("down")
}

type ruleNames struct{}

func (ruleNames) WaitForSync(context.Context)         {}
func (ruleNames) Item(k Key, _ Hint) *pawlv1.SyncItem { return &pawlv1.SyncItem{Rule: k.Rule} }

// recordingBus notes the rules that are published, and always holds as many messages as it is told.
type recordingBus struct {
	messages uint64
	rules    []string
}

func (b *recordingBus) State(context.Context, bus.Queue) (bus.State, error) {
	return bus.State{Messages: b.messages}, nil
}

func (b *recordingBus) Publish(_ context.Context, _ bus.Queue, _ string, batch proto.Message) error {
	for _, item := range batch.(*pawlv1.Sync).Items {
		b.rules = append(b.rules, item.Rule)
	}
	return nil
}

func keyIn(namespace, rule string) Key {
	return Key{RuleKey{Rule: rule}, generaterequest.Object{Namespace: namespace}}
}

func TestRepeatsMergeUrgentWorkGoesFirstAndTenantsTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn := &recordingBus{}
		q := NewQueue(conn, ruleNames{}, nil)
		for i := range 4 * batchSize {
			q.Add(keyIn("busy", fmt.Sprint(i%(2*batchSize))), Hint{}, false)
		}
		q.Add(keyIn("quiet", "late"), Hint{}, false)
		q.Add(keyIn("busy", "7"), Hint{}, true)
		go func() { _ = q.Run(t.Context()) }()
		if drain := q.Follow(t.Context()); drain(t.Context()) != nil || len(conn.rules) != 2*batchSize+1 || conn.rules[0] != "7" || slices.Index(conn.rules, "late") != 1+batchSize {
			t.Errorf("published %q", conn.rules)
		}
	})
}

func TestSlowWorkHoldsUpNoOtherTenantWhileTheBusIsFullOrDown(t *testing.T) {
	for _, conn := range []Bus{&recordingBus{messages: MaxBacklog}, busDown{}} {
		synctest.Test(t, func(t *testing.T) {
			var slow, quick atomic.Int32
			release := make(chan struct{})
			q := NewQueue(conn, ruleNames{}, func(_ context.Context, batch *pawlv1.Sync, _ bus.Delivery) error {
				if batch.Items[0].Rule == "quick" {
					quick.Add(1)
				} else {
					slow.Add(1)
					<-release
				}
				return nil
			})
			const batches = 3 * MaxBacklog
			for i := range batches * batchSize {
				q.Add(keyIn("noisy", fmt.Sprint(i)), Hint{}, false)
			}
			go func() { _ = q.Run(t.Context()) }()
			synctest.Wait()
			q.Add(keyIn("quiet", "quick"), Hint{}, false)
			if synctest.Wait(); slow.Load() != 1 || quick.Load() != 1 {
				t.Errorf("%T: the leader has started %d slow and %d quick batches", conn, slow.Load(), quick.Load())
			}
			close(release)
			if synctest.Wait(); len(q.pending) > 0 {
				t.Errorf("%T: %d keys are left", conn, len(q.pending))
			}
		})
	}
}

func TestNothingCountsAsWaitingAfterTheLead(t *testing.T) {
	q := NewQueue(busDown{}, ruleNames{}, nil)
	q.Add(Key{RuleKey: RuleKey{Rule: "before"}}, Hint{}, false)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	err := q.Run(ctx)
	q.Add(Key{RuleKey: RuleKey{Rule: "after"}}, Hint{}, false)
	var metric dto.Metric
	if err = errors.Join(err, waiting.Write(&metric)); err != nil || metric.GetGauge().GetValue() != 0 {
		t.Errorf("%v are waiting; %v", metric.GetGauge().GetValue(), err)
	}
}
