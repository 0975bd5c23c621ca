package catalog

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic/fake"
	metadatafake "k8s.io/client-go/metadata/fake"
	"k8s.io/client-go/tools/cache"

	"pawl/pkg/engine"
	"pawl/pkg/kube"
)

// toy is a language whose policies compile to a rule for each of their exceptions, and fail if their spec is "broken".
// An exception's spec is the name of its policy.
type toy struct{ engine.Language }

func (toy) Kinds() []engine.Kind {
	return []engine.Kind{
		{APIResource: engine.APIResource{Group: "toy", Version: "v1", Kind: "Policy", Resource: "policies"}},
		{APIResource: engine.APIResource{Group: "toy", Version: "v1", Kind: "Exception", Resource: "exceptions", Namespaced: true}, Exception: true},
	}
}

func (toy) Compile(object engine.Object, exceptions []engine.Object) *engine.Policy {
	policy := &engine.Policy{}
	if object["spec"] == "broken" {
		policy.Err = errors.New("broken")
	}
	for _, exception := range exceptions {
		policy.Rules = append(policy.Rules, &engine.Rule{Type: engine.Validate, Name: (&unstructured.Unstructured{Object: exception}).GetName()})
	}
	return policy
}

func (toy) Exception(object engine.Object) ([]engine.Ref, []string, error) {
	named := []engine.Ref{{Kind: "Policy", Name: object["spec"].(string)}}
	if (&unstructured.Unstructured{Object: object}).GetName() == "invalid" {
		return named, nil, errors.New("invalid")
	}
	return named, nil, nil
}

// fixture delivers events to a catalog as its informers would.
type fixture struct {
	*Catalog
	t       *testing.T
	changes int
}

func newFixture(t *testing.T) *fixture {
	clients := &kube.Clients{Dynamic: fake.NewSimpleDynamicClient(runtime.NewScheme()), Metadata: metadatafake.NewSimpleMetadataClient(runtime.NewScheme())}
	f := &fixture{Catalog: New(clients, nil, "pawl", engine.Languages{toy{}}, WithStatus), t: t}
	f.OnChange(func() { f.changes++ })
	return f
}

func policy(uid string, generation int64, spec string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: engine.Object{
		"apiVersion": "toy/v1", "kind": "Policy", "metadata": engine.Object{"name": "p", "uid": uid, "generation": generation}, "spec": spec,
	}}
}

func exception(name, policy string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: engine.Object{
		"apiVersion": "toy/v1", "kind": "Exception", "metadata": engine.Object{"name": name, "namespace": "pawl"}, "spec": policy,
	}}
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) events() cache.ResourceEventHandler { return f.handler(f.watches[0], func() {}) }

// rebuilt returns the policy p after a rebuild.
func (f *fixture) rebuilt() *engine.Policy {
	exceptions, _ := f.exceptionsByPolicy(f.t.Context(), time.Now())
	f.must(f.rebuild(f.t.Context(), exceptions))
	return f.Set().Get(engine.Ref{Kind: "Policy", Name: "p"})
}

func TestAnEmptyCatalogLoads(t *testing.T) {
	f := newFixture(t)
	if f.Loaded() {
		t.Error("loaded before the first rebuild")
	}
	if f.rebuilt(); !f.Loaded() || f.changes != 1 {
		t.Errorf("loaded is %t after %d changes", f.Loaded(), f.changes)
	}
}

func TestOnlyAnEditPublishesANewPolicy(t *testing.T) {
	f, stored := newFixture(t), policy("1", 1, "sound")
	f.events().OnAdd(stored, true)
	first, firstSet := f.rebuilt(), f.Set()

	withStatus := stored.DeepCopy()
	withStatus.Object["status"] = "ready"
	f.events().OnUpdate(stored, withStatus)
	if f.rebuilt() != first || f.changes != 1 {
		t.Error("a write to the status published a new policy")
	}

	f.events().OnUpdate(withStatus, policy("1", 2, "broken"))
	if edited := f.rebuilt(); edited == nil || edited.Generation != 2 || edited.Err == nil || f.changes != 2 {
		t.Errorf("after a faulty edit: %+v", edited)
	}
	if firstSet.Get(first.Ref) != first {
		t.Error("a published set changed")
	}
}

// A new revision would have the generator draw its targets' random values again.
func TestTurningReportsOffKeepsTheRevision(t *testing.T) {
	f, stored := newFixture(t), policy("1", 1, "sound")
	f.events().OnAdd(stored, true)
	before, labelled := f.rebuilt(), stored.DeepCopy()
	labelled.SetLabels(map[string]string{"reports.kyverno.io/disabled": ""})
	f.events().OnUpdate(stored, labelled)
	if after := f.rebuilt(); !after.Unreported || after.Revision != before.Revision {
		t.Errorf("unreported is %t, and the revision went from %s to %s", after.Unreported, before.Revision, after.Revision)
	}
}

func TestDeletionsAreToldWithTheLastVersion(t *testing.T) {
	f := newFixture(t)
	var deleted []string
	f.OnDelete(func(last *engine.Policy) { deleted = append(deleted, fmt.Sprint(last.UID, "/", last.Generation)) })
	first, edited, successor := policy("a", 1, "x"), policy("a", 2, "y"), policy("b", 1, "y")
	f.events().OnAdd(first, true)
	f.rebuilt()
	f.events().OnUpdate(first, edited) // no set ever holds this one
	f.events().OnUpdate(edited, successor)
	if got := f.rebuilt(); got.UID != "b" {
		t.Errorf("after a replacement: %+v", got)
	}
	f.events().OnDelete(cache.DeletedFinalStateUnknown{Obj: successor})
	if got := f.rebuilt(); got != nil || fmt.Sprint(deleted) != "[a/2 b/1]" {
		t.Errorf("got %v and the deletions %v", got, deleted)
	}
}

func TestAPolicyIsCompiledWithTheValidExceptionsThatNameIt(t *testing.T) {
	f := newFixture(t)
	f.events().OnAdd(policy("1", 1, "sound"), true)
	store := f.watches[1].informer.GetStore()
	exceptions := func() (names string) {
		for _, rule := range f.rebuilt().Rules {
			names += rule.Name + " "
		}
		return names
	}
	for name, named := range map[string]string{"b": "p", "a": "p", "invalid": "p", "other": "q"} {
		f.must(store.Add(exception(name, named)))
	}
	if got := exceptions(); got != "a b " {
		t.Errorf("got %q", got)
	}
	before := f.rebuilt()
	f.must(store.Update(exception("a", "p")))
	if f.rebuilt() != before {
		t.Error("a write that left an exception as it was published a new policy")
	}
	f.must(store.Update(exception("a", "q")))
	f.must(store.Delete(exception("b", "p")))
	if got := exceptions(); got != "" {
		t.Errorf("after an edit and a deletion: %q", got)
	}
}
