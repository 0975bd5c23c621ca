package classic

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"pawl/internal/jsonvalue"
	"pawl/pkg/engine"
	"pawl/pkg/engine/celenv"
)

const (
	controllersAnnotation = "pod-policies.kyverno.io/autogen-controllers"
	cronJob               = "CronJob"
	derivedPrefix         = "autogen-"
	maxRuleName           = 63
)

// podControllers gives the apiVersion of each kind that rules are derived for by default.
var podControllers = map[string]string{
	"DaemonSet": "apps/v1", "Deployment": "apps/v1", "ReplicaSet": "apps/v1", "StatefulSet": "apps/v1",
	"ReplicationController": "v1", "Job": "batch/v1", cronJob: "batch/v1",
}

// podFields finds the references to a Pod's own fields. The last group keeps the namespace, which a template lacks.
var podFields = regexp.MustCompile(`\b(request\.(?:object|oldObject))\.(spec|metadata)\b(\.namespace\b)?`)

// shift derives rules for controllers that hold a Pod template at one path.
type shift struct {
	prefix string
	path   []string
	kinds  []string
}

// derivation is a rule for Pod controllers. Its JSON is made when needed, since only the status shows it after compiling.
type derivation struct {
	shift
	name   string
	origin engine.Object
}

// autogen lists the rules that apply the policy's Pod rules to Pod controllers.
func (c *compilation) autogen(annotations engine.Object) (derived []derivation) {
	if slices.ContainsFunc(c.rules, (*ruleCompiler).preventsAutogen) {
		return nil
	}
	shifts := shiftsFor(c.requestedControllers(annotations))
	for _, compiler := range c.rules {
		if !compiler.isAboutPods() {
			continue
		}
		for _, s := range shifts {
			name := c.unusedName(s.prefix+compiler.spec.Name, derived)
			if name != "" {
				derived = append(derived, derivation{s, name, compiler.raw})
			}
		}
	}
	return derived
}

// markDerived tells the derived rules which controllers they cover between them. They include those that old versions
// of Kyverno wrote into the spec, which only their names give away.
func (c *compilation) markDerived() {
	var derived []*engine.Rule
	var controllers []engine.Selector
	for i, rule := range c.policy.Rules {
		origin, prefixed := strings.CutPrefix(rule.Name, derivedPrefix)
		if i >= len(c.rules) || (prefixed && c.policy.Rule(strings.TrimPrefix(origin, "cronjob-")) != nil) {
			derived, controllers = append(derived, rule), append(controllers, rule.Selectors...)
		}
	}
	for _, rule := range derived {
		rule.Controllers = controllers
	}
}

// requestedControllers returns the annotation's value, or else the default. As in Kyverno, an empty value asks for no
// controller, and a policy that only ever writes Pod with a version gets none unasked.
func (c *compilation) requestedControllers(annotations engine.Object) string {
	if value, annotated := annotations[controllersAnnotation]; annotated {
		requested, _ := value.(string)
		return requested
	}
	for _, rule := range c.rules {
		if slices.ContainsFunc(rule.program.match.filters, func(f *filter) bool { return slices.Contains(f.spec.Resources.Kinds, "Pod") }) {
			return "all"
		}
	}
	return "none"
}

// unusedName shortens a derived rule's name as Kyverno does, unless it would then clash. It is empty if the policy
// itself has a rule of that name, as those do that old versions of Kyverno wrote their derived rules into.
func (c *compilation) unusedName(name string, derived []derivation) string {
	short := name[:min(len(name), maxRuleName)]
	switch {
	case c.policy.Rule(short) != nil:
		return ""
	case slices.ContainsFunc(derived, func(rule derivation) bool { return rule.name == short }):
		return name
	}
	return short
}

func shiftsFor(requested string) (shifts []shift) {
	var names []string
	switch requested = strings.TrimSpace(requested); requested {
	case "none":
	case "all":
		names = slices.Collect(maps.Keys(podControllers))
	default:
		names = strings.FieldsFunc(requested, func(r rune) bool { return r == ',' || r == ' ' })
	}
	slices.Sort(names)
	template := shift{prefix: derivedPrefix, path: []string{"spec", "template"}}
	job := shift{prefix: derivedPrefix + "cronjob-", path: []string{"spec", "jobTemplate", "spec", "template"}}
	for _, name := range slices.Compact(names) {
		kind := name
		if apiVersion, known := podControllers[name]; known {
			kind = apiVersion + "/" + name
		}
		if name == cronJob || strings.HasSuffix(name, "/"+cronJob) {
			job.kinds = append(job.kinds, kind)
		} else if name != "Pod" {
			template.kinds = append(template.kinds, kind)
		}
	}
	return slices.DeleteFunc([]shift{template, job}, func(s shift) bool { return len(s.kinds) == 0 })
}

// preventsAutogen is true for a rule that cannot be carried over to controllers. One such rule stops it for the policy.
func (c *ruleCompiler) preventsAutogen() bool {
	if c.rule.Type == engine.Generate || c.spec.Mutate.hasJSONPatch() {
		return true
	}
	return slices.ContainsFunc(slices.Concat(c.program.match.filters, c.program.exclude.filters), func(f *filter) bool {
		return len(f.names) > 0 || f.selector != nil || len(f.spec.Resources.Annotations) > 0 ||
			len(f.kinds) > 1 && slices.ContainsFunc(f.kinds, isPod)
	})
}

func (s patchSpec) hasJSONPatch() bool {
	return s.PatchesJSON6902 != "" || slices.ContainsFunc(s.ForEach, func(entry mutateLoopSpec) bool { return entry.hasJSONPatch() })
}

