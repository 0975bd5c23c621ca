package policysize

import (
	"strings"

	"pawl/pkg/engine/variables"
)

const (
	// unknownText stands for what a reference brings in if only resolving it could tell.
	unknownText = variables.MaxReferenced * perCELToken
	// longestChain is how many strings a reference can bring in through others. Each of three passes doubles the reach.
	longestChain = 7
)

// reference is one $(path). It is not resolved here, since that may build the very text that the quota is to keep out.
type reference struct {
	lastStep string
	at       place
	around   int64 // the rest of its string, which the reference may turn into an expression
	opaque   bool  // what it brings in may become part of a key, a regular expression or another reference
	joins    bool  // so it may if it has a "$"
}

// target sums up the strings under keys of one name.
type target struct {
	bytes          int64 // of the heaviest, were it an expression
	selves, refers int64 // the most "@" and "$(" in one
	dollar, broken bool  // one has a "$", and one has part of a reference
}

func (e *estimate) noteReferences(text string, at place) {
	size, paths := int64(len(text))+max(asCEL(text), asJMESPath(text, at)), variables.ReferencePaths(text)
	broken := strings.Contains(text, "$$(") || count(text, "$(") > int64(len(paths))+count(text, `\$(`)
	if !at.isKey {
		name := lastWord(at.key)
		t := e.targets[name]
		e.targets[name] = target{
			bytes: max(t.bytes, size), selves: max(t.selves, count(text, "@")), refers: max(t.refers, count(text, "$(")),
			dollar: t.dollar || strings.Contains(text, "$"), broken: t.broken || broken,
		}
	}
	opaque := broken || at.isKey || at.cel || strings.HasSuffix(at.key, "regexp")
	joins := count(text, ")(", ")$(") > 0
	for _, path := range paths {
		e.references = append(e.references, reference{path[strings.LastIndex(path, "/")+1:], at, size, opaque, joins})
	}
}

// referenced counts for each reference the heaviest string that its last step could name.
func (e *estimate) referenced() (bytes int64) {
	var heaviest, chains int64
	for _, r := range e.references {
		t, found := e.targets[lastWord(r.lastStep)]
		switch multiplies := t.refers > 1 || t.broken || (t.dollar && r.joins); {
		case strings.Trim(r.lastStep, ".") == "", found && (r.opaque || multiplies):
			return int64(len(e.references)) * unknownText
		case found:
			brought := t.bytes + t.selves*perSelfByte*r.at.path
			bytes, heaviest, chains = bytes+r.around+brought, max(heaviest, brought), chains+t.refers
		}
	}
	return bytes + chains*(longestChain-1)*heaviest
}

// lastWord is the same for a key with and without its anchor, and empty for an index.
func lastWord(step string) string {
	step = strings.TrimRightFunc(step, notLetter)
	return strings.ToLower(step[len(strings.TrimRightFunc(step, isLetter)):])
}
