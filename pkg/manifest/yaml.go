package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"pawl/pkg/engine"
)

// noBreakSpace comes with text copied from a web page. To YAML it is a letter.
const noBreakSpace = "\u00a0"

var yamlError = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)

// hints point at mistakes that are hard to see, or that the parser notices only on a later line.
var hints = []struct {
	mistake *regexp.Regexp
	advice  string
}{
	{regexp.MustCompile("(?m)^```"), "remove the Markdown fence"},
	{regexp.MustCompile(`(?m)^//`), "remove the // comment"},
	{regexp.MustCompile(`(?m)(:|^[ -]*)` + noBreakSpace), "replace the no-break space"},
}

// converter turns the syntax trees of one file into JSON values. Each use of an alias gets a copy of its own.
//
// Neither library's conversion can stand in. That of yaml.v3 refuses repeated keys, and compares every key of an object with
// every other. That of kubectl gives no lines, and reads some files otherwise or not at all: see
// TestAnchorsReachFurtherThanInKubectl. Neither bounds the bytes that aliases yield.
type converter struct {
	file        string
	linesBefore int // the text that is being read
	aliasDepth  int // how many aliases are being expanded
	aliasNodes  int
	aliasBytes  int
}

func (c *converter) roots(text []byte) (roots []Root, _ error) {
	for _, part := range splitDocuments(text) {
		if countEntries(part) > MaxDocumentEntries {
			return nil, fileError(c.file, fmt.Errorf("a document holds more than the limit of %d fields and list items", MaxDocumentEntries))
		}
	}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, c.syntaxError(text, len(roots)+1, err)
		}
		root, err := c.root(document.Content[0])
		if err != nil {
			return nil, err
		}
		roots = append(roots, root)
	}
}

func (c *converter) root(node *yaml.Node) (root Root, err error) {
	list, kinds := node, 0
	for i := 0; node.Kind == yaml.MappingNode && i < len(node.Content); i += 2 {
		switch key := node.Content[i]; key.Value {
		case "items":
			list = node.Content[i+1]
		case "kind":
			if kinds++; kinds == 2 {
				root.secondKind = c.linesBefore + key.Line
			}
		}
	}
	for i := 0; list.Kind == yaml.SequenceNode && i < len(list.Content); i++ {
		root.itemLines = append(root.itemLines, c.linesBefore+list.Content[i].Line)
	}
	root.Line = c.linesBefore + node.Line
	root.Value, err = c.value(node, 0)
	return root, err
}

// syntaxError rewords the parser's errors, which come only as text.
func (c *converter) syntaxError(text []byte, document int, err error) error {
	parts := yamlError.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(parts[1])
	cause, advice := "invalid YAML: "+parts[2], ""
	if parts[2] == "found character that cannot start any token" {
		advice = " (indent with spaces, not tabs, and quote values that start with @, % or `)"
	}
	for _, hint := range hints {
		if at := hint.mistake.FindIndex(text); at != nil {
			advice = fmt.Sprintf(" (%s on line %d)", hint.advice, c.linesBefore+1+bytes.Count(text[:at[0]], []byte("\n")))
		}
	}
	if cause += advice; strings.HasPrefix(parts[2], "exceeded max depth") {
		cause = errTooDeep.Error()
	}
	if line == 0 && c.linesBefore == 0 {
		return fileError(c.file, fmt.Errorf("document %d: %s", document, cause))
	}
	return &Error{c.file, c.linesBefore + max(line, 1), errors.New(cause)}
}

func (c *converter) errorf(node *yaml.Node, format string, args ...any) error {
	return &Error{c.file, c.linesBefore + node.Line, fmt.Errorf(format, args...)}
}

func (c *converter) value(node *yaml.Node, depth int) (_ any, err error) {
	if depth > MaxDepth {
		return nil, c.errorf(node, "%w", errTooDeep)
	}
	if c.aliasDepth > 0 {
		c.aliasNodes, c.aliasBytes = c.aliasNodes+1, c.aliasBytes+len(node.Value)
		if c.aliasNodes > MaxAliasEntries || c.aliasBytes > MaxFileBytes {
			return nil, c.errorf(node, "aliases expand past the limit of %d values or %d MiB", MaxAliasEntries, MaxFileBytes>>20)
		}
	}
	switch node.Kind {
	case yaml.AliasNode:
		c.aliasDepth++
		defer func() { c.aliasDepth-- }()
		return c.value(node.Alias, depth)
	case yaml.SequenceNode:
		items := make([]any, len(node.Content))
		for i, item := range node.Content {
			if items[i], err = c.value(item, depth+1); err != nil {
				return nil, err
			}
		}
		return items, nil
	case yaml.MappingNode:
		return c.mapping(node, depth)
	default:
		return c.scalar(node)
	}
}

// mapping keeps the last of repeated keys, as kubectl does.
func (c *converter) mapping(node *yaml.Node, depth int) (any, error) {
	object := make(engine.Object, len(node.Content)/2)
	for i := 0; i+1 < len(node.Content); i += 2 {
		keyNode := node.Content[i]
		key, err := c.value(keyNode, depth+1)
		if err != nil {
			return nil, err
		}
		value, err := c.value(node.Content[i+1], depth+1)
		if err != nil {
			return nil, err
		}
		switch key := key.(type) {
		case string:
			if keyNode.Style == 0 && strings.HasPrefix(key, noBreakSpace) {
				return nil, c.errorf(keyNode, "the line is indented with no-break spaces; replace them with plain ones")
			}
			if keyNode.Tag != "!!merge" {
				object[key] = value
			} else if !merge(object, value) {
				return nil, c.errorf(keyNode, "<< needs an object or a list of objects")
			}
		case bool, int64, float64:
			object[fmt.Sprint(key)] = value
		default:
			return nil, c.errorf(keyNode, "a key must be text; put quotes around a value that starts with {{")
		}
	}
	return object, nil
}

func merge(into engine.Object, from any) bool {
	sources, ok := from.([]any)
	if !ok {
		sources = []any{from}
	}
	for _, source := range sources {
		fields, ok := source.(engine.Object)
		if !ok {
			return false
		}
		for key, value := range fields {
			if _, set := into[key]; !set {
				into[key] = value
			}
		}
	}
	return true
}

// scalar follows Kubernetes: YAML 1.1's booleans count, dates stay text, and a whole number is an int64 however written.
func (c *converter) scalar(node *yaml.Node) (any, error) {
	if node.Style == 0 || node.Tag == "!!bool" {
		switch node.Value {
		case "y", "Y", "yes", "Yes", "YES", "on", "On", "ON":
			return true, nil
		case "n", "N", "no", "No", "NO", "off", "Off", "OFF":
			return false, nil
		}
	}
	switch node.Tag {
	case "!!null":
		return nil, nil
	case "!!bool", "!!int", "!!float", "!!binary":
	default:
		return node.Value, nil
	}
	var value Value
	if err := node.Decode(&value.Any); err != nil {
		return nil, c.errorf(node, "%s", strings.TrimPrefix(err.Error(), "yaml: "))
	}
	// The way through JSON is kubectl's.
	encoded, err := json.Marshal(value.Any)
	if err != nil || value.UnmarshalJSON(encoded) != nil {
		return nil, c.errorf(node, "%s is not a number that JSON can hold", node.Value)
	}
	return value.Any, nil
}
