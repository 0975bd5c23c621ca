// Package pattern matches JSON values against the overlay patterns of validate rules.
//
// A pattern is a tree of the value's shape. Its leaves are constants or tests such as ">=2 & <10 | none", and its keys may
// carry anchors: (if), <(global if), =(if present), ^(at least one) and X(must be absent).
package pattern

import (
	"maps"
	"slices"

	"pawl/pkg/engine"
	"pawl/pkg/engine/internal/anchor"
	"pawl/pkg/engine/internal/taint"
	"pawl/pkg/engine/variables"
	"pawl/pkg/wildcard"
)

// Result is the outcome of a match.
type Result struct {
	// Status is Skip if a condition was not met. It is Error for a failure that Kyverno cannot place: one in a value
	// that has nowhere the key of some condition or existence anchor.
	Status engine.Status
	// Path is where a Fail arose, such as /spec/containers/0/image/.
	Path string
	// Err describes any outcome but Pass.
	Err error
}

// Pattern is a compiled pattern. It is safe for concurrent use.
type Pattern struct {
	template *variables.Template
	root     *node // nil if the pattern has variables
}

// Compile prepares a pattern that may hold variables.
func Compile(tree any) *Pattern {
	template := variables.Compile(tree)
	if !template.Static() {
		return &Pattern{template: template}
	}
	constant, _ := template.Render(nil) // a static template cannot fail
	return Literal(constant)
}

// Literal prepares a pattern whose variables have been substituted already. It matches without a scope.
func Literal(tree any) *Pattern { return &Pattern{root: newNode(tree, anywhere)} }

// Variables lists the pattern's variables.
func (p *Pattern) Variables() []variables.Variable {
	if p.template == nil {
		return nil
	}
	return p.template.Variables()
}

// Match tests a value. It returns an error only if the pattern's variables cannot be substituted.
// Wildcards, operators and anchors in what they take from the request are plain text.
func (p *Pattern) Match(scope *variables.Scope, value any) (Result, error) {
	root := p.root
	if root == nil {
		tree, err := p.template.RenderQuoted(scope, taint.QuotePattern)
		if err != nil {
			return Result{}, err
		}
		root = newNode(tree, anywhere)
	}
	var m matcher
	switch miss := m.match(root, value); {
	case miss == nil:
		return Result{Status: engine.Pass}, nil
	case miss.skips():
		return Result{Status: engine.Skip, Err: miss}, nil
	case miss.reason == tooShort || miss.reason != forbidden && m.anchorNeverSeen():
		return Result{Status: engine.Error, Err: miss}, nil
	default:
		return Result{Status: engine.Fail, Path: miss.path(), Err: miss}, nil
	}
}

type shape int

const (
	leafShape shape = iota
	objectShape
	listShape
)

type node struct {
	shape shape
	leaf  Leaf
	items []*node
	// fields are in the order of evaluation, which decides the reported path. The first leading ones have anchors.
	fields   []field
	leading  int
	anchored bool // there is an anchor in this node or below
}

type field struct {
	anchor anchor.Kind
	name   string
	glob   bool // the name is a wildcard for keys
	value  *node
}

// place tells where wildcards in keys are honoured: in the labels and annotations of any metadata.
type place int

const (
	anywhere place = iota
	inMetadata
	inLabels
)

func (p place) enter(name string) place {
	switch {
	case name == "metadata":
		return inMetadata
	case p == inMetadata && (name == "labels" || name == "annotations"):
		return inLabels
	}
	return anywhere
}

func newNode(tree any, at place) *node {
	switch typed := tree.(type) {
	case map[string]any:
		return newObject(typed, at)
	case []any:
		n := &node{shape: listShape, items: make([]*node, len(typed))}
		for i, item := range typed {
			n.items[i] = newNode(item, anywhere)
			n.anchored = n.anchored || n.items[i].anchored
		}
		return n
	}
	return &node{leaf: NewLeaf(tree)}
}

// newObject orders the fields as Kyverno does: those with anchors by key, then those that hold a global or a nested
// anchor by key in reverse, then the rest by key.
func newObject(object map[string]any, at place) *node {
	var leading, nested, plain []field
	for _, key := range slices.Sorted(maps.Keys(object)) {
		kind, name := anchor.Parse(key)
		if kind == anchor.AddIfAbsent {
			kind, name = anchor.None, key
		}
		glob := at == inLabels && wildcard.Contains(name)
		if !glob {
			name = taint.Unquote(name)
		}
		f := field{kind, name, glob, newNode(object[key], at.enter(name))}
		switch {
		case kind != anchor.None && kind != anchor.Global:
			leading = append(leading, f)
		case kind == anchor.Global || f.value.anchored:
			nested = append(nested, f)
		default:
			plain = append(plain, f)
		}
	}
	slices.Reverse(nested)
	return &node{
		shape: objectShape, fields: slices.Concat(leading, nested, plain),
		leading: len(leading), anchored: len(plain) < len(object),
	}
}
