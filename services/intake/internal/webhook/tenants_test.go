package webhook

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/cel-go/cel"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/predicates/rules"

	"pawl/pkg/config"
	"pawl/pkg/engine"
	"pawl/pkg/kube"
	"pawl/services/intake/internal/route"
)

// manyKinds are Namespaces, Nodes and a dozen namespaced kinds.
var manyKinds = func() []engine.APIResource {
	kinds := []engine.APIResource{{Version: "v1", Kind: "Namespace", Resource: "namespaces"}, {Version: "v1", Kind: "Node", Resource: "nodes"}}
	for i := range 12 {
		kinds = append(kinds, engine.APIResource{Group: "example.test", Version: "v1", Kind: fmt.Sprint("Kind", i), Resource: fmt.Sprint("kinds", i), Namespaced: true})
	}
	return kinds
}()

func planOfManyKinds(policies []*engine.Policy) *route.Plan {
	return route.Build(route.Inputs{Policies: engine.NewSet(policies), DefaultTimeout: 10 * time.Second, Served: func(s engine.Selector) (found []kube.Served) {
		for _, resource := range manyKinds {
			if s.Covers(resource) {
				found = append(found, kube.Served{APIResource: resource})
			}
		}
		return found
	}})
}

// tenantPolicies returns five policies for each namespace, with match conditions of their own and assorted kinds and timeouts.
func tenantPolicies(namespaces int) (policies []*engine.Policy) {
	random := rand.New(rand.NewPCG(5, 6))
	for i := range 5 * namespaces {
		policy := policyFor(fmt.Sprintf("team-%d/p%d", i/5, i), fmt.Sprint("Kind", random.IntN(12)))
		policy.Webhook.MatchConditions = []admissionregistrationv1.MatchCondition{{Name: "c", Expression: fmt.Sprintf("request.name != '%0200d'", i)}}
		if random.IntN(20) == 0 {
			policy.Webhook.Timeout = time.Duration(1+random.IntN(30)) * time.Second
		}
		policies = append(policies, policy)
	}
	return policies
}

func TestThousandsOfNamespacedPoliciesFitASmallConfiguration(t *testing.T) {
	b, policies := newBench(t), tenantPolicies(1000)
	b.plan, b.writer.Bundle = planOfManyKinds(policies), func() []byte { return []byte(strings.Repeat("c", 1300)) } // two CAs
	must(t, b.settle())
	encoded, err := json.Marshal(b.stored())
	must(t, err)
	if t.Logf("%d webhooks in %d KiB", len(b.stored().Webhooks), len(encoded)>>10); len(encoded) >= 100<<10 {
		t.Error("the configuration is too large")
	}
	stored := b.writer.Configurations.Stored()
	for _, policy := range policies {
		if _, served := stored.Serves(policy, b.plan.Needs[policy]); !served || len(b.plan.Needs[policy]) == 0 {
			t.Fatalf("%s would not turn Ready", policy.Ref)
		}
	}
}

func TestATenantsLargeConditionsStayOutOfTheConfiguration(t *testing.T) {
	policies := []*engine.Policy{policyFor("a/large", "Pod"), policyFor("b/large", "Pod"), policyFor("later", "Pod")}
	for _, policy := range policies[:2] {
		expression := fmt.Sprintf("request.name != '%s%s'", policy.Namespace, strings.Repeat("x", 90<<10))
		for i := range 9 {
			policy.Webhook.MatchConditions = append(policy.Webhook.MatchConditions, admissionregistrationv1.MatchCondition{Name: fmt.Sprint("c", i), Expression: expression})
		}
	}
	b := newBench(t, policies...)
	b.refuse = func(d *document) error {
		if encoded, _ := json.Marshal(d); len(encoded) > 100<<10 {
			return fmt.Errorf("%d KiB are too large", len(encoded)>>10)
		}
		return nil
	}
	must(t, b.settle())
	for _, policy := range policies {
		if _, served := b.writer.Configurations.Stored().Serves(policy, b.plan.Needs[policy]); !served || len(b.plan.Needs[policy]) == 0 {
			t.Errorf("%s would not turn Ready", policy.Ref)
		}
	}
	b.writer.Bundle = func() []byte { return []byte("next") }
	must(t, b.settle())
	for _, h := range b.stored().Webhooks {
		if string(h.ClientConfig.CABundle) != "next" {
			t.Errorf("%s has the CA %q", h.Name, h.ClientConfig.CABundle)
		}
	}
}

