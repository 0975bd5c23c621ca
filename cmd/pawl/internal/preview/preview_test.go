package preview

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/yaml"

	"pawl/cmd/pawl/internal/display"
	"pawl/cmd/pawl/internal/input"
	"pawl/cmd/pawl/internal/live"
	"pawl/cmd/pawl/internal/replay"
	"pawl/internal/admission"
	"pawl/internal/decisions"
	"pawl/internal/reads"
	"pawl/pkg/config"
	"pawl/pkg/engine"
)

var noon = time.Date(2026, 1, 31, 12, 0, 0, 0, time.UTC)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func parse(t testing.TB, texts ...string) (objects []engine.Object) {
	for _, text := range texts {
		var object engine.Object
		must(t, yaml.Unmarshal([]byte(text), &object))
		if object != nil {
			objects = append(objects, object)
		}
	}
	return objects
}

// today is a cluster in which no namespace is left, every ConfigMap says "open", and there is a Secret.
type today struct{}

func (today) Read(_ context.Context, query reads.Query) (reads.Answer, error) {
	switch query.(type) {
	case reads.Namespace:
		return reads.Answer{}, apierrors.NewNotFound(schema.GroupResource{Resource: "namespaces"}, "")
	case reads.Discover:
		return reads.Answer{Resources: []reads.Resource{{Version: "v1", Kind: "ConfigMap", Resource: "configmaps", Namespaced: true}}}, nil
	case reads.Get:
		return reads.Answer{Object: engine.Object{"data": engine.Object{"door": "open"}}}, nil
	case reads.Call:
		return reads.Answer{Body: []byte(`{"apiVersion": "v1", "kind": "Secret", "data": {"k": "planted-value"}}`)}, nil
	}
	return reads.Answer{}, errors.New("not from here")
}

func lookedUp(query reads.Query, object engine.Object) []decisions.Lookup {
	var lookups decisions.Lookups
	_ = lookups.Observe(query, reads.Answer{Object: object}, nil)
	return lookups.Kept(nil)
}

// recorded is a create in namespace shop.
func recorded(object engine.Object, user string) decisions.Record {
	kind := object["kind"].(string)
	req := engine.Stored(engine.APIResource{Version: "v1", Kind: kind, Resource: strings.ToLower(kind) + "s", Namespaced: true}, object)
	req.UID, req.Namespace, req.UserInfo.Username = "id", "shop", user
	record := decisions.Describe(req, decisions.Recorded, noon)
	record.Write, record.Request = decisions.WriteKey(req), decisions.NewRequest(req)
	record.Lookups = lookedUp(reads.Namespace{Name: "shop"}, engine.Object{"metadata": engine.Object{"name": "shop"}})
	return record
}

func compare(t testing.TB, stored, given []engine.Object, enforce []string, lookups *replay.Lookups) *Comparison {
	settings, err := config.Parse(nil)
	must(t, err)
	installed := &live.Installed{Namespace: "kyverno", Objects: stored, Pipeline: admission.Pipeline{Config: settings}}
	proposed, err := Propose(stored, given, enforce)
	must(t, err)
	return Compare(installed, lookups, proposed)
}

func policy(body string) string {
	return `{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: p, annotations: {pod-policies.kyverno.io/autogen-controllers: none}},
		spec: {rules: [{name: r, match: {any: [{resources: {kinds: [Pod]}}]}, ` + body + `}]}}`
}

func denyIf(key, value string) string {
	return fmt.Sprintf(`validate: {failureAction: Enforce, deny: {conditions: [{key: %q, operator: Equals, value: %q}]}}`, key, value)
}

const (
	denies = `validate: {failureAction: Enforce, message: "no {{request.name}}", deny: {}}`
	audits = `validate: {message: never, deny: {}}`
	labels = `mutate: {patchStrategicMerge: {metadata: {labels: {a: b}}}}`
	pod    = `{apiVersion: v1, kind: Pod, metadata: {name: web, labels: {app: web}}}`
)

