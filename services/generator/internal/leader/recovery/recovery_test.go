package recovery

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"pawl/internal/admission"
	"pawl/pkg/api"
	"pawl/pkg/bus"
	"pawl/pkg/config"
	"pawl/pkg/engine"
	"pawl/pkg/kube"
	"pawl/pkg/languages"
	"pawl/proto/pawlv1"
	"pawl/services/generator/internal/leader/caches"
	"pawl/services/generator/internal/leader/dispatch"
	"pawl/services/generator/internal/leader/listing"
	"pawl/services/generator/internal/mark"
)

const confirmTimeout = 45 * time.Second

// world is all that a recovery with its real lister and queue talks to. Its trigger stream has been lost. The work of the
// namespace "noisy" hangs until it is released. All else is done at once, unless the sync stream is told to keep it.
type world struct {
	cache.SharedIndexInformer
	t        *testing.T
	policy   *engine.Policy
	began    time.Time
	intake   cache.Store
	released chan struct{}

	mu                    sync.Mutex
	objects               []string
	failLists, loseStream int
	syncStream            int
	backlog               uint64
	done                  map[string]int
	mark                  map[string]string
}

func (w *world) RoundTrip(*http.Request) (*http.Response, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.failLists--; w.failLists >= 0 {
		return nil, errors.New("no route")
	}
	reply := httptest.NewRecorder()
	_, _ = fmt.Fprintf(reply, `{"kind": "SecretList", "metadata": {"resourceVersion": "%d"}, "items": [%s]}`, len(w.objects), strings.Join(w.objects, ","))
	return reply.Result(), nil
}

// store adds a trigger that was admitted just before the recovery began.
func (w *world) store(namespace, name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.objects = append(w.objects, fmt.Sprintf(`{"metadata": {"namespace": %q, "name": %q, "resourceVersion": "%d", "creationTimestamp": %q}}`,
		namespace, name, len(w.objects)+1, w.began.Add(-time.Second).Format(time.RFC3339)))
}

func (w *world) State(_ context.Context, queue bus.Queue) (bus.State, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if queue.Stream == bus.Triggers.Stream {
		return bus.State{Identity: "new"}, nil
	}
	return bus.State{Identity: fmt.Sprint(w.syncStream), Messages: w.backlog, Oldest: w.began}, nil
}

// Publish refuses a batch, so that the queue does it itself, unless the stream is to be lost with it.
func (w *world) Publish(context.Context, bus.Queue, string, proto.Message) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.loseStream--; w.loseStream < 0 {
		return errors.New("full")
	}
	w.syncStream++
	return nil
}

func (w *world) work(ctx context.Context, batch *pawlv1.Sync, _ bus.Delivery) error {
	for _, item := range batch.Items {
		if item.Trigger.Namespace == "noisy" {
			select {
			case <-w.released:
			case <-ctx.Done():
			}
		}
		w.mu.Lock()
		w.done[item.Trigger.Name]++
		w.mu.Unlock()
	}
	return nil
}

func (w *world) Set(_ context.Context, values map[string]string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	maps.Copy(w.mark, values)
	return nil
}

func (w *world) MissedSince(since time.Time, _ string) []listing.Query {
	return []listing.Query{{Policy: w.policy, Rule: w.policy.Rules[0], Since: since, Gap: true}}
}

func (*world) Item(k dispatch.Key, _ dispatch.Hint) *pawlv1.SyncItem {
	return &pawlv1.SyncItem{Trigger: k.Trigger.Message()}
}

func (*world) ByKey(dispatch.Key) []*caches.Object { return nil }
func (*world) WaitForSync(context.Context)         {}
func (*world) RunWithContext(context.Context)      {}
func (*world) HasSynced() bool                     { return true }
func (*world) Ledger() string                      { return "" }
func (*world) QueueAll()                           {}
func (w *world) GetStore() cache.Store             { return w.intake }

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, began: time.Now(), intake: cache.NewStore(cache.MetaNamespaceKeyFunc), released: make(chan struct{}), done: map[string]int{}}
	w.mark = map[string]string{mark.Stream: "old", mark.Since: w.began.Add(-time.Minute).Format(time.RFC3339)}
	var stored engine.Object
	w.must(yaml.Unmarshal([]byte(`{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: p}, spec: {rules: [{name: r,
  match: {any: [{resources: {kinds: [Secret]}}]}, generate: {apiVersion: v1, kind: ConfigMap, namespace: a, name: b, data: {}}}]}}`), &stored))
	policy, err := languages.All.Compile(stored, nil)
	w.must(err)
	w.must(policy.Err)
	w.policy = policy
	return w
}

