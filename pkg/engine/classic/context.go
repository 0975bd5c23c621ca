package classic

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"pawl/internal/jsonsize"
	"pawl/internal/reads"
	"pawl/internal/safeerr"
	"pawl/internal/trace"
	"pawl/pkg/engine"
	"pawl/pkg/engine/internal/taint"
	"pawl/pkg/engine/jmespath"
	"pawl/pkg/engine/variables"
)

var (
	errNull        = safeerr.New("it evaluated to nil and has no default")
	errContextSize = safeerr.New("context size limit exceeded")
	configMaps     = engine.APIResource{Version: "v1", Kind: "ConfigMap", Resource: "configmaps", Namespaced: true}
	reservedNames  = []string{"request", "images", "serviceAccountName", "serviceAccountNamespace", "element", "elementIndex"}
)

// entry is a compiled context entry.
type entry struct {
	name     string
	external bool // read from the cluster or a service
	load     loader
	trace    tracer
}

// loader produces an entry's value from the scope that stood before it.
type loader func(e *evaluation, scope *variables.Scope) (any, error)

// tracer tells where an entry's value comes from.
type tracer func(scope *variables.Scope) taint.Set

// lookedUp is the tracer of data that anyone may have stored. Its wildcards count, but its variables do not.
func lookedUp(*variables.Scope) taint.Set { return taint.Foreign }

// byAuthor is the tracer of data that is as good as part of the policy.
func byAuthor(*variables.Scope) taint.Set { return 0 }

// bind adds the entry to the scope. It is loaded if and when an expression uses it.
func (n *entry) bind(e *evaluation, scope *variables.Scope) *variables.Scope {
	if n.external && e.isGiven(n.name) {
		return scope
	}
	load := func() (any, error) {
		value, err := n.load(e, scope)
		if err == nil {
			err = e.account(n, value)
		}
		if steps := e.env.Settings.Trace; steps != nil {
			steps.Add(trace.Step{Text: "context entry " + n.name, Value: trace.Value(value, err)})
		}
		if err != nil {
			return nil, safeerr.Errorf("failed to load context entry %s: %w", safeerr.Public(n.name), err)
		}
		return value, nil
	}
	source := func() taint.Set { return n.trace(scope) }
	if !n.external || e.env.Given == nil {
		return scope.WithLazyPath(n.name, load).From(source)
	}
	// Offline, an entry that nothing supplies is left undefined. Tests written for Kyverno count on reaching defaults.
	value, err := load()
	var lookup *engine.LookupError
	if errors.As(err, &lookup) || apierrors.IsNotFound(err) {
		e.unsupplied = cmp.Or(e.unsupplied, err)
		return scope
	}
	return scope.WithLazyPath(n.name, func() (any, error) { return value, err }).From(source)
}

// account counts a loaded value against maxContextSize. In a loop, an entry's value replaces its last one.
func (e *evaluation) account(n *entry, value any) error {
	limit := e.env.Settings.MaxContextSize
	if limit <= 0 {
		return nil
	}
	if e.sizes == nil {
		e.sizes = map[*entry]int64{}
	}
	e.sizes[n] = asText.Sum(value, limit)
	var total int64
	for _, size := range e.sizes {
		total += size
	}
	if total > limit {
		return safeerr.Errorf("%w: the rule's entries hold more than maxContextSize, %d bytes", errContextSize, int(limit))
	}
	return nil
}

// asText estimates the length of a value as JSON.
var asText = jsonsize.Weights{Value: 2, Scalar: 2, Item: 1, Field: 4}

// isFault tells an error that leaves a value unknown from one that shows it to be absent. No default may hide the former.
func isFault(err error) bool {
	var lookup *engine.LookupError
	return errors.As(err, &lookup) && !apierrors.IsNotFound(err) || isRefusal(err)
}

func isRefusal(err error) bool {
	return errors.Is(err, errContextSize) || errors.Is(err, jmespath.ErrLimit) || errors.Is(err, engine.ErrOutsideNamespace) ||
		errors.Is(err, reads.ErrUnhandled)
}

