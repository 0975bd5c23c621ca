package pattern

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"pawl/pkg/engine/internal/taint"
	"pawl/pkg/engine/internal/units"
	"pawl/pkg/engine/jmespath"
)

// Leaf tests a single value.
type Leaf struct {
	source   any
	anything bool // a lone wildcard
	// alternatives are the parts of a string between "|", and each holds the parts between "&".
	alternatives [][]term
}

type operator string

const (
	equal    operator = ""
	notEqual operator = "!"
	above    operator = ">"
	atLeast  operator = ">="
	below    operator = "<"
	atMost   operator = "<="
	inside   operator = "-"
	outside  operator = "!-"
)

type term struct {
	operator      operator
	operand, high operand // high is the upper end of a range
}

type operand struct {
	text       string
	duration   time.Duration
	isDuration bool
	quantity   *resource.Quantity // nil for most operands, and larger than all the rest
}

var rangePattern = regexp.MustCompile(`^([-+]?\d+(?:\.\d+)?[A-Za-z]*)(!?-)([-+]?\d+(?:\.\d+)?[A-Za-z]*)$`)

// NewLeaf compiles a null, a boolean, a number or a string.
func NewLeaf(source any) Leaf {
	leaf := Leaf{source: source}
	if text, ok := source.(string); ok {
		leaf.source, leaf.anything = taint.Unquote(text), text == "*"
		for alternative := range strings.SplitSeq(text, "|") {
			var terms []term
			for part := range strings.SplitSeq(alternative, "&") {
				terms = append(terms, newTerm(strings.Trim(part, " ")))
			}
			leaf.alternatives = append(leaf.alternatives, terms)
		}
	}
	return leaf
}

// IsRange reports whether text is a range such as "1-10" or "1Gi-4Gi".
func IsRange(text string) bool {
	_, op, _ := splitRange(text)
	return op == inside
}

func splitRange(text string) (low string, op operator, high string) {
	if len(text) < 3 || text[0] > '9' || !strings.Contains(text, "-") {
		return "", equal, ""
	}
	if parts := rangePattern.FindStringSubmatch(text); parts != nil {
		return parts[1], operator(parts[2]), parts[3]
	}
	return "", equal, ""
}

func newTerm(text string) term {
	if len(text) > 1 {
		for _, op := range []operator{atLeast, atMost, above, below, notEqual} {
			if rest, ok := strings.CutPrefix(text, string(op)); ok {
				return term{operator: op, operand: newOperand(rest)}
			}
		}
	}
	if low, op, high := splitRange(text); op != equal {
		return term{op, newOperand(low), newOperand(high)}
	}
	return term{operand: newOperand(text)}
}

func newOperand(text string) operand {
	o := operand{text: strings.TrimSpace(text)}
	plain := taint.Unquote(o.text)
	o.duration, o.isDuration = units.Duration(plain)
	if quantity, ok := units.Quantity(plain); ok {
		o.quantity = new(quantity)
	}
	return o
}

// Match reports whether value fits. An absent value is given as nil.
func (l *Leaf) Match(value any) bool {
	switch source := l.source.(type) {
	case nil:
		return value == nil || value == "" || value == false || jmespath.Equal(value, int64(0))
	case bool:
		return value == source
	case string:
		return value == source || l.matchText(value)
	}
	if text, ok := value.(string); ok {
		number, err := strconv.ParseFloat(text, 64)
		return err == nil && jmespath.Equal(l.source, number)
	}
	return jmespath.Equal(l.source, value)
}

func (l *Leaf) matchText(value any) bool {
alternatives:
	for _, terms := range l.alternatives {
		for i := range terms {
			if !terms[i].match(value) {
				continue alternatives
			}
		}
		return true
	}
	return false
}

func (t *term) match(value any) bool {
	order, ordered := t.operand.compare(value)
	switch t.operator {
	case equal, notEqual:
		if ordered {
			return (order == 0) == (t.operator == equal)
		}
		text, ok := units.Spell(value)
		return ok && taint.Match(t.operand.text, text) == (t.operator == equal)
	case above:
		return ordered && order > 0
	case atLeast:
		return ordered && order >= 0
	case below:
		return ordered && order < 0
	case atMost:
		return ordered && order <= 0
	}
	highOrder, highOrdered := t.high.compare(value)
	if t.operator == inside {
		return ordered && order >= 0 && highOrdered && highOrder <= 0
	}
	return ordered && order < 0 || highOrdered && highOrder > 0
}

// compare orders value against the operand, as durations or else as quantities. An absent value counts as zero.
func (o *operand) compare(value any) (order int, ok bool) {
	if !o.isDuration && o.quantity == nil {
		return 0, false
	}
	text := "0"
	if value != nil {
		text, _ = units.Spell(value)
	}
	if o.isDuration {
		if duration, ok := units.Duration(text); ok {
			return cmp.Compare(duration, o.duration), true
		}
	}
	if o.quantity != nil {
		if quantity, ok := units.Quantity(text); ok {
			return quantity.Cmp(*o.quantity), true
		}
	}
	return 0, false
}
