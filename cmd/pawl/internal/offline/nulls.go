package offline

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"pawl/internal/jsonvalue"
	"pawl/pkg/engine"
)

// WithoutNulls returns an object as a webhook would get it. Rendered charts are full of keys with no value, such as
// "annotations:". The API server drops those, unless the Go type of one of its own kinds always has the field: a label
// becomes "", a container's resources {}, and a Role's rules stay null. An object with no null is returned itself, with false.
func WithoutNulls(object engine.Object) (_ engine.Object, changed bool) {
	if !hasNull(object) {
		return object, false
	}
	var served engine.Object
	// An object that does not fit its type merely loses its nulls.
	typed, err := scheme.Scheme.New((&unstructured.Unstructured{Object: object}).GroupVersionKind())
	if err == nil && runtime.DefaultUnstructuredConverter.FromUnstructured(object, typed) == nil {
		served, _ = runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	}
	return replaceNulls(object, served).(engine.Object), true
}

func hasNull(value any) bool {
	switch value := value.(type) {
	case engine.Object:
		for _, field := range value {
			if hasNull(field) {
				return true
			}
		}
	case []any:
		for _, item := range value {
			if hasNull(item) {
				return true
			}
		}
	}
	return value == nil
}

// replaceNulls copies a value, with what served has in the place of each null. A field that served lacks is dropped.
func replaceNulls(value, served any) any {
	switch value := value.(type) {
	case nil:
		return served
	case engine.Object:
		fields, copied := jsonvalue.Object(served), make(engine.Object, len(value))
		for key, field := range value {
			if servedField, isServed := fields[key]; field != nil || isServed {
				copied[key] = replaceNulls(field, servedField)
			}
		}
		return copied
	case []any:
		copied := make([]any, len(value))
		items, _ := served.([]any)
		copy(copied, items)
		for i, item := range value {
			copied[i] = replaceNulls(item, copied[i])
		}
		return copied
	}
	return value
}

// RestoreNulls gives an object the null fields of the written one back, unless a rule has set them. To kubectl apply they
// mean "remove this field".
func RestoreNulls(value, written any) {
	switch value := value.(type) {
	case engine.Object:
		for key, field := range jsonvalue.Object(written) {
			if _, set := value[key]; field == nil && !set {
				value[key] = nil
			}
			RestoreNulls(value[key], field)
		}
	case []any:
		if items, _ := written.([]any); len(items) == len(value) {
			for i := range value {
				RestoreNulls(value[i], items[i])
			}
		}
	}
}