// Each write reaches one webhook if a policy of the cluster or of its namespace names it, and none otherwise.
func TestATenantChangesNoCallForAnother(t *testing.T) {
	for _, ruleType := range []engine.RuleType{engine.Validate, engine.Mutate} {
		const namespaces = 40
		policies := append(tenantPolicies(namespaces), policyFor("greedy/all", "*"))
		policies[len(policies)-1].Webhook.Timeout = 30 * time.Second
		if ruleType == engine.Mutate {
			policies = append(policies, policyFor("a", "Kind0"), policyFor("b", "Namespace"), policyFor("c", "Node"))
		}
		for _, policy := range policies {
			policy.Rules[0].Type = ruleType
		}
		plan := planOfManyKinds(policies)
		var webhooks []func(engine.APIResource, string, admission.Operation) bool
		for _, r := range plan.Routes {
			webhooks = append(webhooks, matcherOf(t, builder{r.Stage, baseHook}.forRoute(r, config.Webhooks{}, []string{"kyverno"})))
		}
		for i := range namespaces + 1 { // the last has no policies
			namespace := fmt.Sprint("team-", i)
			patient := slices.ContainsFunc(policies, func(p *engine.Policy) bool { return p.Namespace == namespace && p.Webhook.Timeout > 10*time.Second })
			for _, resource := range manyKinds {
				var want, got []string
				for _, policy := range policies {
					if (policy.Namespace == "" || policy.Namespace == namespace) && policy.Rules[0].Selectors[0].Covers(resource) {
						want = append(want, policy.Name)
					}
				}
				calls := 0
				for j, r := range plan.Routes {
					if webhooks[j](resource, namespace, admission.Create) {
						t.Errorf("%s is called to create %s in %s", r.Name, resource.Kind, namespace)
					}
					if !webhooks[j](resource, namespace, admission.Update) {
						continue
					}
					if calls++; r.Webhook.Timeout > 10*time.Second && !patient {
						t.Errorf("%s waits for %s", namespace, r.Webhook.Timeout)
					}
					for _, policy := range r.Policies.Candidates(&engine.Request{Resource: resource, Namespace: namespace}) {
						got = append(got, policy.Name)
					}
				}
				slices.Sort(want)
				if slices.Sort(got); calls != min(len(want), 1) || !slices.Equal(got, want) {
					t.Errorf("%s of %s in %s: %d calls for %v, want %v", ruleType, resource.Kind, namespace, calls, got, want)
				}
			}
		}
	}
}

// matcherOf tells, as the API server would, whether a write in or of a namespace reaches the webhook.
func matcherOf(t *testing.T, h hook) func(engine.APIResource, string, admission.Operation) bool {
	selector, err := metav1.LabelSelectorAsSelector(h.NamespaceSelector)
	must(t, err)
	env, err := cel.NewEnv(cel.Variable("request", cel.DynType))
	must(t, err)
	var conditions []cel.Program
	for _, condition := range h.MatchConditions {
		checked, issues := env.Compile(condition.Expression)
		must(t, issues.Err())
		program, err := env.Program(checked, cel.EvalOptions(cel.OptOptimize))
		must(t, err)
		conditions = append(conditions, program)
	}
	return func(resource engine.APIResource, namespace string, operation admission.Operation) bool {
		if !resource.Namespaced && resource.Resource != "namespaces" {
			namespace = ""
		} else if !selector.Matches(labels.Set{corev1.LabelMetadataName: namespace}) {
			return false
		}
		attributes := admission.NewAttributesRecord(nil, nil, schema.GroupVersionKind{}, namespace, "", resource.GVR(), "", operation, nil, false, nil)
		request := map[string]any{
			"namespace": namespace, "operation": string(operation),
			"resource": map[string]any{"group": resource.Group, "version": resource.Version, "resource": resource.Resource},
		}
		return slices.ContainsFunc(h.Rules, func(rule admissionregistrationv1.RuleWithOperations) bool {
			return (&rules.Matcher{Rule: rule, Attr: attributes}).Matches()
		}) && !slices.ContainsFunc(conditions, func(condition cel.Program) bool {
			holds, _, err := condition.Eval(map[string]any{"request": request})
			must(t, err)
			return holds.Value() != true
		})
	}
}
