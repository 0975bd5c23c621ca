package sweep

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pawl/internal/fair"
	"pawl/pkg/engine"
	"pawl/pkg/languages"
	"pawl/services/cleanup/internal/lanes"
)

// several is a catalog of more policies than the fixture's.
type several struct {
	*fixture
	policies []*engine.Policy
}

func (s several) Set() *engine.Set { return engine.NewSet(s.policies) }

func TestPoliciesThatHangInOneNamespaceHoldUpNoOther(t *testing.T) {
	careless, f := newFixture(t, "cel", "", "", "a"), newFixture(t, "cel", "", "", "a")
	catalog := several{f, []*engine.Policy{f.policy}}
	for i := range 2 * lanes.Seats {
		stored, err := f.CreateYAML(t.Context(), strings.Replace(fmt.Sprintf(policyForms["cel"], careless.policy.Namespace, "", ""), "name: p,", fmt.Sprintf("name: p%d,", i), 1))
		f.must(err)
		policy, err := languages.Cleanup.Compile(stored[0].Object, nil)
		f.must(err)
		catalog.policies = append(catalog.policies, policy)
	}
	f.now = f.now.Add(time.Hour)
	ctx, stop := context.WithCancel(t.Context())
	var hanging atomic.Int64
	s := f.leader(func(req *http.Request) error {
		if strings.HasSuffix(req.URL.Path, careless.policy.Namespace+"/configmaps") {
			hanging.Add(1)
			<-ctx.Done()
		}
		return ctx.Err()
	})
	s.Catalog = catalog
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() { _ = s.Run(ctx) })
	f.Eventually(func() error {
		if len(f.left()) > 0 || hanging.Load() != 1 {
			return fmt.Errorf("%q are left, and %d workers hang", f.left(), hanging.Load())
		}
		return nil
	})
}

func TestManyNamespacesThatStallHoldUpNoOther(t *testing.T) {
	const namespaces = lanes.Seats + 1
	for name, tc := range map[string]struct{ method, suffix string }{
		"lookups": {http.MethodGet, "/configmaps/a"}, "deletes": {http.MethodDelete, "/configmaps/a"}, "status writes": {http.MethodPut, "/status"},
	} {
		t.Run(name, func(t *testing.T) {
			const lookup = `context: [{name: kind, apiCall: {urlPath: "/api/v1/namespaces/{{ target.metadata.namespace }}/configmaps/a", jmesPath: kind}}],
  conditions: {all: [{key: "{{ kind }}", operator: Equals, value: ConfigMap}]}`
			var policies []*engine.Policy
			for range namespaces {
				policies = append(policies, newFixture(t, "classic", "", lookup, "a").policy)
			}
			f := newFixture(t, "classic", "", lookup, "a")
			ctx, stop := context.WithCancel(t.Context())
			var stalled atomic.Int64
			s := f.leader(func(req *http.Request) error {
				if req.Method == tc.method && strings.HasSuffix(req.URL.Path, tc.suffix) && !strings.Contains(req.URL.Path, f.policy.Namespace) {
					stalled.Add(1)
					<-ctx.Done()
				}
				return ctx.Err()
			})
			s.Catalog = several{f, append(policies, f.policy)}
			var running sync.WaitGroup
			defer running.Wait()
			defer stop()
			running.Go(func() { _ = s.Run(ctx) })
			f.Eventually(func() error {
				if len(f.left()) > 0 || stalled.Load() != namespaces {
					return fmt.Errorf("%q are left, and %d namespaces have got to where they stall", f.left(), stalled.Load())
				}
				return nil
			})
		})
	}
}

func TestDeletesThatHungInAnOutageAreSentAgain(t *testing.T) {
	f := newFixture(t, "classic", "", "", "a")
	stored, err := f.CreateYAML(t.Context(), fmt.Sprintf(`{apiVersion: kyverno.io/v2, kind: ClusterCleanupPolicy, metadata: {name: %s}, spec: {schedule: "@every 1h",
  match: {any: [{resources: {kinds: [ConfigMap], namespaces: [%[1]s], selector: {matchLabels: {old: "true"}}}}]}}}`, f.policy.Namespace))
	f.must(err)
	policy, err := languages.Cleanup.Compile(stored[0].Object, nil)
	f.must(err)
	f.now = policy.Created.Add(time.Hour)
	hung := false
	s := f.leader(func(req *http.Request) error {
		if req.Method != http.MethodDelete || hung {
			return nil
		}
		hung, f.now = true, f.now.Add(retryTime-time.Second)
		return errors.New("no answer")
	})
	if err := s.advance(t.Context(), policy); err == nil {
		t.Fatal("the outage did not interrupt the run")
	}
	f.must(s.advance(t.Context(), policy))
	f.wantLeft()
}

// bulky answers every call with a megabyte.
type bulky struct {
	engine.Cluster
	calls map[string]int
}

func (b bulky) Call(ctx context.Context, _, path string, _ []byte) ([]byte, error) {
	if b.calls[path[strings.LastIndex(path, "/")+1:]]++; !fair.Metered(ctx) {
		return nil, errors.New("the reply counts against no share")
	}
	return fmt.Appendf(nil, `{"kind": "Bulk", "text": %q}`, strings.Repeat("x", 1<<20)), nil
}

func TestABatchKeepsItsAnswersOnlyWhileTheyAreSmall(t *testing.T) {
	entry := func(name, object string) string {
		return fmt.Sprintf(`{name: %s, apiCall: {urlPath: "/api/v1/namespaces/{{ target.metadata.namespace }}/configmaps/%s", jmesPath: kind}}`, name, object)
	}
	f := newFixture(t, "classic", "", `context: [`+entry("common", "common")+`, `+entry("own", "{{ target.metadata.name }}")+`],
  conditions: {all: [{key: "{{ common }}", operator: Equals, value: "{{ own }}"}]}`, numbered(10)...)
	s, cluster := f.leader(nil), bulky{calls: map[string]int{}}
	s.Env = func() engine.Env { return engine.Env{Cluster: cluster} }
	f.step(s)
	if f.wantLeft(); cluster.calls["common"] != 2 {
		t.Errorf("the calls are %v, want the common one once for each five objects", cluster.calls)
	}
}
