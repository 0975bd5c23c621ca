// Package variables substitutes {{ }} variables and $() references in the JSON trees of a policy.
//
// A [Template] is compiled once and rendered against a [Scope]. Parts without variables are shared between the template
// and all its renderings, and values are shared with the scope, so treat every result as read-only.
//
// Only text that the policy's author wrote is searched for variables. See [Scope.From].
package variables

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"pawl/internal/jsonvalue"
	"pawl/internal/safeerr"
	"pawl/pkg/engine/internal/taint"
	"pawl/pkg/engine/jmespath"
)

// Limits on one rendering. Its output is also bounded by jmespath.MaxText.
const (
	// MaxNesting bounds how often the result of a substitution is searched for further variables.
	MaxNesting = 32
	// MaxSubstitutions bounds the variables that are evaluated.
	MaxSubstitutions = 10_000
)

var (
	errNesting       = safeerr.Errorf("%w: variables may be nested %d deep", jmespath.ErrLimit, MaxNesting)
	errSubstitutions = safeerr.Errorf("%w: one value may take %d substitutions", jmespath.ErrLimit, MaxSubstitutions)
	errSize          = safeerr.Errorf("%w: variables may expand to %d bytes", jmespath.ErrLimit, jmespath.MaxText)
)

// Template is a JSON value whose strings and keys may hold variables. It is safe for concurrent use.
type Template struct{ root node }

// node is a constant unless one of text, items and members is set.
type node struct {
	constant any
	text     *text
	items    []node
	members  []pair
}

type pair struct{ key, value node }

func (n *node) static() bool { return n.text == nil && n.items == nil && n.members == nil }

// Compile prepares a tree. Faults in it show in Render and in Variables. The template keeps the tree's constant parts.
func Compile(tree any) *Template {
	tree = jmespath.Normalize(tree)
	return &Template{compileNode(tree, nil, tree)}
}

// compileNode resolves references within document, unless that is nil.
func compileNode(value any, at location, document any) node {
	if !jsonvalue.Mentions(value, "{{") && !jsonvalue.Mentions(value, "$(") {
		return node{constant: value}
	}
	switch typed := value.(type) {
	case string:
		return compileString(typed, at, document)
	case []any:
		items, constants := make([]node, len(typed)), make([]any, 0, len(typed))
		for i, item := range typed {
			if items[i] = compileNode(item, at.child(strconv.Itoa(i)), document); items[i].static() {
				constants = append(constants, items[i].constant)
			}
		}
		if len(constants) < len(items) {
			return node{items: items}
		}
		return node{constant: constants}
	case map[string]any:
		return compileObject(typed, at, document)
	}
	return node{constant: value}
}

func compileObject(object map[string]any, at location, document any) node {
	members, constants, static := make([]pair, 0, len(object)), make(map[string]any, len(object)), true
	for _, key := range slices.Sorted(maps.Keys(object)) {
		member := pair{compileString(key, at, document), compileNode(object[key], at.child(key), document)}
		members = append(members, member)
		if name, ok := member.key.constant.(string); ok && member.value.static() {
			constants[name] = member.value.constant
		} else {
			static = false
		}
	}
	if static {
		return node{constant: constants}
	}
	return node{members: members}
}

func compileString(source string, at location, document any) node {
	if document != nil {
		var err error
		if source, err = resolveReferences(document, source, at, true); err != nil {
			return node{text: &text{source: source, at: at, err: err}}
		}
	}
	if !strings.Contains(source, "{{") {
		return node{constant: source}
	}
	t := newText(source, at)
	if len(t.slots) == 0 && t.err == nil {
		return node{constant: t.literals[0]}
	}
	return node{text: t}
}

// Static reports whether the template renders the same in every scope, a nil one included.
func (t *Template) Static() bool { return t.root.static() }

// Render substitutes all variables. While request.operation is DELETE, request.object stands for request.oldObject.
func (t *Template) Render(scope *Scope) (any, error) { return t.RenderQuoted(scope, nil) }

// RenderQuoted is Render for a result that has a syntax of its own. All text that variables bring in passes quote.
func (t *Template) RenderQuoted(scope *Scope, quote taint.Quoter) (any, error) {
	if t.root.static() {
		return t.root.constant, nil
	}
	r := rendering{scope: scope, quote: quote}
	return r.render(t.root, 0)
}

// RenderString is Render with any result but a string written as JSON.
func (t *Template) RenderString(scope *Scope) (string, error) {
	value, err := t.Render(scope)
	if err != nil {
		return "", err
	}
	return jmespath.Text(value)
}

func (r *rendering) render(n node, depth int) (any, error) {
	switch {
	case n.text != nil:
		return r.text(n.text, depth)
	case n.members != nil:
		return r.object(n.members, depth)
	case n.items == nil:
		return n.constant, nil
	}
	list := make([]any, len(n.items))
	for i, item := range n.items {
		var err error
		if list[i], err = r.render(item, depth); err != nil {
			return nil, err
		}
	}
	return list, nil
}

func (r *rendering) object(members []pair, depth int) (any, error) {
	object := make(map[string]any, len(members))
	for _, member := range members {
		key, err := r.render(member.key, depth)
		if err != nil {
			return nil, err
		}
		name, ok := key.(string)
		if !ok {
			return nil, safeerr.Errorf("expected string after substituting variables in key %q", member.key.text.source)
		}
		if object[name], err = r.render(member.value, depth); err != nil {
			return nil, err
		}
	}
	return object, nil
}
