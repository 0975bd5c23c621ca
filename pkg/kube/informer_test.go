package kube

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

func TestWithoutStreamingEachPageIsTrimmedBeforeTheNextIsRead(t *testing.T) {
	const pages = 3
	var trimmed atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		if query.Has("watch") {
			http.Error(w, "no streaming", http.StatusUnprocessableEntity)
			return
		}
		page, _ := strconv.ParseInt(query.Get("continue"), 10, 64)
		// With a resourceVersion, the API server's cache answers and ignores the limit.
		if !query.Has("limit") || query.Has("resourceVersion") || query.Get("labelSelector") != "a=b" || trimmed.Load() < page {
			t.Errorf("asked for %v with %d objects trimmed", query, trimmed.Load())
		}
		next := ""
		if page+1 < pages {
			next = fmt.Sprint(page + 1)
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"apiVersion": "v1", "kind": "ThingList", "metadata": {"resourceVersion": "7", "continue": %q},
			"items": [{"metadata": {"name": "thing-%d"}}]}`, next, page)
	}))
	t.Cleanup(server.Close)
	config := &rest.Config{Host: server.URL}
	clients := &Clients{Dynamic: dynamic.NewForConfigOrDie(config), Metadata: metadata.NewForConfigOrDie(config)}
	informer := clients.Informer(Watch{
		Resource: schema.GroupVersionResource{Version: "v1", Resource: "things"}, Labels: "a=b",
		PageSize: 1, Trim: func(*unstructured.Unstructured) { trimmed.Add(1) },
	})
	go informer.RunWithContext(t.Context())
	cache.WaitForCacheSync(t.Context().Done(), informer.HasSynced)
	if keys := informer.GetStore().ListKeys(); len(keys) != pages || informer.LastSyncResourceVersion() != "7" {
		t.Errorf("the cache holds %v at version %s", keys, informer.LastSyncResourceVersion())
	}
}
