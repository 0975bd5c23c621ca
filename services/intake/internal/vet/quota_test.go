package vet

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"pawl/internal/policysize"
	"pawl/pkg/engine"
	"pawl/services/intake/internal/review"
	"pawl/services/intake/internal/server"
)

func TestANamespacesPoliciesHaveAQuota(t *testing.T) {
	text := func(kibibytes int) string { return strings.Repeat("x", kibibytes<<10) }
	spec := func(kibibytes int) engine.Object { return engine.Object{"spec": text(kibibytes), "status": text(500)} }
	annotated := spec(600)
	annotated["metadata"] = engine.Object{"annotations": text(500)}
	stored := map[engine.Ref]int64{}
	for _, ref := range []engine.Ref{{Namespace: "half", Name: "a"}, {Namespace: "over", Name: "a"}, {Namespace: "over", Name: "b"}, {Name: "a"}} {
		stored[ref] = policysize.Of(spec(600))
	}
	for name, tc := range map[string]struct {
		mib             int64
		namespace, name string
		object, old     engine.Object
		refused         bool
	}{
		"one that fits":           {1, "half", "new", spec(400), nil, false},
		"one too many":            {1, "half", "new", spec(500), nil, true},
		"in another namespace":    {1, "empty", "new", spec(1000), nil, false},
		"cluster-wide":            {1, "", "new", spec(1000), nil, false},
		"an edit, counted once":   {1, "half", "a", spec(1000), spec(600), false},
		"growth by annotations":   {1, "half", "a", annotated, spec(600), true},
		"an edit over the quota":  {1, "over", "a", spec(600), spec(600), false},
		"growth over the quota":   {1, "over", "a", spec(610), spec(600), true},
		"with the limit disabled": {0, "over", "new", spec(1000), nil, false},
	} {
		quota := Quota{MiB: tc.mib, Sizes: func() map[engine.Ref]int64 { return stored }}
		handle := quota.Guard(func(context.Context, server.Call) (review.Answer, error) { return review.Answer{}, nil })
		answer, err := handle(t.Context(), server.Call{Request: &engine.Request{Namespace: tc.namespace, Name: tc.name, Object: tc.object, OldObject: tc.old}})
		if err != nil || strings.Contains(answer.Denial, "--namespace-policy-mib") != tc.refused {
			t.Errorf("%s: %+v, %v", name, answer, err)
		}
	}
}

// cluster stores the policies that the default quota admits.
type cluster map[engine.Ref]int64

// write gives a policy about that size, and reports whether that was admitted.
func (c cluster) write(namespace string, name int, size int64) bool {
	sized := func(size int64) engine.Object {
		return engine.Object{"spec": strings.Repeat("x", int(size-policysize.Of(engine.Object{"spec": ""})))}
	}
	ref := engine.Ref{Namespace: namespace, Name: fmt.Sprint(name)}
	req := &engine.Request{Namespace: ref.Namespace, Name: ref.Name, Object: sized(size)}
	if before, found := c[ref]; found {
		req.OldObject = sized(before)
	}
	admitted := Quota{MiB: 12, Sizes: func() map[engine.Ref]int64 { return c }}.denial(req) == ""
	if admitted {
		c[ref] = size
	}
	return admitted
}

// fill adds policies of that size until one is refused, and returns how many it added.
func (c cluster) fill(namespace string, size int64) (added int) {
	for c.write(namespace, added, size) {
		added++
	}
	return added
}

const smallPolicy = 6 << 10

func TestTenantsTogetherHaveAQuotaThatLeavesOthersRoom(t *testing.T) {
	c := cluster{{Name: "the admins'"}: 100 << 20}
	var quarters []int
	for i := range 12 {
		quarters = append(quarters, c.fill(fmt.Sprint("greedy-", i), 256<<10))
	}
	if got, want := fmt.Sprint(quarters), "[48 48 28 15 8 5 4 3 2 2 2 2]"; got != want {
		t.Errorf("the tenants got %s quarters of a MiB, want %s", got, want)
	}
	if added := c.fill("modest", smallPolicy); added < 80 {
		t.Errorf("another namespace could add only %d small policies", added)
	}
	if !c.write("", 0, 1<<20) {
		t.Error("a cluster-wide policy was refused")
	}
	if !c.write("greedy-0", 0, 256<<10+smallGrowth) {
		t.Error("a label on a stored policy was refused")
	}
}

func TestManyOrdinaryNamespacesFitTheSharedQuota(t *testing.T) {
	for namespaces, policies := range map[int64]int64{10_000: 20, 100: 100, 10: 500} {
		c := cluster{}
		for i := range namespaces {
			c[engine.Ref{Namespace: fmt.Sprint(i)}] = policies * smallPolicy
		}
		if !c.write("0", 0, smallPolicy) {
			t.Errorf("%d namespaces of %d policies each take no more", namespaces, policies)
		}
	}
}

func TestSmallEditsDoNotAddUpWithoutEnd(t *testing.T) {
	c := cluster{{Namespace: "a"}: 24<<20 - 2*smallPolicy, {Namespace: "a", Name: "0"}: smallPolicy}
	for edit := int64(1); edit <= 7; edit++ {
		if admitted := c.write("a", 0, smallPolicy+edit*smallGrowth); admitted != (edit <= 6) {
			t.Errorf("edit %d: admitted is %t", edit, admitted)
		}
	}
	if c[engine.Ref{Namespace: "a"}] *= 10; !c.write("a", 0, smallPolicy) {
		t.Error("an edit that adds nothing was refused")
	}
}
