package celenv

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"

	"pawl/internal/safeerr"
	"pawl/internal/trace"
)

// interruptEvery is how many turns of a loop pass between looks at the clock.
const interruptEvery = 100

var (
	errTimeLimit = safeerr.Errorf("the CEL time limit of %s for one expression was exceeded", safeerr.Public(TimeLimit.String()))
	errCostLimit = safeerr.Errorf("the CEL cost limit of %d for one expression was exceeded", CostLimit)
)

// Program is a checked expression. It is safe for concurrent use.
type Program struct {
	text    string
	checked *ast.AST
	uses    []string
	loops   bool
	// plan runs on first evaluation: a plan is many times the size of its expression, and most services never need it.
	plan func() (cel.Program, error)
	env  *cel.Env
}

func newProgram(env *cel.Env, text string, checked *ast.AST, variables Variables) *Program {
	p := &Program{text: text, checked: checked, env: env}
	p.survey(ast.NavigateAST(checked), variables)
	slices.Sort(p.uses)
	p.uses = slices.Clone(slices.Compact(p.uses))
	p.plan = sync.OnceValues(func() (cel.Program, error) {
		plan, err := p.planWith()
		if err == nil {
			dropPlanner(plan)
		}
		return plan, err
	})
	return p
}

func (p *Program) planWith(options ...cel.ProgramOption) (cel.Program, error) {
	return p.env.PlanProgram(p.checked, append(options, cel.CostTracking(&costs{}), cel.CostLimit(CostLimit), cel.InterruptCheckFrequency(interruptEvery),
		cel.CustomDecoratorV2(interceptClock))...)
}

// survey notes what the expression refers to. A field of the request is noted as "request.field", and any other use
// of the request as "request.*".
func (p *Program) survey(expr ast.NavigableExpr, variables Variables) {
	switch expr.Kind() {
	case ast.ComprehensionKind:
		p.loops = true
	case ast.CallKind:
		p.uses = append(p.uses, expr.AsCall().FunctionName())
	case ast.IdentKind:
		p.uses = append(p.uses, expr.AsIdent())
		switch field := selectedField(expr); expr.AsIdent() {
		case "request":
			p.uses = append(p.uses, "request."+field)
		case "variables":
			for _, variable := range variables {
				if field == "*" || field == variable.Name {
					p.uses = append(p.uses, variable.Program.uses...)
				}
			}
		}
	}
	for _, child := range expr.Children() {
		p.survey(child, variables)
	}
}

// selectedField returns the field that is selected from expr, or "*" if expr is used whole.
func selectedField(expr ast.NavigableExpr) string {
	parent, ok := expr.Parent()
	switch {
	case ok && parent.Kind() == ast.SelectKind:
		return parent.AsSelect().FieldName()
	case ok && parent.Kind() == ast.CallKind && parent.AsCall().FunctionName() == operators.OptSelect:
		if field, ok := parent.AsCall().Args()[1].AsLiteral().(types.String); ok {
			return string(field)
		}
	}
	return "*"
}

// Uses reports whether the expression, or a variable that it reads, has an identifier or function of that name.
func (p *Program) Uses(name string) bool {
	_, found := slices.BinarySearch(p.uses, name)
	return found
}

// Expr returns the syntax tree, which must not be modified.
func (p *Program) Expr() ast.Expr { return p.checked.Expr() }

func (p *Program) resultType() *cel.Type { return p.checked.GetType(p.Expr().ID()) }

// Eval evaluates the expression. The error wraps that of any lookup that was to blame.
func (p *Program) Eval(scope *Scope) (ref.Val, error) {
	value, err := p.eval(scope)
	if err != nil {
		return nil, p.failed(err)
	}
	return value, nil
}

// Holds evaluates an expression that must be true or false.
func (p *Program) Holds(scope *Scope) (bool, error) {
	value, err := p.Eval(scope)
	if err != nil {
		return false, err
	}
	holds, ok := value.(types.Bool)
	if !ok {
		return false, p.failed(safeerr.Errorf("must evaluate to bool but got %s", safeerr.Public(value.Type().TypeName())))
	}
	return bool(holds), nil
}

// JSON evaluates the expression to a value as [ToJSON] gives it.
func (p *Program) JSON(scope *Scope) (any, error) {
	value, err := p.Eval(scope)
	if err != nil {
		return nil, err
	}
	converted, err := ToJSON(value)
	if err != nil {
		return nil, p.failed(err)
	}
	return converted, nil
}

func (p *Program) failed(err error) error {
	return safeerr.Errorf("expression '%s' resulted in error: %w", safeerr.Public(p.text), err)
}

func (p *Program) eval(scope *Scope) (value ref.Val, err error) {
	planned, err := p.plan()
	steps := trace.Of(scope.cluster)
	if steps != nil {
		planned, err = p.planWith(cel.EvalOptions(cel.OptTrackState))
	}
	if err != nil {
		return nil, err
	}
	var details *cel.EvalDetails
	if p.loops {
		ctx, cancel := context.WithTimeoutCause(scope.ctx, TimeLimit, errTimeLimit)
		defer cancel()
		value, details, err = planned.ContextEval(ctx, activation{scope})
	} else {
		value, details, err = planned.Eval(activation{scope})
	}
	if steps != nil {
		p.note(steps, scope, value, err, details.State())
	}
	if cancelled, ok := errors.AsType[interpreter.EvalCancelledError](err); ok && cancelled.Cause == interpreter.CostLimitExceeded {
		return nil, errCostLimit
	}
	if err != nil && p.quotesOnlySource(err) {
		err = safeerr.WithText(err, safeerr.Public(err.Error()))
	}
	return value, err
}

// quotesOnlySource recognises CEL's two commonest errors, unless the missing key is one that the expression computed.
func (p *Program) quotesOnlySource(err error) bool {
	key, missing := strings.CutPrefix(err.Error(), "no such key: ")
	if !missing {
		return err.Error() == "no such overload"
	}
	selections := ast.MatchDescendants(ast.NavigateAST(p.checked), ast.KindMatcher(ast.SelectKind))
	return slices.ContainsFunc(selections, func(expr ast.NavigableExpr) bool { return expr.AsSelect().FieldName() == key })
}