func TestWhatAPreviewFinds(t *testing.T) {
	celAudit := `{apiVersion: policies.kyverno.io/v1, kind: ValidatingPolicy, metadata: {name: p}, spec: {validationActions: [Audit], validations: [{expression: "false"}],
		matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}}}`
	exception := func(namespace string) string {
		return `{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {name: x, namespace: ` + namespace + `},
			spec: {exceptions: [{policyName: p, ruleNames: [r]}], match: {any: [{resources: {names: [web]}}]}}}`
	}
	other := func(body string) string { return strings.Replace(policy(body), "name: p,", "name: q,", 1) }
	generates := func(name, value string) string {
		return policy(fmt.Sprintf(`generate: {apiVersion: v1, kind: ConfigMap, name: %s, namespace: shop, data: {data: {k: %q}}}`, name, value))
	}
	door := func(name string) string {
		return policy(`context: [{name: c, configMap: {name: ` + name + `}}], ` + denyIf("{{c.data.door}}", "shut"))
	}
	for name, test := range map[string]struct {
		stored, given, enforce []string
		object                 string
		says                   []string
	}{
		"a new policy":    {given: []string{policy(denies)}, says: []string{"1 newly denied.", "shop Pod/web alice 1", "p/r: no web"}},
		"the same policy": {stored: []string{policy(denies)}, given: []string{policy(denies)}, says: []string{"No policy would change."}},
		"the same but for the CRD's defaults": {
			stored: []string{strings.Replace(policy(denies), "spec: {", "spec: {admission: true, background: true, ", 1)}, given: []string{policy(denies)},
			says: []string{"No policy would change."},
		},
		"already denied":          {stored: []string{other(denies)}, given: []string{policy(denies)}, says: []string{"What was judged would not change", "traffic to Pod/ephemeralcontainers"}},
		"enforcing":               {stored: []string{policy(audits)}, enforce: []string{"p"}, says: []string{"1 newly denied."}},
		"enforcing CEL":           {stored: []string{celAudit}, enforce: []string{"p"}, says: []string{"1 newly denied."}},
		"an audit policy":         {given: []string{celAudit}, says: []string{"1 newly fails audit."}},
		"an exception":            {stored: []string{policy(denies)}, given: []string{exception("kyverno")}, says: []string{"1 newly allowed."}},
		"an ignored exception":    {stored: []string{policy(denies)}, given: []string{exception("shop")}, says: []string{"No policy would change."}},
		"a mutation":              {given: []string{policy(labels)}, says: []string{"1 mutated differently.", `add /metadata/labels/a "b"`}},
		"a mutation that denies":  {stored: []string{other(denyIf("{{request.object.metadata.labels.a || ''}}", "b"))}, given: []string{policy(labels)}, says: []string{"1 newly denied.", "q/r"}},
		"a lookup as it was":      {given: []string{door("recorded")}, says: []string{"1 newly denied."}},
		"a lookup as it is today": {given: []string{door("other")}, says: []string{"would not change", "today's data"}},
		"the time as it was":      {given: []string{policy(denyIf("{{time_now_utc()}}", "2026-01-31T12:00:00Z"))}, says: []string{"1 newly denied."}},
		"a call to a service": {
			given: []string{policy(`context: [{name: s, apiCall: {service: {url: "http://checker.invalid"}}}], ` + denyIf("{{s}}", "x"))},
			says:  []string{"1 recorded request, because a rule calls a service", "The impact is unknown"},
		},
		"a patch from a Secret": {
			given: []string{policy(`context: [{name: s, apiCall: {urlPath: /api/v1/namespaces/a/secrets/s}}], mutate: {patchStrategicMerge: {metadata: {labels: {a: "{{s.data.k}}"}}}}`)},
			says:  []string{`add /metadata/labels/a "**REDACTED**"`},
		},
		"a Secret": {
			given: []string{strings.Replace(policy(denies), "[Pod]", "[Secret]", 1)}, object: `{apiVersion: v1, kind: Secret, metadata: {name: s}}`,
			says: []string{"they held a Secret", "The impact is unknown"},
		},
		"no change to all that it is about": {
			given: []string{strings.Replace(policy(denyIf("a", "b")), "[Pod]", "[Service]", 1)}, object: `{apiVersion: v1, kind: Service, metadata: {name: s}}`,
			says: []string{"Nothing that was seen would change."},
		},
		"no traffic":      {given: []string{strings.Replace(policy(denies), "[Pod]", "[Service]", 1)}, says: []string{"traffic to Service", "The impact is unknown"}},
		"a generate rule": {given: []string{generates("c", "1")}, says: []string{"1 triggers other work.", "p/r: newly generates ConfigMap/shop/c"}},
		"another target": {
			stored: []string{generates("c", "1")}, given: []string{generates("d", "1")},
			says: []string{"newly generates ConfigMap/shop/d; p/r: no longer generates ConfigMap/shop/c"},
		},
		"other content": {stored: []string{generates("c", "1")}, given: []string{generates("c", "2")}, says: []string{"generates ConfigMap/shop/c differently"}},
	} {
		t.Run(name, func(t *testing.T) {
			if test.object == "" {
				test.object = pod
			}
			record, lookups := recorded(parse(t, test.object)[0], "alice"), replay.New(today{})
			query := reads.Get{Resource: reads.Resource{Version: "v1", Kind: "ConfigMap", Resource: "configmaps", Namespaced: true}, Namespace: "default", Name: "recorded"}
			for after, door := range map[time.Duration]string{-time.Millisecond: "open", 5 * time.Millisecond: "shut", time.Second: "open"} {
				lookups.Add(decisions.Record{Write: record.Write, Time: noon.Add(after), Lookups: lookedUp(query, engine.Object{"data": engine.Object{"door": door}})})
			}
			c := compare(t, parse(t, test.stored...), parse(t, test.given...), test.enforce, lookups)
			report := NewReport(c)
			report.Add(c.Recorded(t.Context(), record))
			report.Finish()
			var out strings.Builder
			report.Print(display.NewScreen(&out, false))
			for _, text := range test.says {
				if !strings.Contains(strings.Join(strings.Fields(out.String()), " "), text) {
					t.Errorf("the output lacks %q:\n%s", text, &out)
				}
			}
			if report.Harms() != (test.says[0] == "1 newly denied.") {
				t.Errorf("Harms is %t", report.Harms())
			}
		})
	}
}

