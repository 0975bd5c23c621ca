package e2e

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pawl/pkg/api"
	"pawl/test/harness"
)

func TestKubernetesOwnAdmissionPolicies(t *testing.T) {
	t.Parallel()
	c := harness.Private(t, harness.Options{
		Services: []string{api.Intake, api.Status, api.Reports}, Replicas: map[string]int{api.Intake: 2},
		Values: "global: {reports: {openReports: true}}",
		Config: map[string]string{
			"resourceFilters": "[*/*,lab-*,*] [ConfigMap,*,spare-?] [Event,*,*]", "excludeUsernames": "robot-*,!robot-7", "reportLayout": "resource",
		},
	})
	c.CreateNamespace("shop", "office", "lab-1")
	t.Run("are reported on, in either format", func(t *testing.T) { nativePoliciesAreReported(t, c.With(t)) })
	t.Run("take over from the webhook and hand back without a gap", func(t *testing.T) { generationLeavesNoGap(t, c.With(t)) })
	t.Run("outlast an obstacle if admission is off", func(t *testing.T) { generatedPoliciesStayWithAdmissionOff(t, c.With(t)) })
	t.Run("are not generated from a merge that Kubernetes would refuse", func(t *testing.T) { atomicMergesStayInTheWebhook(c.With(t)) })
	t.Run("judge as the webhook does, while intake is down", func(t *testing.T) { generatedPoliciesAgree(t, c.With(t)) })
}

func nativePoliciesAreReported(t *testing.T, c *harness.Cluster) {
	const constraints = `{resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE], resourceNames: [order]}]}`
	order := c.Apply(`
{apiVersion: v1, kind: ConfigMap, metadata: {name: limits, namespace: shop}, data: {most: "3"}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: order, namespace: shop}, data: {count: "5"}}`)
	c.Apply(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: a-limit, labels: {reports.kyverno.io/enabled: "true"}}
spec:
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints: ` + constraints + `
  validations: [{expression: int(object.data.count) <= int(params.data.most), message: too many}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: a-limit}
spec: {policyName: a-limit, validationActions: [Audit], paramRef: {name: limits, parameterNotFoundAction: Allow}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: b-unlabelled}
spec: {matchConstraints: ` + constraints + `, validations: [{expression: "false"}]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata: {name: c-stamp, labels: {reports.kyverno.io/enabled: "true"}}
spec:
  reinvocationPolicy: Never
  matchConstraints: ` + constraints + `
  mutations: [{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'add', path: '/data/stamp', value: 'x'}]"}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata: {name: everywhere}
spec: {policyName: c-stamp}`)
	const open, workingGroup = "Report.openreports.io", "PolicyReport"
	name := string(order.GetUID())
	shows := func(kind string) func() error {
		return func() error {
			stored, err := c.Get(kind, "shop", name)
			if err != nil {
				return err
			}
			results := harness.Field(stored, "results")
			if strings.Contains(results, "b-unlabelled") || harness.Field(stored, "summary", "fail") != "2" {
				return errors.New(results)
			}
			return refusedWith(errors.New(results), "too many", "source:ValidatingAdmissionPolicy", "mutation is not applied", "mapBinding:everywhere")
		}
	}
	c.Eventually(shows(open))
	c.Eventually(eventSaying(c, metav1.NamespaceDefault, "PolicyViolation", "too many"))
	if output, _ := c.Run("pawl", "report"); !strings.Contains(output, "too many") {
		t.Errorf("pawl report does not show the result:\n%s", output)
	}

	c.RestartWith(api.Reports, "--open-reports=false")
	c.Eventually(shows(workingGroup))
	c.Eventually(c.Absent(open, "shop", name))
	c.Delete("ValidatingAdmissionPolicy", "", "a-limit")
	c.Delete("MutatingAdmissionPolicy", "", "c-stamp")
	c.Eventually(c.Absent(workingGroup, "shop", name))
}

func generationLeavesNoGap(t *testing.T, c *harness.Cluster) {
	apply := func(generate bool, expression string) {
		c.Apply(fmt.Sprintf(`
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: gate}
spec:
  autogen: {validatingAdmissionPolicy: {enabled: %t}}
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [limitranges], operations: [CREATE]}]}
  validations: [{expression: %q, message: the gate is shut}]`, generate, expression))
	}
	limits := c.Client("LimitRange", "shop")
	create := func(name string) error {
		_, err := limits.Create(t.Context(), named("v1", "LimitRange", name), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}
	generated := func(want string) {
		t.Helper()
		c.Eventually(c.Has("ValidatingPolicy", "", "gate", want, "status", "generated"))
	}
	apply(false, "false")
	stop := make(chan struct{})
	var intruder sync.WaitGroup
	intruder.Go(func() {
		for tick := time.Tick(20 * time.Millisecond); ; {
			select {
			case <-stop:
				return
			case <-tick:
				if err := create("intruder"); err == nil {
					t.Error("a write that every version of the policy denies was admitted")
					return
				}
			}
		}
	})
	stopIntruder := sync.OnceFunc(func() {
		close(stop)
		intruder.Wait()
	})
	defer stopIntruder()

	apply(true, "false")
	generated("true")
	wantRefusal(t, create("guest"), "ValidatingAdmissionPolicy 'vpol-gate'", "the gate is shut")

	apply(true, "object.metadata.name == 'guest'")
	wantAllowed(t, create("guest")) // Ready has waited for the admission policy

	c.Apply(fmt.Sprintf(`
