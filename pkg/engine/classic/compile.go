package classic

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"pawl/pkg/engine"
	"pawl/pkg/engine/condition"
	"pawl/pkg/engine/image"
	"pawl/pkg/engine/variables"
)

// ruleCompiler compiles one rule. It carries on after a fault, so that the rule keeps its type and selectors.
// The fields that its methods take are paths within the rule.
type ruleCompiler struct {
	policy  *compilation
	path    string
	raw     engine.Object // with its $() references resolved
	spec    ruleSpec
	rule    *engine.Rule
	program *program

	faults   []error
	refusals []error // do not hinder evaluation, but are not accepted in a new policy
	warnings []string
	uses     []use
	entries  []string // the names of all context entries
	place    place
}

// place is where in a rule an expression stands, which decides the variables that it may use.
type place struct {
	inLoop, onTarget bool
	onPredicate      bool // sees an attestation, whose fields may have any name
}

// use is one expression of a rule.
type use struct {
	variables.Variable
	field string
	bare  bool // a whole field, written without braces
	place
}

func (c *ruleCompiler) fault(field, format string, args ...any) error {
	return fmt.Errorf("%s: %w", strings.TrimSuffix(c.path+"."+field, "."), fmt.Errorf(format, args...))
}

func (c *ruleCompiler) fail(field, format string, args ...any) {
	c.faults = append(c.faults, c.fault(field, format, args...))
}

func (c *ruleCompiler) failOn(field string, err error) {
	if err != nil {
		c.fail(field, "%w", err)
	}
}

func (c *ruleCompiler) refuseOn(field string, err error) {
	if err != nil {
		c.refusals = append(c.refusals, c.fault(field, "%w", err))
	}
}

func (c *ruleCompiler) warn(field, format string, args ...any) {
	c.warnings = append(c.warnings, c.fault(field, format, args...).Error())
}

// keep records an error that already names its field.
func (c *ruleCompiler) keep(err error) {
	if err != nil {
		c.faults = append(c.faults, err)
	}
}

func (c *ruleCompiler) unsupported(field string) {
	c.fail(field, "not supported by Pawl")
}

// exactlyOne fails unless one of the fields is set. It takes their names and whether each is.
func (c *ruleCompiler) exactlyOne(field string, set map[string]bool) {
	names := slices.Sorted(maps.Keys(set))
	found := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !set[name] })
	switch {
	case len(found) == 0:
		c.fail(field, "one of %v is required", names)
	case len(found) > 1:
		c.fail(field, "only one of %v is allowed", found)
	}
}

func (c *ruleCompiler) compile(raw engine.Object, exceptions []*exception) *engine.Rule {
	c.raw, _ = variables.ResolveReferences(raw).(engine.Object)
	c.keep(decodeShared(c.path, c.raw, &c.spec))
	spec := &c.spec
	c.program = &program{policy: c.policy.Ref, rule: spec.Name, podSecurity: spec.Validate.PodSecurity != nil}
	c.rule = &engine.Rule{Name: spec.Name, Program: c.program}
	if spec.Name == "" {
		c.fail("name", "required")
	}
	c.compileMatch()
	c.program.guard = c.guard("", spec.Context, spec.Preconditions)
	c.rule.Selectors = c.program.match.selectors(c.compileBody())
	c.program.validates = c.rule.Type == engine.Validate
	if c.rule.Type == engine.Validate || c.rule.Type == engine.Mutate {
		c.program.objectConditions = c.policy.objectConditions
	} else {
		c.rule.SkipBackgroundRequests = valueOr(spec.SkipBackgroundRequests, true)
	}
	c.compileExtras()
	c.attach(exceptions)
	c.addReads()
	return c.rule
}

func (c *ruleCompiler) compileMatch() {
	var err error
	c.program.match, err = compileMatcher(c.path+".match", c.spec.Match)
	c.keep(err)
	c.program.exclude, err = compileMatcher(c.path+".exclude", c.spec.Exclude)
	c.keep(err)

	match := c.program.match
	hasKinds := func(f *filter) bool { return len(f.spec.Resources.Kinds) > 0 }
	if !slices.ContainsFunc(match.filters, hasKinds) {
		c.fail("match", "at least one kind must be specified in resources.kinds")
		return
	}
	for _, f := range match.filters {
		if !match.all && !hasKinds(f) {
			// No webhook is registered for such an entry; it sees the kinds that the others name.
			c.warnings = append(c.warnings, f.path+": names no kinds, so it applies only to those of the other entries")
		}
	}
}

