package policysize

import (
	"regexp"
	"regexp/syntax"
	"strconv"
	"strings"
)

// Bytes of a compiled regular expression: for each, for an instruction, and for a bound of a character range.
const perRegexp, perInstruction, perBound = 600, 150, 8

// celText finds CEL's comments and strings. The group holds a raw string.
var celText = regexp.MustCompile(`(?s)//[^\n]*|[rR](""".*?"""|'''.*?'''|"[^"]*"|'[^']*')|` +
	`"""(?:\\.|[^\\])*?"""|'''(?:\\.|[^\\])*?'''|"(?:\\.|[^\\"])*"|'(?:\\.|[^\\'])*'`)

// regexpConstants takes every string of a CEL expression for a regular expression, if it calls a function that keeps one compiled.
func regexpConstants(expression string) (size int64) {
	if !strings.Contains(expression, "matches") && !strings.Contains(expression, "find") {
		return 0
	}
	for _, found := range celText.FindAllStringSubmatch(expression, -1) {
		if raw := found[1]; raw != "" {
			size += regexpSize(raw)
		} else if !strings.HasPrefix(found[0], "//") {
			size += regexpSize(unescape(found[0]))
		}
	}
	return size
}

// unescape undoes the escapes of a CEL string. It leaves the quotes, which are plain text to a regular expression.
func unescape(text string) string {
	var out strings.Builder
	for text != "" {
		if strings.HasPrefix(text, `\X`) && len(text) >= len(`\X00`) {
			r, _ := strconv.ParseUint(text[2:4], 16, 8) // CEL refuses other digits
			out.WriteRune(rune(r))
			text = text[4:]
		} else if r, _, rest, err := strconv.UnquoteChar(text, 0); err == nil {
			out.WriteRune(r)
			text = rest
		} else {
			text = text[1:] // the backslash before a quote or a question mark
		}
	}
	return out.String()
}

func regexpSize(source string) int64 {
	tree, err := syntax.Parse(source, syntax.Perl)
	if err != nil {
		return 0
	}
	return perRegexp + programSize(tree)
}

func programSize(tree *syntax.Regexp) int64 {
	size := perInstruction + perBound*int64(len(tree.Rune))
	for _, sub := range tree.Sub {
		size += programSize(sub)
	}
	switch tree.Op {
	case syntax.OpLiteral:
		return perInstruction * int64(len(tree.Rune))
	case syntax.OpRepeat:
		return size * int64(max(1, tree.Min, tree.Max))
	default:
		return size
	}
}