apiVersion: policies.kyverno.io/v1
kind: PolicyException
metadata: {name: day-pass, namespace: shop}
spec:
  expiresAt: %q
  policyRefs: [{kind: ValidatingPolicy, name: gate}]
  matchConditions: [{name: visitor, expression: object.metadata.name == 'visitor'}]`, time.Now().Add(10*time.Second).UTC().Format(time.RFC3339)))
	c.Eventually(func() error { return create("visitor") })
	c.Eventually(func() error { return refusedWith(create("visitor"), "ValidatingAdmissionPolicy 'vpol-gate'") })

	apply(true, "object.metadata.name == 'guest' && math.abs(-1) == 1")
	generated("false")
	wantAllowed(t, c.Absent("ValidatingAdmissionPolicy", "", "vpol-gate")())
	wantRefusal(t, create("visitor"), "admission webhook")
	_, err := c.Run("pawl", "status")
	wantRefusal(t, err, "ValidatingPolicy/gate", "Kubernetes has no function math.abs")

	// Only the API server knows that it wants a bool here.
	apply(true, "dyn(object.metadata.name == 'guest')")
	_, err = c.Run("pawl", "status")
	wantRefusal(t, err, "ValidatingPolicy/gate", "must evaluate to bool")

	apply(true, "false")
	generated("true")
	stopIntruder()
	c.Patch("ValidatingAdmissionPolicyBinding", "", "vpol-gate-binding", `{"spec": {"validationActions": ["Audit"]}}`)
	c.Eventually(c.Has("ValidatingAdmissionPolicyBinding", "", "vpol-gate-binding", "[Deny]", "spec", "validationActions"))

	c.Delete("ValidatingPolicy", "", "gate")
	c.Eventually(c.Absent("ValidatingAdmissionPolicy", "", "vpol-gate"))
}

func generatedPoliciesStayWithAdmissionOff(t *testing.T, c *harness.Cluster) {
	c.Apply(`
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: fence}
spec:
  autogen: {validatingAdmissionPolicy: {enabled: true}}
  evaluation: {admission: {enabled: false}}
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [resourcequotas], operations: [CREATE]}]}
  validations: [{expression: "false"}]`)
	create := func(name string) error {
		_, err := c.Client("ResourceQuota", "office").Create(t.Context(), named("v1", "ResourceQuota", name), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}
	except := func(expression string) {
		c.Apply(fmt.Sprintf(`{apiVersion: policies.kyverno.io/v1, kind: PolicyException, metadata: {name: gap, namespace: shop},
  spec: {policyRefs: [{kind: ValidatingPolicy, name: fence}], matchConditions: [{name: gap, expression: %q}]}}`, expression))
	}
	obstruct := func() {
		t.Helper()
		c.Eventually(c.Has("ValidatingPolicy", "", "fence", "true", "status", "generated"))
		except("math.abs(-1) == 2")
		c.Eventually(func() error {
			_, err := c.Run("pawl", "status")
			return refusedWith(err, "ValidatingPolicy/fence", "the earlier one stays", "math.abs")
		})
		wantRefusal(t, create("intruder"), "ValidatingAdmissionPolicy 'vpol-fence'")
	}
	obstruct()

	except("object.metadata.name == 'guest'")
	c.Eventually(func() error { return create("guest") })
	wantRefusal(t, create("intruder"), "ValidatingAdmissionPolicy 'vpol-fence'")

	obstruct()
	c.Patch("ValidatingPolicy", "", "fence", `{"spec": {"autogen": {"validatingAdmissionPolicy": {"enabled": false}}}}`)
	c.Eventually(c.Absent("ValidatingAdmissionPolicy", "", "vpol-fence"))
	c.Delete("ValidatingPolicy", "", "fence")
}

func atomicMergesStayInTheWebhook(c *harness.Cluster) {
	c.Apply(`
apiVersion: policies.kyverno.io/v1
kind: MutatingPolicy
metadata: {name: tolerate}
spec:
  autogen: {mutatingAdmissionPolicy: {enabled: true}, podControllers: {controllers: []}}
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]}
  mutations:
  - patchType: ApplyConfiguration
    applyConfiguration: {expression: "Object{spec: Object.spec{hostname: 'a', tolerations: [Object.spec.tolerations{operator: 'Exists'}]}}"}`)
	c.Eventually(func() error {
		_, err := c.Run("pawl", "status")
		return refusedWith(err, "MutatingPolicy/tolerate", "spec.tolerations is atomic in a Pod")
	})
	c.Delete("MutatingPolicy", "", "tolerate")
}
