package jmespath

import (
	"encoding/json"
	"maps"
	"math"
	"slices"

	"pawl/internal/jsonsize"
)

// Normalize returns a JSON value in the engine's form: whole numbers as int64, lists as []any and objects as
// map[string]any. It copies only the parts that it has to change.
func Normalize(value any) any {
	normal, _ := normalize(value)
	return normal
}

func normalize(value any) (normal any, changed bool) {
	switch typed := value.(type) {
	case float64:
		if whole(typed) {
			return int64(typed), true
		}
	case int:
		return int64(typed), true
	case json.Number:
		if integer, err := typed.Int64(); err == nil {
			return integer, true
		}
		float, _ := typed.Float64() // out of range gives an infinity
		return Normalize(float), true
	case []string:
		return listOf(typed), true
	case map[string]string:
		object := make(map[string]any, len(typed))
		for key, text := range typed {
			object[key] = text
		}
		return object, true
	case []any:
		return normalizeList(typed)
	case map[string]any:
		return normalizeObject(typed)
	}
	return value, false
}

func normalizeList(list []any) (normal []any, changed bool) {
	for i, item := range list {
		if item, differs := normalize(item); differs {
			if !changed {
				list, changed = slices.Clone(list), true
			}
			list[i] = item
		}
	}
	return list, changed
}

func normalizeObject(object map[string]any) (normal map[string]any, changed bool) {
	for key, member := range object {
		if member, differs := normalize(member); differs {
			if !changed {
				object, changed = maps.Clone(object), true
			}
			object[key] = member
		}
	}
	return object, changed
}

func whole(number float64) bool { return number == math.Trunc(number) && math.Abs(number) < 1<<63 }

// Float returns the value of an int64 or a float64.
func Float(value any) (float64, bool) {
	switch number := value.(type) {
	case int64:
		return float64(number), true
	case float64:
		return number, true
	}
	return 0, false
}

// Equal reports whether two JSON values are deeply equal. The integer 1 equals the float 1.
func Equal(a, b any) bool {
	switch a := a.(type) {
	case nil, string, bool:
		return a == b
	case []any:
		other, ok := b.([]any)
		return ok && slices.EqualFunc(a, other, Equal)
	case map[string]any:
		other, ok := b.(map[string]any)
		return ok && maps.EqualFunc(a, other, Equal)
	case int64:
		if other, ok := b.(int64); ok {
			return a == other
		}
	}
	x, aIsNumber := Float(a)
	y, bIsNumber := Float(b)
	return aIsNumber && bIsNumber && x == y
}

// Text returns a string as it is and any other value as JSON, within MaxText.
func Text(value any) (string, error) {
	if text, ok := value.(string); ok {
		return text, nil
	}
	if Size(value) > MaxText {
		return "", errText
	}
	encoded, err := json.Marshal(value)
	return string(encoded), err
}

// Size estimates the length of value as JSON. It stops counting once past MaxText.
func Size(value any) int { return int(jsonsize.Weights{Value: 2}.Sum(value, MaxText)) }

func truthy(value any) bool {
	switch typed := value.(type) {
	case bool:
		return typed
	case string:
		return typed != ""
	case []any:
		return len(typed) > 0
	case map[string]any:
		return len(typed) > 0
	}
	return value != nil
}

func listOf(texts []string) []any {
	list := make([]any, len(texts))
	for i, text := range texts {
		list[i] = text
	}
	return list
}

// sortedKeys gives every listing of an object one order, so that results and patches repeat.
func sortedKeys(object map[string]any) []string {
	keys := make([]string, 0, len(object))
	for key := range object {
		keys = append(keys, key)
	}
	slices.Sort(keys)
	return keys
}

func valuesOf(object map[string]any) []any {
	values := make([]any, len(object))
	for i, key := range sortedKeys(object) {
		values[i] = object[key]
	}
	return values
}
