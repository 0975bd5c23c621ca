package variables

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"pawl/internal/jsonvalue"
	"pawl/pkg/engine/internal/anchor"
	"pawl/pkg/engine/jmespath"
)

var (
	// referencePattern finds $(path) and \$(path), with an optional operator before the path.
	referencePattern = regexp.MustCompile(`(\\?)\$\(([<>]=?|!)?([^ ()]+(?:\([^ ()]*\)[^ ()]*)*)\)`)
	identifier       = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
)

var (
	errNoValue       = errors.New("the path leads to no single value")
	errBareReference = errors.New("it is no path in the policy; a backslash before it keeps it as text")
)

// MaxReferenced bounds the bytes that references add to one string.
const MaxReferenced = 64 << 10

// ReferencePaths lists the path of each $(path) in a string that is not escaped.
func ReferencePaths(source string) (paths []string) {
	if !strings.Contains(source, "$(") {
		return nil
	}
	for _, parts := range referencePattern.FindAllStringSubmatch(source, -1) {
		if parts[1] == "" {
			paths = append(paths, parts[3])
		}
	}
	return paths
}

// ResolveReferences replaces each $(path) that leads to a value in document, and leaves all else as it is. Applied to
// a whole rule, it lets the templates that are then cut from the rule refer to its other parts. Parts without
// references are shared with document.
func ResolveReferences(document any) any { return resolveIn(document, document, nil) }

func resolveIn(document, value any, at location) any {
	if !jsonvalue.Mentions(value, "$(") {
		return value
	}
	switch typed := value.(type) {
	case string:
		resolved, _ := resolveReferences(document, typed, at, false)
		return resolved
	case []any:
		list := make([]any, len(typed))
		for i, item := range typed {
			list[i] = resolveIn(document, item, at.child(strconv.Itoa(i)))
		}
		return list
	case map[string]any:
		object := make(map[string]any, len(typed))
		for key, member := range typed {
			object[key] = resolveIn(document, member, at.child(key))
		}
		return object
	}
	return value
}

// resolveReferences rewrites one string of a document. The final pass also drops the backslash of escaped references.
func resolveReferences(document any, source string, at location, final bool) (resolved string, err error) {
	if !strings.Contains(source, "$(") {
		return source, nil
	}
	size := 0
	return referencePattern.ReplaceAllStringFunc(source, func(reference string) string {
		parts := referencePattern.FindStringSubmatch(reference)
		escaped, operator, path := parts[1] != "", parts[2], parts[3]
		if escaped {
			if final {
				return reference[1:]
			}
			return reference
		}
		switch value := follow(document, at, path).(type) {
		case string, int64, float64, bool:
			spelled, _ := jmespath.Text(value) // these always encode
			if size += len(spelled); size <= MaxReferenced {
				return operator + spelled
			}
			err = fmt.Errorf("%w: the references in one string may add %d bytes", jmespath.ErrLimit, MaxReferenced)
		default:
			cause := errNoValue
			if !strings.Contains(path, "/") {
				cause = errBareReference
			}
			err = fmt.Errorf("failed to resolve %s at path %s: %w", reference, at, cause)
		}
		return reference
	}), err
}

// follow walks a path like a file's: from the document's root if it starts with a slash, and otherwise from at.
func follow(document any, at location, path string) any {
	steps := slices.Clone(at)
	if strings.HasPrefix(path, "/") {
		steps = nil
	}
	for step := range strings.SplitSeq(path, "/") {
		switch {
		case step == ".." && len(steps) == 0:
			return nil
		case step == "..":
			steps = steps[:len(steps)-1]
		case step != "." && step != "":
			steps = append(steps, step)
		}
	}
	for _, step := range steps {
		document = member(document, step)
	}
	return document
}

// member finds an item, or a key with or without its anchor.
func member(value any, step string) any {
	switch typed := value.(type) {
	case []any:
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(typed) {
			return typed[i]
		}
	case map[string]any:
		if found, ok := typed[step]; ok {
			return found
		}
		for _, key := range slices.Sorted(maps.Keys(typed)) {
			if withoutAnchor(key) == step {
				return typed[key]
			}
		}
	}
	return nil
}

func withoutAnchor(key string) string {
	_, name := anchor.Parse(key)
	return name
}