func (c *ruleCompiler) entry(field string, spec entrySpec) entry {
	root, _, _ := strings.Cut(spec.Name, ".")
	c.entries = append(c.entries, root)
	if spec.Name == "" {
		c.fail(field+".name", "required")
	} else if slices.Contains(reservedNames, root) {
		c.refuseOn(field+".name", fmt.Errorf("%q is the name of a built-in variable", root))
	}
	c.exactlyOne(field, map[string]bool{
		"variable": spec.Variable != nil, "configMap": spec.ConfigMap != nil,
		"apiCall": spec.APICall != nil, "globalReference": spec.GlobalReference != nil, "imageRegistry": spec.ImageRegistry != nil,
	})
	compiled := entry{name: spec.Name, external: spec.Variable == nil, trace: lookedUp}
	switch {
	case spec.Variable != nil:
		compiled.load, compiled.trace = c.variable(field+".variable", spec.Variable.Value, spec.Variable.JMESPath, spec.Variable.Default)
	case spec.ConfigMap != nil:
		compiled.load = c.configMap(field+".configMap", *spec.ConfigMap)
		if !hasVariable(spec.ConfigMap.Namespace, spec.ConfigMap.Name) {
			compiled.trace = byAuthor
		}
	case spec.APICall != nil:
		compiled.load, compiled.trace = c.apiCall(field+".apiCall", spec.APICall)
	case spec.ImageRegistry != nil:
		compiled.load = c.imageRegistry(field+".imageRegistry", spec.ImageRegistry)
	case spec.GlobalReference != nil:
		compiled.load = c.globalReference(field+".globalReference", spec.GlobalReference.Name, spec.GlobalReference.JMESPath)
	}
	return compiled
}

func (c *ruleCompiler) variable(field string, value any, path string, defaultValue any) (loader, tracer) {
	var trace tracer
	var read func(*variables.Scope) (any, error)
	switch {
	case value != nil:
		template, projection := c.template(field+".value", value), c.projection(field+".jmesPath", path)
		read = func(scope *variables.Scope) (any, error) {
			data, err := template.Render(scope)
			if err != nil {
				return nil, err
			}
			return project(projection, scope, data)
		}
		trace = func(scope *variables.Scope) taint.Set {
			set := template.Taint(scope)
			if projection == nil {
				return set
			}
			return projection.Taint(scope, &set)
		}
	case path != "":
		query := c.query(field+".jmesPath", path)
		read, trace = query.Eval, func(scope *variables.Scope) taint.Set { return query.Taint(scope, nil) }
	default:
		c.fail(field, "value or jmesPath is required")
	}
	fallback := c.optionalTemplate(field+".default", defaultValue)
	load := func(_ *evaluation, scope *variables.Scope) (any, error) {
		result, err := read(scope)
		if result == nil && err == nil {
			err = errNull
		}
		if fallback != nil && err != nil && !isFault(err) {
			return fallback.Render(scope)
		}
		return result, err
	}
	return load, func(scope *variables.Scope) taint.Set { return trace(scope) | fallback.Taint(scope) }
}

func project(projection *variables.Query, scope *variables.Scope, data any) (any, error) {
	if projection == nil {
		return data, nil
	}
	return projection.Search(scope, data)
}

func (c *ruleCompiler) configMap(field string, spec nameSpec) loader {
	if spec.Name == "" {
		c.fail(field+".name", "required")
	}
	name := c.template(field+".name", spec.Name)
	namespace := c.template(field+".namespace", cmp.Or(spec.Namespace, c.policy.Namespace, "default"))
	return func(e *evaluation, scope *variables.Scope) (any, error) {
		r := renderer{scope: scope}
		namespace, name := r.text(namespace), r.text(name)
		if r.err != nil {
			return nil, r.err
		}
		object, err := e.env.Cluster.Get(e.ctx, configMaps, cmp.Or(namespace, "default"), name)
		if err != nil {
			return nil, safeerr.Errorf("failed to get configmap %s/%s: %w", namespace, name, err)
		}
		return engine.Object{"data": object["data"], "metadata": object["metadata"]}, nil
	}
}

func (c *ruleCompiler) globalReference(field, reference, path string) loader {
	if reference == "" {
		c.fail(field+".name", "required")
	}
	template, projection := c.template(field+".name", reference), c.projection(field+".jmesPath", path)
	return func(e *evaluation, scope *variables.Scope) (any, error) {
		reference, err := template.RenderString(scope)
		if err != nil {
			return nil, err
		}
		name, part, dotted := strings.Cut(reference, ".")
		data, err := e.env.Cluster.Global(e.ctx, name, part)
		if dotted && err != nil {
			// The dot may belong to the entry's own name.
			if whole, wholeErr := e.env.Cluster.Global(e.ctx, reference, ""); wholeErr == nil {
				data, err = whole, nil
			}
		}
		if err != nil {
			return nil, err
		}
		return project(projection, scope, data)
	}
}

// renderer renders several templates and keeps the first error.
type renderer struct {
	scope *variables.Scope
	err   error
}

func (r *renderer) text(template *variables.Template) (text string) {
	if r.err == nil {
		text, r.err = template.RenderString(r.scope)
	}
	return text
}

// value is nil for a nil template.
func (r *renderer) value(template *variables.Template) (value any) {
	if r.err == nil && template != nil {
		value, r.err = template.Render(r.scope)
	}
	return value
}
