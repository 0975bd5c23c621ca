// Package chart tests the Helm chart: what it renders, its life under the real helm, and what its docs tell operators.
package chart

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"pawl/deploy/sandbox"
	"pawl/deploy/sandbox/chart"
	"pawl/pkg/api"
	"pawl/pkg/config"
	"pawl/test/harness"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func root(t *testing.T) string {
	t.Helper()
	dir, err := harness.Root()
	check(t, err)
	return dir
}

// read returns a file of the checkout.
func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(root(t), path))
	check(t, err)
	return string(text)
}

func render(t *testing.T, values string) chart.Objects {
	t.Helper()
	objects, err := chart.Render(sandbox.ChartDir(root(t)), "policy", values)
	check(t, err)
	return objects
}

func podSpec(t *testing.T, objects chart.Objects, service string) corev1.PodSpec {
	t.Helper()
	var deployment appsv1.Deployment
	check(t, objects.Find("Deployment", api.DeploymentName(service), &deployment))
	return deployment.Spec.Template.Spec
}

func TestValuesChooseTheObjects(t *testing.T) {
	tests := map[string]struct {
		values string
		want   map[string]int
	}{
		"defaults": {"", map[string]int{
			"Deployment": 6, "StatefulSet": 1, "NetworkPolicy": 7, "PodDisruptionBudget": 1, "Secret": 1, "CustomResourceDefinition": 20,
			"ServiceMonitor": 0, "PrometheusRule": 0, "Certificate": 0,
		}},
		"three NATS nodes":    {"global: {nats: {replicas: 3}}", map[string]int{"PodDisruptionBudget": 2}},
		"TLS to NATS":         {"global: {nats: {tls: {enabled: true}}}", map[string]int{"Secret": 2}},
		"own Secrets":         {"global: {nats: {existingSecret: a, tls: {enabled: true, existingSecret: b}}}", map[string]int{"Secret": 0, "StatefulSet": 1}},
		"external NATS":       {"global: {nats: {url: 'nats://bus:4222', existingSecret: a}}", map[string]int{"Secret": 0, "StatefulSet": 0, "NetworkPolicy": 6}},
		"no CRDs":             {"crds: {install: false}", map[string]int{"CustomResourceDefinition": 0}},
		"no NetworkPolicies":  {"global: {networkPolicy: {enabled: false}}", map[string]int{"NetworkPolicy": 0}},
		"cert-manager":        {"global: {certManager: {enabled: true}}", map[string]int{"Certificate": 2, "Issuer": 2}},
		"an issuer of my own": {"global: {certManager: {enabled: true, issuerRef: {name: mine}}}", map[string]int{"Certificate": 1, "Issuer": 0}},
		"monitoring": {
			"monitoring: {serviceMonitor: {enabled: true}, alerts: {enabled: true, labels: {release: mine}}, dashboard: {enabled: true}}",
			map[string]int{"ServiceMonitor": 1, "PrometheusRule": 1, "ConfigMap": 3},
		},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			objects := render(t, tc.values)
			for kind, want := range tc.want {
				if got := len(objects.OfKind(kind)); got != want {
					t.Errorf("%d objects of kind %s, want %d", got, kind, want)
				}
			}
		})
	}
}

func TestNATSCollectsGarbageWellBelowItsLimit(t *testing.T) {
	// The variable has no value of its own where it comes from the downward API.
	for limit, want := range map[string]string{
		"{memory: 512Mi}": "214748364", "{memory: 2.5Gi}": "1073741824", "{memory: 1G}": "400000000", "{memory: 1000000000}": "400000000",
		"{memory: '1e9'}": "400000000", "{memory: null}": "", "null": "",
	} {
		var server appsv1.StatefulSet
		check(t, render(t, "nats: {resources: {limits: "+limit+"}}").Find("StatefulSet", "pawl-nats", &server))
		if env := server.Spec.Template.Spec.Containers[0].Env; !slices.ContainsFunc(env, func(v corev1.EnvVar) bool {
			return v.Name == "GOMEMLIMIT" && v.Value == want && (v.ValueFrom != nil) == (want == "")
		}) {
			t.Errorf("with limits of %s, GOMEMLIMIT is not %q in %v", limit, want, env)
		}
	}
}

