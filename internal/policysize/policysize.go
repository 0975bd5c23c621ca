// Package policysize weighs a policy for the tenants' quota, without compiling it.
package policysize

import (
	"strings"

	"pawl/internal/jsonsize"
)

// ratio is how many times its weight a policy may take once compiled.
const ratio = 10

// Bytes of compiled form. TestACompiledPolicyTakesAFewTimesItsWeight holds them against the heap.
const (
	perValue    = 150 // a node of a pattern or a template
	perTerm     = 260 // of a pattern: a value, and what follows "|" or "&" in it
	perToken    = 160 // of JMESPath
	perCELToken = 300
	perMacro    = 1800 // the loop that CEL expands it to
	perKind     = 650  // of a derived rule
	perGlobByte = 200
	perStep     = 16 // of a path, or a name in a list
	perSelfByte = 32 // of that path, when {{ @ }} compiles it
)

// Of is the decoded size of what a policy's author wrote, so without status and managedFields. For a policy whose text
// compiles to over ten times that, it is a tenth of the compiled size.
func Of(policy map[string]any) int64 {
	metadata, _ := policy["metadata"].(map[string]any)
	decoded := jsonsize.Of(policy["spec"]) + jsonsize.Of(metadata) - jsonsize.Of(metadata["managedFields"])

	e := estimate{targets: map[string]target{}, names: map[string]bool{}}
	e.add(policy["spec"], place{})
	e.bytes += e.readers * int64(len(e.names)) * perStep
	spec, _ := policy["spec"].(map[string]any)
	if rules, ok := spec["rules"].([]any); ok {
		// Only rules have references, and one for Pods is compiled twice more for their controllers.
		referenced := e.referenced()
		if e.bytes += referenced; e.pods || referenced > 0 {
			annotations, _ := metadata["annotations"].(map[string]any)
			controllers, _ := annotations["pod-policies.kyverno.io/autogen-controllers"].(string)
			e.bytes = 3*e.bytes + int64(len(rules))*(perKind*count(controllers, ",", " ")+int64(len(controllers)))
		}
	}
	return max(decoded, e.bytes/ratio)
}

// estimate adds up the compiled size of a spec.
type estimate struct {
	bytes      int64
	pods       bool
	references []reference
	targets    map[string]target // by [lastWord] of their key
	// Each CEL expression that reads variables keeps a list of the names that those use.
	readers int64
	names   map[string]bool
}

// place is where a value stands.
type place struct {
	key     string // in lower case; empty in a list
	isKey   bool
	path    int64 // bytes
	assert  bool  // in an assertion tree, where any text may be an expression
	pattern bool
	cel     bool // an expression, or the text of a template with expressions in it
}

func (p place) child(key string) place {
	return place{
		key: key, path: p.path + perStep + int64(len(key)),
		assert: p.assert || key == "assert", pattern: p.pattern || key == "pattern" || key == "anypattern",
		cel: strings.HasSuffix(key, "expression") || (p.key == "template" && key == "value"),
	}
}

func (e *estimate) add(value any, at place) {
	if e.bytes += perValue; at.pattern {
		e.bytes += perTerm
	}
	switch value := value.(type) {
	case string:
		e.pods = e.pods || strings.Contains(value, "Pod")
		e.bytes += compiled(value, at)
		e.noteReferences(value, at)
		if at.cel {
			e.readers += min(1, count(value, "variables"))
			for name := range strings.FieldsFuncSeq(value, func(r rune) bool { return !isWord(byte(r)) }) {
				e.names[name] = true
			}
		}
	case []any:
		for _, item := range value {
			e.add(item, at.child(""))
		}
	case map[string]any:
		for key, member := range value {
			e.add(key, place{isKey: true, path: at.path, assert: at.assert})
			e.add(member, at.child(strings.ToLower(key)))
		}
	}
}

// compiled estimates one string. Fields are told by their name alone, so a namesake in a user's data is overrated.
func compiled(text string, at place) int64 {
	size := int64(len(text))
	if at.pattern {
		size += perTerm * count(text, "|", "&")
	}
	switch key := at.key; {
	case at.cel:
		return size + max(asCEL(text), asJMESPath(text, at))
	case at.assert, key == "jmespath", key == "list", key == "patchesjson6902":
		return size + asJMESPath(text, at)
	case key == "glob":
		return size*perGlobByte + asJMESPath(text, at)
	case strings.HasSuffix(key, "regexp"):
		size += regexpSize(text)
	}
	if start, end := strings.Index(text, "{{"), strings.LastIndex(text, "}}"); start >= 0 && end > start {
		size += asJMESPath(text[start:end], at)
	}
	return size
}

func asJMESPath(text string, at place) int64 {
	all, fields := tokens(text)
	size := (all-2*fields+2*count(text, "["))*perToken + fields*perStep // a run of fields is one node, and a projection three
	if strings.Contains(text, "request.object") {
		size *= 2 // it is also compiled for the old object
	}
	return size + at.path*(1+perSelfByte*count(text, "@"))
}

func asCEL(text string) int64 {
	all, fields := tokens(text)
	return (all-fields)*perCELToken + perMacro*count(text, "all", "exists", "filter", "map", "Map", "transformList", "sortBy") + regexpConstants(text)
}

func count(text string, parts ...string) (n int64) {
	for _, part := range parts {
		n += int64(strings.Count(text, part))
	}
	return n
}

// tokens counts words and operators, and how many of the words follow another and a dot.
func tokens(text string) (all, fields int64) {
	for i := range len(text) {
		switch c := text[i]; {
		case !isWord(c):
			if !strings.ContainsRune(" \t\r\n)]}", rune(c)) {
				all++
			}
		case i > 1 && text[i-1] == '.' && isWord(text[i-2]):
			all, fields = all+1, fields+1
		case i == 0 || !isWord(text[i-1]):
			all++
		}
	}
	return all, fields
}

func isWord(c byte) bool { return c == '_' || '0' <= c && c <= '9' || isLetter(rune(c)) }

func isLetter(r rune) bool { return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' }

func notLetter(r rune) bool { return !isLetter(r) }
