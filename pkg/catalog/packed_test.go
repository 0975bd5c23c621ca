package catalog

import (
	"reflect"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"pawl/internal/policysize"
	"pawl/pkg/engine"
)

func TestAPackedPolicyReadsAsItWasStored(t *testing.T) {
	ref := engine.Ref{Kind: "Policy", Name: "p"}
	full, bare := policy("1", 1, ""), policy("1", 1, "")
	full.Object["spec"] = engine.Object{"rules": []any{int64(1<<62 + 1), 0.5, "<a & b>", nil, []any{}, engine.Object{}}}
	full.Object["status"] = engine.Object{"count": int64(3)}
	delete(bare.Object, "spec")
	for _, stored := range []*unstructured.Unstructured{full, bare} {
		f, cached := newFixture(t), stored.DeepCopy()
		pack(cached)
		pack(cached) // as an informer may
		f.must(f.watches[0].informer.GetStore().Add(cached))
		f.events().OnAdd(cached, true)
		if got := f.Stored(ref); !reflect.DeepEqual(got, stored) {
			t.Errorf("got %v, want %v", got, stored)
		}
		if want, _ := stored.Object["status"].(engine.Object); !reflect.DeepEqual(f.StoredStatus(ref), want) {
			t.Errorf("the status is %v, want %v", f.StoredStatus(ref), want)
		}
		if got, want := f.Sizes()[ref], policysize.Of(stored.Object); got != want {
			t.Errorf("the size is %d, want %d", got, want)
		}
		if want := engine.Revision(stored.Object, nil); f.rebuilt().Revision != want || engine.Revision(cached.Object, nil) != want {
			t.Errorf("packing changed the revision of %v", stored)
		}
	}
}
