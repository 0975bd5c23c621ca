package variables

import (
	"strings"

	"pawl/internal/jsonvalue"
	"pawl/internal/safeerr"
	"pawl/pkg/engine/internal/taint"
	"pawl/pkg/engine/jmespath"
)

// rendering is the state of one call of Render.
type rendering struct {
	scope         *Scope
	substitutions int
	size          int
	quote         taint.Quoter // nil for none
	// While tracing, traced collects the taint of all that is substituted.
	tracing bool
	traced  taint.Set
}

// result is the value of a variable, with what it takes to work out its taint.
type result struct {
	value  any
	query  *query
	nested taint.Set // of the values that nested variables put into the query
}

// grow accounts for bytes of output.
func (r *rendering) grow(bytes int) error {
	if r.size += bytes; r.size > jmespath.MaxText {
		return errSize
	}
	return nil
}

func (r *rendering) resolve(at location, s *slot, depth int) (found result, err error) {
	if r.substitutions++; r.substitutions > MaxSubstitutions {
		return found, errSubstitutions
	}
	name := s.source
	if s.nested == nil {
		found.query = s.choose(r.scope)
		name = found.query.source
	} else {
		built := expression{deleting: r.scope.deleting()}
		if err := r.assemble(&built, at, s.nested, depth); err != nil {
			return found, err
		}
		found.query, found.nested = new(built.compile(s.source)), built.taint
	}
	if found.value, err = found.query.eval(r.scope); err != nil {
		return found, unresolved(name, at, depth, err)
	}
	if r.tracing {
		r.traced |= r.scope.taintOf(found)
	}
	return found, nil
}

// unresolved is the error of a variable. At a depth above 0, the variable and its path were found in another's value, which
// may be a Secret's.
func unresolved(source string, at location, depth int, err error) error {
	const format = "failed to resolve %s at path %s: %w"
	if depth > 0 {
		return safeerr.Errorf(format, source, at, err)
	}
	return safeerr.Errorf(format, safeerr.Public(source), safeerr.Public(at.String()), err)
}

// assemble substitutes the variables within an expression.
func (r *rendering) assemble(built *expression, at location, p *parts, depth int) error {
	quote, tracing, traced := r.quote, r.tracing, r.traced
	defer func() { r.quote, r.tracing, r.traced = quote, tracing, traced }()
	r.quote, r.tracing = nil, true
	for i, s := range p.slots {
		built.writeSource(p.literals[i])
		r.traced = 0
		piece, isString, err := r.piece(at, s, depth)
		if err != nil {
			return err
		}
		if err := built.writeValue(piece, isString, r.traced); err != nil {
			return unresolved(s.source, at, depth, err)
		}
	}
	built.writeSource(p.literals[len(p.slots)])
	return nil
}

// expands reports whether variables in a value are substituted in turn. Only the policy's author may write such.
func (r *rendering) expands(s *slot, found result) bool {
	return !s.shallow && r.scope.taintOf(found) == 0
}

// text substitutes the variables. A text that is one variable takes that variable's type.
func (r *rendering) text(t *text, depth int) (any, error) {
	if t.isWhole() && depth < MaxNesting {
		return r.whole(t, depth)
	}
	return r.splice(t, depth)
}

// whole leaves a string result as it is, but searches a list or an object for more variables, as Kyverno does.
func (r *rendering) whole(t *text, depth int) (any, error) {
	found, err := r.resolve(t.at, t.slots[0], depth)
	if err != nil {
		return nil, err
	}
	more, err := r.survey(found.value)
	if err != nil {
		return nil, err
	}
	if _, isString := found.value.(string); more && !isString && r.expands(t.slots[0], found) {
		return r.render(compileNode(found.value, t.at, nil), depth+1)
	}
	if r.quote == nil {
		return found.value, nil
	}
	from := r.scope.lazyTaintOf(found)
	quote := func(text string) string { return r.quote(text, from) }
	return jsonvalue.Map(found.value, func(text string) any { return quote(text) }, quote), nil
}

// survey accounts for the size of a value and reports whether it has "{{" anywhere.
func (r *rendering) survey(value any) (braces bool, err error) {
	switch typed := value.(type) {
	case string:
		return strings.Contains(typed, "{{"), r.grow(len(typed) + 2)
	case []any:
		for _, item := range typed {
			found, err := r.survey(item)
			if err != nil {
				return false, err
			}
			braces = braces || found
		}
	case map[string]any:
		for key, member := range typed {
			r.size += len(key)
			found, err := r.survey(member)
			if err != nil {
				return false, err
			}
			braces = braces || found || strings.Contains(key, "{{")
		}
	}
	return braces, r.grow(2)
}

// splice replaces each variable with its value as text.
func (r *rendering) splice(t *text, depth int) (string, error) {
	switch {
	case t.err != nil:
		return "", t.err
	case depth >= MaxNesting:
		return "", errNesting
	}
	var out strings.Builder
	out.Grow(len(t.source))
	for i, s := range t.slots {
		piece, _, err := r.piece(t.at, s, depth)
		if err != nil {
			return "", err
		}
		if err := r.grow(len(t.literals[i])); err != nil {
			return "", err
		}
		out.WriteString(t.literals[i])
		out.WriteString(piece)
	}
	out.WriteString(t.literals[len(t.slots)])
	return out.String(), r.grow(len(t.literals[len(t.slots)]))
}

// piece is the value of one variable as text.
func (r *rendering) piece(at location, s *slot, depth int) (piece string, isString bool, err error) {
	found, err := r.resolve(at, s, depth)
	if err != nil {
		return "", false, err
	}
	if piece, err = jmespath.Text(found.value); err != nil {
		return "", false, unresolved(s.source, at, depth, err)
	}
	_, isString = found.value.(string)
	if strings.Contains(piece, "{{") && r.expands(s, found) {
		piece, err = r.splice(newText(piece, at), depth+1)
		return piece, isString, err
	}
	if r.quote != nil {
		piece = r.quote(piece, r.scope.lazyTaintOf(found))
	}
	return piece, isString, r.grow(len(piece))
}