func (c *ruleCompiler) isAboutPods() bool {
	namesPods := func(f *filter) bool { return slices.ContainsFunc(f.kinds, isPod) }
	namesKinds := func(f *filter) bool { return len(f.kinds) > 0 }
	excluded := c.program.exclude.filters
	// A signature is of one object, and says nothing of a controller's.
	derivable := c.rule.Type != engine.MutateExisting && c.spec.Validate.Manifests == nil
	return derivable && slices.ContainsFunc(c.program.match.filters, namesPods) &&
		(slices.ContainsFunc(excluded, namesPods) || !slices.ContainsFunc(excluded, namesKinds))
}

func (d derivation) derive() engine.Object {
	rule, _ := d.shiftVariables(d.origin).(engine.Object)
	rule["name"] = d.name
	setDefault(rule, "skipBackgroundRequests", true)
	d.replaceKinds(jsonvalue.Object(rule, "match"), true)
	d.replaceKinds(jsonvalue.Object(rule, "exclude"), false)
	d.shiftPatch(jsonvalue.Object(rule, "mutate"))
	if validate := jsonvalue.Object(rule, "validate"); len(validate) > 0 {
		d.shiftValidation(validate)
		d.shiftCEL(jsonvalue.Objects(rule, "celPreconditions"), "expression")
	}
	return rule
}

func setDefault(object engine.Object, field string, value any) {
	if object[field] == nil {
		object[field] = value
	}
}

// replaceKinds turns the filters for Pods into filters for the controllers. In a match block it drops the alternatives
// for other kinds, whose objects have no Pod template.
func (s shift) replaceKinds(block engine.Object, isMatch bool) {
	if block == nil {
		return
	}
	replace := func(filter engine.Object) (forOtherKinds bool) {
		kinds, _ := jsonvalue.Object(filter, "resources")["kinds"].([]any)
		for _, text := range kinds {
			text, _ := text.(string)
			if kind, err := engine.ParseKind(text); err == nil && isPod(kind) {
				jsonvalue.Object(filter, "resources")["kinds"] = jsonList(s.kinds)
				return false
			}
		}
		return len(kinds) > 0
	}
	replace(block)
	for _, filter := range jsonvalue.Objects(block, "all") {
		replace(filter)
	}
	if filters := jsonvalue.Objects(block, "any"); len(filters) > 0 {
		block["any"] = jsonList(slices.DeleteFunc(filters, func(filter engine.Object) bool { return replace(filter) && isMatch }))
	}
	setDefault(block, "resources", engine.Object{})
}

// shiftVariables rewrites the references to a Pod's fields in every string of a tree. The result's objects are the
// caller's to change, but its lists are not: one of plain values, such as an allow-list, is shared with the tree.
func (s shift) shiftVariables(tree any) any {
	switch typed := tree.(type) {
	case string:
		return s.shiftText(typed)
	case []any:
		if !slices.ContainsFunc(typed, isContainer) && !jsonvalue.Mentions(tree, "request.") {
			return tree
		}
		list := make([]any, len(typed))
		for i, item := range typed {
			list[i] = s.shiftVariables(item)
		}
		return list
	case engine.Object:
		object := make(engine.Object, len(typed))
		for key, value := range typed {
			object[s.shiftText(key)] = s.shiftVariables(value)
		}
		return object
	}
	return tree
}

func isContainer(value any) bool {
	switch value.(type) {
	case []any, engine.Object:
		return true
	}
	return false
}

func (s shift) shiftText(text string) string {
	if !strings.Contains(text, "request.") {
		return text
	}
	return podFields.ReplaceAllStringFunc(text, func(reference string) string {
		parts := podFields.FindStringSubmatch(reference)
		if parts[2] == "metadata" && parts[3] != "" {
			return reference
		}
		return parts[1] + "." + strings.Join(s.path, ".") + "." + parts[2] + parts[3]
	})
}

// wrap moves a field's tree, if it has one, down to the template.
func (s shift) wrap(object engine.Object, field string) {
	if object[field] != nil {
		object[field] = s.wrapped(object[field])
	}
}

func (s shift) wrapped(tree any) any {
	for _, key := range slices.Backward(s.path) {
		tree = engine.Object{key: tree}
	}
	return tree
}

func (s shift) shiftPatch(mutate engine.Object) {
	s.wrap(mutate, "patchStrategicMerge")
	for _, entry := range jsonvalue.Objects(mutate, "foreach") {
		s.shiftPatch(entry)
	}
}

func (s shift) shiftValidation(validate engine.Object) {
	s.wrap(validate, "pattern")
	if patterns, ok := validate["anyPattern"].([]any); ok {
		wrapped := make([]any, len(patterns))
		for i, tree := range patterns {
			wrapped[i] = s.wrapped(tree)
		}
		validate["anyPattern"] = wrapped
	}
	s.wrap(jsonvalue.Object(validate, "assert"), "object")
	s.wrap(jsonvalue.Object(validate, "assert"), "oldObject")
	cel := jsonvalue.Object(validate, "cel")
	s.shiftCEL(jsonvalue.Objects(cel, "expressions"), "expression", "messageExpression")
	s.shiftCEL(jsonvalue.Objects(cel, "variables"), "expression")
	s.shiftCEL(jsonvalue.Objects(cel, "auditAnnotations"), "valueExpression")
}

func (s shift) shiftCEL(entries []engine.Object, fields ...string) {
	for _, entry := range entries {
		for _, field := range fields {
			if expression, ok := entry[field].(string); ok {
				entry[field] = celenv.ShiftToTemplate(expression, strings.Join(s.path, "."))
			}
		}
	}
}
