package celenv

import (
	"reflect"

	"github.com/google/cel-go/cel"
)

// dropPlanner frees what cel-go keeps in a program but reads only while it plans it. That is above all a table of every
// function in the environment, built anew for each program, and over five times the size of a short expression's plan.
// The library has no option to share it. Should it rename the fields, nothing is freed and
// TestACompiledPolicyTakesAFewTimesItsWeight fails.
func dropPlanner(program cel.Program) {
	fields := reflect.Indirect(reflect.ValueOf(program))
	for _, name := range []string{"dispatcher", "interpreter", "costOptions"} {
		if field := fields.FieldByName(name); field.CanAddr() {
			reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem().SetZero()
		}
	}
}
