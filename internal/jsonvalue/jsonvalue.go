// Package jsonvalue finds its way in decoded JSON whose shape nobody has checked.
//
// A step of a path is a field's name or, in a list, an index. What is missing or of another type reads as nil. Results are
// parts of the given value: the accessors of package unstructured copy, which the admission path cannot afford.
package jsonvalue

import (
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// At returns the value at a path.
func At(value any, path ...string) any {
	for _, step := range path {
		if list, i, ok := itemOf(value, step); ok {
			value = list[i]
			continue
		}
		fields, _ := value.(map[string]any)
		value = fields[step]
	}
	return value
}

// Object returns the object at a path.
func Object(value any, path ...string) map[string]any {
	object, _ := At(value, path...).(map[string]any)
	return object
}

// Objects returns the objects in the list at a path.
func Objects(value any, path ...string) (objects []map[string]any) {
	list, _ := At(value, path...).([]any)
	for _, item := range list {
		if object, ok := item.(map[string]any); ok {
			objects = append(objects, object)
		}
	}
	return objects
}

// Replace returns a value with another at a path. It copies what lies on the path, and changes nothing.
func Replace(value any, path []string, replacement any) any {
	if len(path) == 0 {
		return replacement
	}
	child := Replace(At(value, path[0]), path[1:], replacement)
	if list, i, ok := itemOf(value, path[0]); ok {
		list = slices.Clone(list)
		list[i] = child
		return list
	}
	fields, _ := value.(map[string]any)
	changed := make(map[string]any, len(fields)+1)
	maps.Copy(changed, fields)
	changed[path[0]] = child
	return changed
}

// Map copies a value, with each leaf of type T changed. Keys go through rename, unless that is nil.
func Map[T any](value any, change func(T) any, rename func(string) string) any {
	switch value := value.(type) {
	case []any:
		list := make([]any, len(value))
		for i, item := range value {
			list[i] = Map(item, change, rename)
		}
		return list
	case map[string]any:
		object := make(map[string]any, len(value))
		for key, member := range value {
			if rename != nil {
				key = rename(key)
			}
			object[key] = Map(member, change, rename)
		}
		return object
	case T:
		return change(value)
	}
	return value
}

// Same reports whether a and b are one object or one list in memory. It does not look at their contents.
func Same(a, b any) bool {
	x, y := reflect.ValueOf(a), reflect.ValueOf(b)
	shareable := x.Kind() == reflect.Map || x.Kind() == reflect.Slice
	return shareable && x.Kind() == y.Kind() && x.Len() == y.Len() && x.UnsafePointer() == y.UnsafePointer()
}

// Mentions reports whether any string or key within a value contains the text.
func Mentions(value any, text string) bool {
	switch value := value.(type) {
	case string:
		return strings.Contains(value, text)
	case []any:
		return slices.ContainsFunc(value, func(item any) bool { return Mentions(item, text) })
	case map[string]any:
		for key, member := range value {
			if strings.Contains(key, text) || Mentions(member, text) {
				return true
			}
		}
	}
	return false
}

func itemOf(value any, step string) (list []any, index int, ok bool) {
	if list, ok = value.([]any); !ok {
		return nil, 0, false
	}
	index, err := strconv.Atoi(step)
	return list, index, err == nil && index >= 0 && index < len(list)
}
