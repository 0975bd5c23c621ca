package ttl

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

	"k8s.io/client-go/rest"

	"pawl/internal/problems"
	"pawl/pkg/engine"
	"pawl/pkg/kube"
	"pawl/services/cleanup/internal/lanes"
	"pawl/services/cleanup/internal/remove"
	"pawl/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m, harness.Options{Services: []string{}}) }

type transport func(*http.Request) (*http.Response, error)

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) { return t(req) }

// board holds the causes of the raised problems, by subject.
type board struct{ sync.Map }

func (b *board) Raise(p problems.Problem)                { b.Store(p.Subject, p.Cause) }
func (b *board) Clear(s problems.Subject, _, _ string)   { b.Delete(s) }
func (b *board) Replace(_ string, _ ...problems.Problem) {}

func (b *board) shows(want string) func() error {
	return func() error {
		var all string
		b.Range(func(_, cause any) bool { all += cause.(string); return true })
		if !strings.Contains(all, want) || (want == "" && all != "") {
			return fmt.Errorf("the problems are %q, want %q", all, want)
		}
		return nil
	}
}

// The expirer runs as the chart's account, against a real API server and with a clock that the test sets.
func TestExpiredObjectsGoAndAllOthersStay(t *testing.T) {
	c := harness.Shared(t)
	c.CreateNamespace("granted", "other")
	create := func(namespace, name, ttl string) {
		c.Apply(fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {namespace: %s, name: %s, labels: {cleanup.kyverno.io/ttl: %s}}}", namespace, name, ttl))
	}
	for name, ttl := range map[string]string{"past": "'2020-01-01'", "due": "1h", "extended": "1h", "replaced": "1h", "stuck": "1h", "later": "2d", "bad": "1y2h"} {
		create("granted", name, ttl)
	}
	create("other", "past", "'2020-01-01'")
	for i := range lanes.Seats {
		c.CreateNamespace(fmt.Sprint("other-", i))
		create(fmt.Sprint("other-", i), "past", "'2020-01-01'")
	}

	var ahead, lists, hanging atomic.Int64
	var stuck atomic.Bool
	release := make(chan struct{})
	stuck.Store(true)
	interfere := sync.OnceFunc(func() {
		create("granted", "extended", "1w")
		c.Delete("ConfigMap", "granted", "replaced")
		c.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {namespace: granted, name: replaced}}")
	})
	settings := rest.CopyConfig(c.Config)
	settings.Impersonate.UserName = "system:serviceaccount:kyverno:kyverno-cleanup-controller"
	settings.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return transport(func(req *http.Request) (*http.Response, error) {
			if req.Method == http.MethodDelete && ahead.Load() > 0 {
				interfere()
			}
			if strings.HasSuffix(req.URL.Path, "/stuck") && stuck.Load() {
				return nil, errors.New("no route")
			}
			if req.Method == http.MethodDelete && strings.Contains(req.URL.Path, "/namespaces/other") {
				hanging.Add(1)
				<-release
			}
			if strings.Contains(req.URL.Path, "/configmaps") {
				lists.Add(1)
			}
			return next.RoundTrip(req)
		})
	})
	clients, err := kube.NewClients(settings)
	if err != nil {
		t.Fatal(err)
	}
	raised := &board{}
	e := &Expirer{
		Remover: &remove.Remover{Clients: clients, Namespace: c.Namespace}, Problems: raised, Emit: func(kube.Event) {},
		Now: func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) },
		Served: func(engine.Selector) []kube.Served {
			return []kube.Served{{APIResource: engine.APIResource{Version: "v1", Kind: "ConfigMap", Resource: "configmaps", Namespaced: true}, Verbs: []string{"list", "watch", "delete"}}}
		},
	}
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	defer close(release)
	running.Go(func() { _ = e.Run(ctx) })
	advance := func(by time.Duration) {
		ahead.Add(int64(by))
		e.current.Load().loop.Add("granted")
	}

	t.Log("A Role is enough for its namespace, and counts at once.")
	c.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {namespace: granted, name: ttl}, rules: [{apiGroups: [""], resources: [configmaps], verbs: [delete]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {namespace: granted, name: ttl},
  roleRef: {kind: Role, name: ttl}, subjects: [{kind: ServiceAccount, namespace: kyverno, name: kyverno-cleanup-controller}]}`)
	c.Eventually(c.Absent("ConfigMap", "granted", "past"))

	t.Log("Waiting costs no request.")
	before := lists.Load()
	advance(59 * time.Minute / 2)
	c.Consistently(300*time.Millisecond, func() error {
		if more := lists.Load() - before; more > 0 {
			return fmt.Errorf("%d requests were sent", more)
		}
		return nil
	})

	t.Log("What changes between the list and the delete stays. A delete that fails is shown, and tried again.")
	advance(time.Hour)
	c.Eventually(c.Absent("ConfigMap", "granted", "due"))
	c.Eventually(raised.shows("ConfigMap/granted/stuck has expired and cannot be deleted"))
	stuck.Store(false)
	advance(lastRetry)
	c.Eventually(c.Absent("ConfigMap", "granted", "stuck"))
	c.Eventually(raised.shows(""))
	for _, kept := range []string{"granted/extended", "granted/replaced", "granted/later", "granted/bad", "other/past"} {
		namespace, name, _ := strings.Cut(kept, "/")
		if _, err := c.Get("ConfigMap", namespace, name); err != nil {
			t.Errorf("%s: %v", kept, err)
		}
	}

	t.Log("Namespaces whose deletes hang hold up no other.")
	c.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: ttl}, rules: [{apiGroups: [""], resources: [configmaps], verbs: [list, watch, delete]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: ttl},
  roleRef: {kind: ClusterRole, name: ttl}, subjects: [{kind: ServiceAccount, namespace: kyverno, name: kyverno-cleanup-controller}]}`)
	c.Eventually(func() error {
		if got := hanging.Load(); got <= lanes.Seats {
			return fmt.Errorf("%d deletes hang", got)
		}
		return nil
	})
	create("granted", "beside", "'2020-01-01'")
	c.Eventually(c.Absent("ConfigMap", "granted", "beside"))
	c.WaitFor("ConfigMap", "other", "past")
}
