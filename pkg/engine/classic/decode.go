package classic

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	strictjson "sigs.k8s.io/json"

	"pawl/pkg/engine"
)

// decode fills in as much of a spec as it can, and names the fields that are unknown or of the wrong type.
func decode(path string, raw, into any) error {
	data, err := json.Marshal(raw)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	faults, err := strictjson.UnmarshalStrict(data, into)
	if err != nil {
		return typeFault(path, data, into, err)
	}
	for i, fault := range faults {
		var unknown strictjson.FieldError
		if errors.As(fault, &unknown) {
			faults[i] = fmt.Errorf("%s.%s: unknown field", path, unknown.FieldPath())
		}
	}
	return joinFaults(faults)
}

// decodeShared is decode for a rule. Its strings and free-form fields are then raw's own and not copies, so that a
// policy's text is in memory once however many rules are derived from it.
func decodeShared(path string, raw engine.Object, into any) error {
	// The converter cannot replace decode: it stops at the first fault, and lets integers overflow.
	if err := decode(path, raw, into); err != nil {
		return err
	}
	return runtime.DefaultUnstructuredConverter.FromUnstructured(raw, into)
}

// typeFault words a type mismatch without the names of Go types.
func typeFault(path string, data []byte, into any, cause error) error {
	var mismatch *json.UnmarshalTypeError
	if !errors.As(json.Unmarshal(data, reflect.New(reflect.TypeOf(into).Elem()).Interface()), &mismatch) {
		return fmt.Errorf("%s: %w", path, cause)
	}
	for field := range strings.SplitSeq(mismatch.Field, ".") {
		// The decoder lists embedded structs among the fields.
		if field != "" && !strings.HasSuffix(field, "Spec") {
			path += "." + field
		}
	}
	want := "a number"
	switch mismatch.Type.Kind() {
	case reflect.Struct, reflect.Map:
		want = "an object"
	case reflect.Slice:
		want = "a list"
	case reflect.String:
		want = "a string"
	case reflect.Bool:
		want = "true or false"
	}
	return fmt.Errorf("%s: must be %s, not %s", path, want, mismatch.Value)
}
