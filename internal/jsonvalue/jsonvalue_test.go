package jsonvalue

import (
	"reflect"
	"strings"
	"testing"
)

type object = map[string]any

func sample() object {
	return object{"spec": object{"0": "field", "items": []any{object{"name": "a"}, "text", object{"name": "b"}}}}
}

func TestWhatIsMissingOrOfAnotherTypeReadsAsNil(t *testing.T) {
	for path, want := range map[string]any{
		"spec.items.2.name": "b", "spec.0": "field", "spec.items.1": "text",
		"status.phase": nil, "spec.items.3": nil, "spec.items.-1": nil, "spec.items.name": nil, "spec.0.deeper": nil,
	} {
		if got := At(sample(), strings.Split(path, ".")...); got != want {
			t.Errorf("%s = %v, want %v", path, got, want)
		}
	}
	if got := Object(sample(), "spec", "items"); got != nil {
		t.Errorf("a list reads as the object %v", got)
	}
	if got := Objects(sample(), "spec", "items"); !reflect.DeepEqual(got, []object{{"name": "a"}, {"name": "b"}}) {
		t.Errorf("the objects of the list are %v", got)
	}
}

func TestReplaceLeavesTheOriginalAlone(t *testing.T) {
	original := sample()
	changed := Replace(original, []string{"spec", "items", "0", "labels", "tier"}, "web")
	if At(changed, "spec", "items", "0", "labels", "tier") != "web" || At(changed, "spec", "items", "0", "name") != "a" {
		t.Errorf("the result is %v", changed)
	}
	if !reflect.DeepEqual(original, sample()) {
		t.Errorf("the original became %v", original)
	}
}

func TestEqualValuesAreNotTheSame(t *testing.T) {
	one, list := sample(), []any{"a", "b"}
	for name, tc := range map[string]struct {
		a, b any
		want bool
	}{
		"one object": {one, one, true}, "one list": {list, list, true}, "a copy": {one, sample(), false},
		"a list and its start": {list, list[:1], false}, "text": {"a", "a", false}, "a list and nothing": {list, nil, false},
	} {
		if got := Same(tc.a, tc.b); got != tc.want {
			t.Errorf("%s: Same() = %v", name, got)
		}
	}
}

func TestMapChangesTheLeavesOfOneTypeInACopy(t *testing.T) {
	value := object{"a": []any{"b", int64(1), nil, object{"c": "d"}}}
	upper := func(text string) any { return strings.ToUpper(text) }
	if got, want := Map(value, upper, nil), (object{"a": []any{"B", int64(1), nil, object{"c": "D"}}}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	half := func(number int64) any { return float64(number) / 2 }
	if got, want := Map(value, half, strings.ToUpper), (object{"A": []any{"b", 0.5, nil, object{"C": "d"}}}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