func (w *world) start() {
	clients, err := kube.NewClients(&rest.Config{Host: "127.0.0.1", Transport: w})
	w.must(err)
	secrets := kube.Served{APIResource: engine.APIResource{Version: "v1", Kind: "Secret", Resource: "secrets", Namespaced: true}, Verbs: []string{"list"}}
	queue := dispatch.NewQueue(w, w, w.work)
	r := &Recovery{
		Bus: w, Mark: w, Rules: w, Intake: w, Warn: func(context.Context, string, string) {}, Interval: time.Second, ConfirmTimeout: confirmTimeout,
		Lister: &listing.Lister{
			Clients: clients, Targets: w, Queue: queue, MaxRetryDelay: time.Second, Known: func(engine.Selector) []kube.Served { return []kube.Served{secrets} },
			Admission: func(context.Context) (admission.Pipeline, error) {
				return admission.Pipeline{Config: &config.Config{}}, nil
			},
			Failed: func(*engine.Policy, *engine.Rule, engine.ObjectRef, string) {},
		},
	}
	stored := maps.Clone(w.mark)
	var running sync.WaitGroup
	w.t.Cleanup(running.Wait)
	running.Go(func() { _ = queue.Run(w.t.Context()) })
	running.Go(func() { _ = r.Run(w.t.Context(), stored) })
}

// after lets the test's own clock run, and checks how often a trigger's work has been done and which stream the mark names.
func (w *world) after(period time.Duration, trigger string, times int, stream string) {
	w.t.Helper()
	time.Sleep(period)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.done[trigger] != times || w.mark[mark.Stream] != stream {
		w.t.Errorf("%q was served %d times and the mark is %v, want %d times and the %s stream", trigger, w.done[trigger], w.mark, times, stream)
	}
}

func (w *world) change(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

func TestABacklogHoldsUpOnlyTheMark(t *testing.T) {
	const moment = 5 * time.Second
	for name, play := range map[string]func(*world){
		"a write that is stored after the first list": func(w *world) {
			w.start()
			w.after(moment, "early", 1, "old")
			w.store("quiet", "late")
			w.after(confirmTimeout, "late", 1, "old")
			w.after(time.Hour, "early", 1, "old")
		},
		"a list that fails": func(w *world) {
			w.start()
			w.after(moment, "early", 1, "old")
			w.change(func() { w.failLists = 2 })
			w.store("quiet", "late")
			w.after(confirmTimeout+moment, "late", 1, "old")
		},
		"a gap in the webhook meanwhile": func(w *world) {
			w.start()
			w.after(2*confirmTimeout, "early", 1, "old")
			w.store("quiet", "unseen")
			gaps := api.Gaps{{From: w.began.Add(-time.Minute), To: time.Now()}}
			w.must(w.intake.Add(&metav1.ObjectMeta{Annotations: map[string]string{api.WebhookGapAnnotation: gaps.String()}}))
			w.after(time.Hour, "unseen", 1, "old")
			w.change(func() {
				if noted := w.mark[mark.WebhookGap]; noted != "" {
					w.t.Errorf("the mark has the gap %s, whose work is not done", noted)
				}
			})
		},
		"work that is lost as soon as it is published": func(w *world) {
			w.loseStream = 1
			w.start()
			w.after(moment, "early", 1, "old")
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(t)
				w.store("quiet", "early")
				w.store("noisy", "slow")
				play(w)
				w.change(func() { w.backlog = 1 })
				close(w.released)
				w.after(time.Hour, "", 0, "old")
				w.change(func() { w.backlog = 0 })
				w.after(confirmTimeout+moment, "", 0, "new")
			})
		})
	}
}

func TestTheMarkWaitsForTheWorkOfTheSecondPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		w.store("quiet", "early")
		w.start()
		w.after(confirmTimeout-time.Second, "early", 1, "old")
		w.store("noisy", "late")
		w.after(time.Hour, "late", 0, "old")
		close(w.released)
		w.after(2*time.Second, "late", 1, "new")
	})
}