func (c *ruleCompiler) compileBody() coverage {
	spec := &c.spec
	hasValidate, hasMutate, hasGenerate := spec.Validate.isSet(), !isZero(spec.Mutate), !isZero(spec.Generate)
	if len(spec.CELPreconditions) > 0 && spec.Validate.CEL == nil {
		c.fail("celPreconditions", "celPrecondition can only be used with validate.cel")
	}
	if len(spec.VerifyImages) > 0 {
		c.exactlyOne("", map[string]bool{"validate": hasValidate, "mutate": hasMutate, "generate": hasGenerate, "verifyImages": true})
		c.rule.Type, c.program.body = engine.Validate, c.verifyImages()
		return storedObjects
	}
	c.exactlyOne("", map[string]bool{"validate": hasValidate, "mutate": hasMutate, "generate": hasGenerate})
	switch {
	case hasGenerate:
		c.rule.Type, c.program.body = engine.Generate, c.generate()
		return generations
	case len(spec.Mutate.Targets) > 0:
		c.rule.Type, c.program.body = engine.MutateExisting, c.mutateExisting()
		return triggers
	case hasMutate:
		c.rule.Type, c.program.body = engine.Mutate, c.mutate()
		return mutations
	case !hasValidate:
		c.rule.Type = engine.Validate
		return newObjects
	}
	c.rule.Type, c.program.body = engine.Validate, c.validate()
	if spec.Validate.Manifests != nil {
		return storedObjects
	}
	if spec.Validate.Pattern != nil || spec.Validate.AnyPattern != nil || spec.Validate.PodSecurity != nil {
		return newObjects
	}
	return anyRequest
}

func (c *ruleCompiler) compileExtras() {
	if c.spec.ImageExtractors != nil {
		var err error
		c.program.extractors, err = image.CompileExtractors(c.spec.ImageExtractors)
		c.failOn("imageExtractors", err)
	}
	for _, key := range slices.Sorted(maps.Keys(c.spec.ReportProperties)) {
		text := c.spec.ReportProperties[key]
		c.program.properties = append(c.program.properties, property{key, c.message("reportProperties."+key, text)})
	}
}

func (c *ruleCompiler) note(field string, found ...variables.Variable) {
	for _, variable := range found {
		c.uses = append(c.uses, use{Variable: variable, field: field, place: c.place})
	}
}

func (c *ruleCompiler) template(field string, tree any) *variables.Template {
	template := variables.Compile(tree)
	c.note(field, template.Variables()...)
	return template
}

// optionalTemplate is nil for a field that is not set.
func (c *ruleCompiler) optionalTemplate(field string, tree any) *variables.Template {
	if tree == nil {
		return nil
	}
	return c.template(field, tree)
}

// query compiles an expression over the rule's variables.
func (c *ruleCompiler) query(field, text string) *variables.Query {
	query := variables.CompileQuery(text)
	c.note(field, query.Variables()...)
	c.uses = append(c.uses, use{Variable: query.Own(), field: field, bare: true, place: c.place})
	return query
}

// projection compiles an expression over loaded data. It is nil for an empty one.
func (c *ruleCompiler) projection(field, text string) *variables.Query {
	if text == "" {
		return nil
	}
	query := variables.CompileQuery(text)
	c.note(field, query.Variables()...)
	if len(query.Variables()) == 0 {
		c.refuseOn(field, query.Own().Err)
	}
	return query
}

func (c *ruleCompiler) conditions(field string, raw any) *condition.Conditions {
	conditions, err := condition.Compile(raw)
	if err != nil {
		c.failOn(field, err)
		return nil
	}
	c.note(field, conditions.Variables()...)
	for _, warning := range conditions.Warnings() {
		c.warn(field, "%s", warning)
	}
	for _, operator := range conditions.Deprecated() {
		c.warnings = append(c.warnings, deprecatedOperator(operator))
	}
	return conditions
}

// guard compiles the context and preconditions under prefix, which is empty or ends in a dot.
func (c *ruleCompiler) guard(prefix string, entries []entrySpec, preconditions any) (g guard) {
	for i, spec := range entries {
		before := len(c.faults)
		compiled := c.entry(fmt.Sprintf("%scontext[%d]", prefix, i), spec)
		if fault := joinFaults(c.faults[before:]); fault != nil {
			// The preconditions and exceptions of a broken rule are still evaluated, and may read this entry.
			compiled = entry{name: spec.Name, load: func(*evaluation, *variables.Scope) (any, error) { return nil, fault }}
		}
		g.entries = append(g.entries, compiled)
	}
	if preconditions != nil {
		g.preconditions = c.conditions(prefix+"preconditions", preconditions)
	}
	return g
}
