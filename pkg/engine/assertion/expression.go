package assertion

import (
	"errors"
	"fmt"
	"slices"

	"github.com/jmespath-community/go-jmespath/pkg/binding"
	"github.com/jmespath-community/go-jmespath/pkg/interpreter"
	"github.com/jmespath-community/go-jmespath/pkg/parsing"

	"pawl/internal/jsonvalue"
	"pawl/pkg/engine"
	"pawl/pkg/engine/jmespath"
)

// expression is in JMESPath's community edition, which has $bindings and arithmetic, and takes missing keys for null.
type expression struct{ ast parsing.ASTNode }

// maxBuilt bounds the bytes of all the values that the expressions of one assertion build.
const maxBuilt = 8 * jmespath.MaxText

var errBuilt = fmt.Errorf("%w: an assertion may build values of %d bytes, and %d in all", jmespath.ErrLimit, jmespath.MaxText, maxBuilt)

// meter is the name of a function that returns its argument. No expression can spell it.
const meter = ""

func compileExpression(text string) (compiled *expression, err error) {
	if err := jmespath.CheckLength(text); err != nil {
		return nil, err
	}
	defer recoverAs(&err)
	ast, err := parsing.NewParser().Parse(text)
	return &expression{metered(ast)}, err
}

// recoverAs turns a panic of the library into an error.
func recoverAs(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("invalid expression: %v", cause)
	}
}

// metered passes each multi-select through the caller, since those can double a value without calling any function.
func metered(ast parsing.ASTNode) parsing.ASTNode {
	for i, child := range ast.Children {
		ast.Children[i] = metered(child)
	}
	if ast.NodeType != parsing.ASTMultiSelectList && ast.NodeType != parsing.ASTMultiSelectHash {
		return ast
	}
	return parsing.ASTNode{NodeType: parsing.ASTFunctionExpression, Value: meter, Children: []parsing.ASTNode{ast}}
}

func (e *expression) evaluate(value any, bound binding.Bindings, c *caller) (result any, err error) {
	defer recoverAs(&err)
	result, err = interpreter.NewInterpreter(value, bound).Execute(e.ast, value, interpreter.WithFunctionCaller(c))
	if c.built > maxBuilt { // some operators forgive errors
		return nil, errBuilt
	}
	return result, err
}

// caller offers the community edition's functions and Kyverno's, within a budget.
type caller struct {
	settings engine.Settings
	built    int
}

// CallFunction implements interpreter.FunctionCaller.
func (c *caller) CallFunction(name string, args []any) (any, error) {
	if c.built > maxBuilt {
		return nil, errBuilt
	}
	result, err := c.dispatch(name, args)
	size := jmespath.Size(result)
	if c.built += size; size > jmespath.MaxText || errors.Is(err, jmespath.ErrLimit) {
		c.built = maxBuilt + 1
		return nil, errBuilt
	}
	return result, err
}

func (c *caller) dispatch(name string, args []any) (any, error) {
	switch {
	case name == meter:
		return args[0], nil
	case name == "wildcard":
		name = "pattern_match"
	case name == "at":
		name = "lookup"
	case name == "concat":
		name, args = "join", []any{"", args}
	case name == "replace" && len(args) == 3:
		name = "replace_all"
	case name == "sort_by" && len(args) > 0:
		if list, ok := args[0].([]any); ok { // the library sorts in place
			args[0] = slices.Clone(list)
		}
	case (name == "pad_left" || name == "pad_right") && len(args) > 1:
		if width, _ := jmespath.Float(args[1]); width > jmespath.MaxText {
			return nil, errBuilt
		}
	}
	result, err := jmespath.Call(name, slices.Clone(args), c.settings)
	if err == nil || errors.Is(err, jmespath.ErrLimit) {
		return withFloats(result), err
	}
	result, communityErr := interpreter.DefaultFunctionCaller.CallFunction(name, args)
	if communityErr != nil {
		return nil, errors.Join(err, communityErr)
	}
	return result, nil
}

// withFloats copies a value, with its numbers as the library wants them.
func withFloats(value any) any {
	return jsonvalue.Map(value, func(number int64) any { return float64(number) }, nil)
}
