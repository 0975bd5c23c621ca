package jsonsize

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestOnlyStructureCostsExtra(t *testing.T) {
	for text, extra := range map[string]int64{
		``: 0, `"{[,"`: 0, `"\"{"`: 0, `"{`: 0, `"`: 0, `"\\"{`: perObject, `{"a":[1,"",{}]}`: perObject + 4*perValue,
	} {
		if got := Decoded([]byte(text)) - int64(len(text)); got != extra {
			t.Errorf("%s costs %d extra, want %d", text, got, extra)
		}
	}
}

func TestAValueTakesAboutWhatItsTextDoes(t *testing.T) {
	for _, item := range []string{`"` + strings.Repeat("x", 1000) + `"`, `{"name":"a","value":[1,2]}`, `true`} {
		text := []byte("[" + strings.Repeat(item+",", 100) + "0]")
		var value any
		if err := json.Unmarshal(text, &value); err != nil {
			t.Fatal(err)
		}
		if got, want := Of(value), Decoded(text); got < want*8/10 || got > want*12/10 {
			t.Errorf("%.30s: %d as a value, %d as text", item, got, want)
		}
	}
}

func TestASumCountsEachPartAndStopsPastItsLimit(t *testing.T) {
	weights := Weights{Value: 1, Object: 100, Scalar: 1000, Item: 10_000, Field: 100_000}
	if got := weights.Sum(map[string]any{"key": []any{"ab", true}}, 1<<20); got != 121_109 {
		t.Errorf("got %d, want 121109", got)
	}
	var shared any = "x"
	for range 100 {
		shared = []any{shared, map[string]any{"a": shared, "b": shared}}
	}
	if got := (Weights{Value: 1}).Sum(shared, 1000); got <= 1000 || got > 1100 {
		t.Errorf("got %d, want just over 1000", got)
	}
}

func TestValuesAndDepthAreCounted(t *testing.T) {
	for text, want := range map[string][2]int{`1`: {0, 0}, `[]`: {0, 1}, `{"a":[1,"[,",{}],"b":[[0]]}`: {7, 3}, `[[[`: {3, 3}} {
		if got := Measure([]byte(text)); [2]int{got.Values, got.Depth} != want {
			t.Errorf("%s: got %+v, want %v", text, got, want)
		}
	}
}