func TestAStoredObjectIsJudgedAsOnAdmission(t *testing.T) {
	const (
		mutating = `{apiVersion: policies.kyverno.io/v1, kind: MutatingPolicy, metadata: {name: m}, spec: {
			matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]},
			mutations: [{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'add', path: '/metadata/labels/app', value: 'shop'}]"}}]}}`
		notInScans = `{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {name: x, namespace: kyverno},
			spec: {background: false, exceptions: [{policyName: p, ruleNames: [r]}], match: {any: [{resources: {names: [web]}}]}}}`
	)
	deniesWeb := policy(denyIf("{{request.object.metadata.labels.app}}", "web"))
	for name, test := range map[string]struct {
		beside string
		want   Change
	}{
		"nothing helps":                   {want: NewlyDenied},
		"a MutatingPolicy mends it":       {beside: mutating, want: Mutated},
		"an exception that scans neglect": {beside: notInScans},
	} {
		c := compare(t, nil, parse(t, deniesWeb, test.beside), nil, replay.New(today{}))
		v := c.stored(t.Context(), engine.APIResource{Version: "v1", Kind: "Pod", Resource: "pods", Namespaced: true}, parse(t, pod)[0])
		if !v.Selected || v.Unknown != nil || v.Change != test.want {
			t.Errorf("%s: want %q, got %+v", name, test.want, v)
		}
	}
}

func TestWhatACleanupPolicyWouldDelete(t *testing.T) {
	deleting := func(annotations, condition string) string {
		return `{apiVersion: policies.kyverno.io/v1, kind: DeletingPolicy, metadata: {name: p, annotations: {` + annotations + `}}, spec: {schedule: "@daily",
			matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods]}]}, conditions: [{name: c, expression: "` + condition + `"}]}}`
	}
	const (
		classic = `{apiVersion: kyverno.io/v2, kind: ClusterCleanupPolicy, metadata: {name: c}, spec: {schedule: "@daily", match: {any: [{resources: {kinds: [Pod]}}]}}}`
		keeps   = `{apiVersion: policies.kyverno.io/v1, kind: PolicyException, metadata: {name: x, namespace: kyverno}, spec: {policyRefs: [{kind: DeletingPolicy, name: p}]}}`
		dryRun  = `pawl/dry-run: "true"`
	)
	for name, test := range map[string]struct{ stored, other, given, metadata, says string }{
		"a new policy":         {given: classic, says: "1 would be deleted."},
		"a wider one":          {stored: deleting("", "false"), given: deleting("", "true"), says: "1 would be deleted."},
		"the end of a dry run": {stored: deleting(dryRun, "true"), given: deleting("", "true"), says: "1 would be deleted."},
		"a dry run":            {given: deleting(dryRun, "true"), says: "it is a dry run"},
		"deleted either way":   {stored: deleting("", "true"), given: deleting("", "1 == 1"), says: "Nothing that was seen would change."},
		"an exception":         {stored: deleting("", "true"), given: keeps, says: "1 no longer deleted."},
		"another policy's":     {stored: deleting("", "true"), other: classic, given: keeps, says: "Nothing that was seen would change."},
		"an error":             {given: deleting("", "object.none == 1"), says: "fails for them, and so keeps them"},
		"a part of Pawl":       {given: classic, metadata: "namespace: kyverno, name: pawl-intake", says: "nothing was judged"},
	} {
		c := compare(t, parse(t, test.stored, test.other), parse(t, test.given), nil, replay.New(today{}))
		report := NewReport(c)
		object := parse(t, `{apiVersion: v1, kind: Pod, metadata: {`+cmp.Or(test.metadata, "namespace: shop, name: web")+`}}`)[0]
		report.Add(c.swept(t.Context(), engine.APIResource{Version: "v1", Kind: "Pod", Resource: "pods", Namespaced: true}, object))
		report.Finish()
		var out strings.Builder
		if report.Print(display.NewScreen(&out, false)); !strings.Contains(out.String(), test.says) || report.Harms() != (test.says == "1 would be deleted.") {
			t.Errorf("%s: Harms is %t, and the output is to say %q:\n%s", name, report.Harms(), test.says, &out)
		}
	}
}