func TestValuesReachTheFlags(t *testing.T) {
	objects := render(t, `
global:
  nats: {url: "nats://a:4222,nats://b:4222", namespace: bus, replicas: 3, existingSecret: mine}
  serviceAccounts: {generator: maker}
  certManager: {enabled: true}
  reports: {admissionReports: false, reportsChunkSize: 2000000}
liveness: {extraArgs: ["--deadline=3s"]}`)
	for service, want := range map[string][]string{
		api.Intake:    {"--exempt-namespaces=bus", "--generator-user=system:serviceaccount:policy:maker", "--external-certificate", "--admission-reports=false"},
		api.Generator: {"--nats-url=nats://a:4222,nats://b:4222", "--nats-replicas=3", "--admission-reports=false"},
		api.Reports:   {"--namespace=policy", "--reports-chunk-size=2000000", "--admission-reports=false"},
		api.Liveness:  {"--deadline=3s"},
	} {
		args := podSpec(t, objects, service).Containers[0].Args
		for _, flag := range want {
			if !slices.Contains(args, flag) {
				t.Errorf("%s lacks %s in %v", service, flag, args)
			}
		}
	}
}

func TestBadValuesAreRefusedByName(t *testing.T) {
	for values, want := range map[string]string{
		"intake: {replica: 2}":                             "replica",
		"config: {excludeUsername: [robot]}":               "excludeUsername",
		"admissionController: {replicas: 3}":               "admissionController",
		"global: {nats: {replicas: 2}}":                    "/global/nats/replicas",
		"global: {logLevel: loud}":                         "/global/logLevel",
		"global: {reports: {backgroundScanInterval: 1d}}":  "backgroundScanInterval",
		"global: {nats: {url: 'nats://bus:4222'}}":         "global.nats.existingSecret",
		"global: {webhookURL: 'http://intake.example:80'}": "webhookURL",
	} {
		if _, err := chart.Render(sandbox.ChartDir(root(t)), "policy", values); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error that names %s", values, err, want)
		}
	}
}

func TestConfigValuesOfEveryShapeAreUnderstood(t *testing.T) {
	var stored corev1.ConfigMap
	check(t, render(t, `
config:
  resourceFilters: ["[Event,*,*]", "[*/*,kube-system,*]"]
  excludeGroups: [system:nodes, robots]
  webhooks: {namespaceSelector: {matchLabels: {policed: "yes"}}}
  matchConditions: [{name: no-leases, expression: 'request.resource.resource != "leases"'}]
  generateSuccessEvents: true
  updateRequestThreshold: 2000000
  generateRequestRetention: 5m`).Find("ConfigMap", api.ConfigName, &stored))
	parsed, err := config.Parse(stored.Data)
	check(t, err)
	if !parsed.ExcludeGroups.Has("robots") || parsed.Webhooks.NamespaceSelector.MatchLabels["policed"] != "yes" || len(parsed.MatchConditions) != 1 ||
		!parsed.GenerateSuccessEvents || parsed.UpdateRequestThreshold != 2000000 || parsed.GenerateRequestRetention != 5*time.Minute {
		t.Errorf("config is %+v, from %v", parsed, stored.Data)
	}
}

func TestThePlatformMayAssignTheUser(t *testing.T) {
	objects := render(t, "global: {platformAssignsUser: true}")
	if got := podSpec(t, objects, api.Intake).SecurityContext; got.RunAsUser != nil || got.FSGroup != nil || !*got.RunAsNonRoot {
		t.Errorf("the security context is %v", got)
	}
}

func TestImagesHaveTheChartsVersion(t *testing.T) {
	_, rest, _ := strings.Cut(read(t, "deploy/helm/pawl/Chart.yaml"), "appVersion: ")
	version, _, _ := strings.Cut(rest, "\n")
	objects := render(t, "global: {image: {registry: registry.example.com/platform/}}")
	for _, workload := range append(objects.OfKind("Deployment"), objects.OfKind("StatefulSet")...) {
		containers, _, _ := unstructured.NestedSlice(workload.Object, "spec", "template", "spec", "containers")
		want := "registry.example.com/platform/" + workload.GetName() + ":" + version
		if got := containers[0].(map[string]any)["image"]; got != want {
			t.Errorf("image is %v, want %s", got, want)
		}
	}
}

func TestASlowStartIsNotTakenForAHang(t *testing.T) {
	objects := render(t, "")
	for _, service := range api.Services {
		if probe := podSpec(t, objects, service).Containers[0].StartupProbe; probe == nil || probe.PeriodSeconds*probe.FailureThreshold < 300 {
			t.Errorf("%s has the startup probe %v, want one that waits for minutes", service, probe)
		}
	}
}
