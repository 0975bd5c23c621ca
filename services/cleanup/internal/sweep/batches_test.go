package sweep

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"pawl/internal/cleanup/selection"
	"pawl/internal/fair"
	"pawl/pkg/engine"
	"pawl/pkg/kube"
)

func TestBatchesAreBoundedByBytesAndByCount(t *testing.T) {
	large := `{"data":{"a":"` + strings.Repeat("x", batchBytes/2) + `"}},`
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprint(w, `{"kind":"ConfigMapList","items":[`, strings.Repeat(large, 4), strings.Repeat("{},", batchSize), "{}]}")
	}))
	defer server.Close()
	clients := &kube.Clients{Typed: kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL})}
	var sizes []int
	err := inBatches(t.Context(), clients, selection.Place{Resource: engine.APIResource{Version: "v1", Resource: "configmaps"}}, func(batch []unstructured.Unstructured) error {
		sizes = append(sizes, len(batch))
		return nil
	})
	if want := []int{2, 2, batchSize, 1}; err != nil || !slices.Equal(sizes, want) {
		t.Errorf("got batches of %v and %v, want %v", sizes, err, want)
	}
}

func TestWhileNoListMayStayOpenObjectsComeInPortions(t *testing.T) {
	const objects = 10
	var lists atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		var items []string
		for _, name := range numbered(objects - 1 + int(lists.Add(1))) { // it gains one each time
			items = append(items, fmt.Sprintf(`{"metadata":{"name":%q},"data":{"a":%q}}`, name, strings.Repeat("x", portionBytes/4)))
		}
		_, _ = fmt.Fprint(w, `{"kind":"ConfigMapList","items":[`, strings.Join(items, ","), "]}")
	}))
	defer server.Close()
	clients := &kube.Clients{Typed: kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL, QPS: -1})}
	take := func(pool *fair.Pool, amount int64) {
		for i := 0; ; i++ {
			claim := pool.Claim(fmt.Sprint("stalled-", amount, i))
			if t.Cleanup(claim.Release); !claim.TryTake(amount) {
				return
			}
		}
	}
	take(openLists[true], 1)
	wantLists := func(want int32) {
		t.Helper()
		var names []string
		lists.Store(0)
		place := selection.Place{Resource: engine.APIResource{Version: "v1", Resource: "configmaps"}, Namespace: "shop"}
		err := inBatches(t.Context(), clients, place, func(batch []unstructured.Unstructured) error {
			for _, object := range batch {
				names = append(names, object.GetName())
			}
			return nil
		})
		if err != nil || !slices.Equal(names, numbered(objects)) || lists.Load() != want {
			t.Errorf("got %q and %v from %d lists, want %d", names, err, lists.Load(), want)
		}
	}
	wantLists(3)
	take(portions, portionBytes*3/4) // which leaves room for one object at a time
	wantLists(objects)
}

func TestAPortionPaysForTheMemoryThatItsObjectsTake(t *testing.T) {
	liveHeap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	text := []byte(`{"kind":"Pod","spec":{"env":[` + strings.Repeat(`{"name":"LOG_LEVEL","value":"info"},`, 100) + `{}]}}`)
	p, before := portion{room: portions.Claim("shop")}, liveHeap()
	defer p.room.Release()
	for p.left == nil {
		object := &unstructured.Unstructured{}
		if err := errors.Join(object.UnmarshalJSON(text), p.add(object)); err != nil {
			t.Fatal(err)
		}
	}
	if taken := liveHeap() - before; taken > 2*p.paid {
		t.Errorf("the portion paid for %d KiB, and takes %d", p.paid>>10, taken>>10)
	}
	runtime.KeepAlive(p.objects)
}
