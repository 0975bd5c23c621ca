package listing

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"pawl/internal/admission"
	"pawl/pkg/config"
	"pawl/pkg/engine"
	"pawl/pkg/kube"
	"pawl/services/generator/internal/leader/caches"
	"pawl/services/generator/internal/leader/dispatch"
)

// heapWatcher knows no targets, and notes the most memory that is in use while a trigger is looked at.
type heapWatcher struct{ triggers, peak uint64 }

func (*heapWatcher) WaitForSync(context.Context) {}

func (h *heapWatcher) ByKey(dispatch.Key) []*caches.Object {
	if h.triggers++; h.triggers%10 == 0 {
		h.peak = max(h.peak, liveHeap())
	}
	return nil
}

func liveHeap() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

func TestLargeObjectsThatDoNotMatchAreNotKept(t *testing.T) {
	const objects = 60
	item := fmt.Sprintf(`{"metadata":{"namespace":"shop","name":"blob"},"data":{"a":%q}}`, strings.Repeat("x", 1<<20))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"kind":"ConfigMapList","items":[`+item)
		for range objects - 1 {
			_, _ = io.WriteString(w, ","+item)
		}
		_, _ = io.WriteString(w, "]}")
	}))
	defer server.Close()
	clients, err := kube.NewClients(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	configMaps := kube.Served{APIResource: engine.APIResource{Version: "v1", Kind: "ConfigMap", Resource: "configmaps", Namespaced: true}, Verbs: []string{"list"}}
	selector, _ := engine.ParseKind("ConfigMap")
	selector.Operations, selector.Namespaces = []engine.Operation{engine.Create}, []string{"team-*"}
	watcher, before := &heapWatcher{}, liveHeap()
	lister := &Lister{
		Clients: clients, Targets: watcher, Known: func(engine.Selector) []kube.Served { return []kube.Served{configMaps} },
		Admission: func(context.Context) (admission.Pipeline, error) {
			return admission.Pipeline{Config: &config.Config{}}, nil
		},
	}
	err = lister.Once(t.Context(), Query{Policy: &engine.Policy{}, Rule: &engine.Rule{Selectors: []engine.Selector{selector}}, All: true})
	if err != nil || watcher.triggers != objects || watcher.peak > before+objects<<20/2 {
		t.Errorf("%d objects took the heap from %d to %d MiB: %v", watcher.triggers, before>>20, watcher.peak>>20, err)
	}
}

func TestAGapGivesUpOnlyAScopeThatStaysForbidden(t *testing.T) {
	forbidden, down := apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no role")), errors.New("connection refused")
	closed, restarting := scope{namespace: "closed"}, scope{namespace: "restarting"}
	gap, existing := Query{Gap: true}, Query{All: true}
	for round := 1; round <= maxRefusals; round++ {
		failed := map[scope]error{closed: forbidden, restarting: down}
		if round == maxRefusals {
			failed[restarting] = forbidden
		}
		gap.refusals, existing.refusals = gap.left(failed), existing.left(failed)
		if _, left := gap.refusals[closed]; left != (round < maxRefusals) {
			t.Errorf("after %d refusals, the scope is left: %t", round, left)
		}
		if _, left := gap.refusals[restarting]; !left {
			t.Errorf("round %d gave up a scope that had not been refused before", round)
		}
		if len(existing.refusals) != len(failed) {
			t.Errorf("round %d of a query that is no gap left %v", round, existing.refusals)
		}
	}
}