func TestEnforcingAnUnknownPolicyIsAnError(t *testing.T) {
	if _, err := Propose(parse(t, policy(labels)), nil, []string{"p"}); err == nil {
		t.Error("a policy that only mutates was enforced")
	}
}

func TestPodsAreGroupedAndUsersTextStaysText(t *testing.T) {
	c := compare(t, nil, parse(t, policy(denies)), nil, replay.New(today{}))
	report := NewReport(c)
	for i := range 200 {
		record := recorded(parse(t, fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {generateName: web-%d-, labels: {pod-template-hash: "%[1]d"},
			ownerReferences: [{kind: ReplicaSet, name: web-%[1]d, controller: true}]}}`, i%2))[0], "<script>|[x](y)\x1b[2J\n# z")
		record.Time = noon.Add(time.Duration(i*i) * time.Second)
		report.Add(c.Recorded(t.Context(), record))
	}
	report.Finish()
	if g := report.Groups; len(g) != 1 || g[0].Workload != "Deployment/web" || g[0].Count != 200 || len(g[0].Samples) != maxSamples {
		t.Fatalf("got %+v", g)
	}
	charted := 0
	for _, b := range report.chart().Bars {
		charted += b.Count
	}
	var terminal, markdown strings.Builder
	report.Print(display.NewScreen(&terminal, false))
	report.PrintMarkdown(display.NewScreen(&markdown, false))
	page, err := report.Page()
	must(t, err)
	if strings.Contains(terminal.String(), "\x1b") || strings.Contains(terminal.String(), "\n# z") {
		t.Errorf("on a terminal: %q", &terminal)
	}
	if !strings.Contains(markdown.String(), `\<script>\|\[x](y)\\x1b\[2J # z`) {
		t.Errorf("in Markdown: %s", &markdown)
	}
	if charted != 200 || strings.Contains(page, "<script") || !strings.Contains(page, "&lt;script&gt;") {
		t.Errorf("%d requests are in the chart of %s", charted, page)
	}
}

// BenchmarkPreview decodes and judges one recorded Pod for each turn, with the Pod Security policies turned on.
func BenchmarkPreview(b *testing.B) {
	files, examples := &input.Files{Warn: func(string) {}}, "../../../../examples/pod-security"
	policies, err := files.Proposed(b.Context(), filepath.Join(examples, "classic"))
	must(b, err)
	resources, err := files.Resources(filepath.Join(examples, "resources.yaml"))
	must(b, err)
	var lines [][]byte
	for _, document := range resources {
		if document.Object["kind"] == "Pod" {
			line, err := json.Marshal(recorded(document.Object, "alice"))
			must(b, err)
			lines = append(lines, line)
		}
	}
	c := compare(b, nil, policies, nil, replay.New(today{}))
	report := NewReport(c)
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		var record decisions.Record
		must(b, utiljson.Unmarshal(lines[i%len(lines)], &record))
		report.Add(c.Recorded(b.Context(), record))
	}
	if report.Requests.Judged != b.N {
		b.Fatalf("judged %d of %d", report.Requests.Judged, b.N)
	}
}
