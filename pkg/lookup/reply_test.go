package lookup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"pawl/internal/fair"
	"pawl/pkg/engine"
	"pawl/pkg/kube"
)

func TestRepliesAreChargedToTheWorkThatAsked(t *testing.T) {
	object := fmt.Sprintf(`{"apiVersion":"v1","kind":"ConfigMap","data":{"d":%q}}`, strings.Repeat("x", 6<<20))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/api/v1/namespaces/a/configmaps/x":
			_, _ = fmt.Fprint(w, object)
		case "/api/v1/namespaces/a/configmaps":
			_, _ = fmt.Fprintf(w, `{"apiVersion":"v1","kind":"ConfigMapList","items":[%s]}`, object)
		case "/api/v1/namespaces/endless/configmaps":
			_, _ = fmt.Fprintf(w, `{"apiVersion":"v1","kind":"ConfigMapList","metadata":{"continue":"on"},"items":[%s]}`, object)
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	clients, err := kube.NewClients(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	cluster := New(t.Context(), clients, nil, nil, nil)
	maps := engine.APIResource{Version: "v1", Resource: "configmaps", Namespaced: true}
	under := func(pool *fair.Pool, limit time.Duration) context.Context {
		ctx, cancel := context.WithTimeout(t.Context(), limit)
		t.Cleanup(cancel)
		ctx, end := fair.WithWork(ctx, nil, pool.Claim("a"))
		t.Cleanup(end)
		return ctx
	}
	for name, read := range map[string]func(context.Context) error{
		"get":  func(ctx context.Context) error { _, err := cluster.Get(ctx, maps, "a", "x"); return err },
		"list": func(ctx context.Context) error { _, err := cluster.List(ctx, maps, "a", nil); return err },
		"call": func(ctx context.Context) error {
			_, err := cluster.Call(ctx, http.MethodGet, "/api/v1/namespaces/a/configmaps", nil)
			return err
		},
	} {
		// The share has room to read one reply, and then none for a second deposit.
		share := int64(12<<20 + receiveWindow)
		if name == "get" {
			share = 12<<20 + usualObjectBytes
		}
		pool := fair.NewPool(fair.Limits{Capacity: 2 * share})
		if err := read(under(pool, time.Minute)); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		if err := read(under(pool, 50*time.Millisecond)); err == nil || !strings.Contains(err.Error(), "share of the memory for lookups") {
			t.Errorf("%s, past the share: %v", name, err)
		}
	}
	ctx := under(fair.NewPool(fair.Limits{Capacity: 1 << 30}), time.Minute)
	if _, err := cluster.List(ctx, maps, "endless", nil); err == nil || !strings.Contains(err.Error(), "reply size limit") {
		t.Errorf("a list without end: %v", err)
	}
	if _, err := cluster.Get(ctx, maps, "a", "absent"); !apierrors.IsNotFound(err) {
		t.Errorf("an absent object: %v", err)
	}
}

func TestAReplyIsReadWholeOrNotAtAll(t *testing.T) {
	const limit = 2 * chunkBytes
	text := bytes.Repeat([]byte("0123456"), limit)
	for size, want := range map[int]error{0: nil, chunkBytes - 1: nil, chunkBytes: nil, chunkBytes + 1: nil, limit: nil, limit + 1: errReplyTooLarge} {
		got, err := (&bill{ctx: t.Context()}).read(iotest.HalfReader(bytes.NewReader(text[:size])), limit)
		if !errors.Is(err, want) || (err == nil && !bytes.Equal(got, text[:size])) {
			t.Errorf("of %d bytes, %d were read; %v", size, len(got), err)
		}
	}
	cut := io.MultiReader(bytes.NewReader(text[:chunkBytes+1]), iotest.ErrReader(io.ErrUnexpectedEOF))
	if _, err := (&bill{ctx: t.Context()}).read(cut, limit); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("a reply that was cut off: %v", err)
	}
}

func TestAReplyThatWaitsForRoomIsNotReadIntoItsDeposit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, end := fair.WithWork(t.Context(), nil, fair.NewPool(fair.Limits{Capacity: 2 * receiveWindow}).Claim("a"))
		defer end()
		b, reply := &bill{ctx: ctx}, bytes.NewReader(make([]byte, 4*chunkBytes))
		if err := b.set(receiveWindow); err != nil {
			t.Fatal(err)
		}
		go func() { _, _ = b.read(reply, maxReplyBytes) }()
		if synctest.Wait(); reply.Len() != 3*chunkBytes {
			t.Errorf("%d bytes are unread", reply.Len())
		}
	})
}
