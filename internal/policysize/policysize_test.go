package policysize

import (
	"encoding/json"
	"strings"
	"testing"

	"pawl/internal/jsonsize"
)

// Package languages tests that the weight is enough. This tests that it is not too much.
func TestOnlyTextThatCompilesLargeWeighsMoreThanItsDecodedSize(t *testing.T) {
	for name, tc := range map[string]struct {
		validate    string
		least, most int64 // times the decoded size
	}{
		"a pattern":                  {`{"pattern": {"image": "a/* | b/*"}}`, 1, 1},
		"a variable":                 {`{"message": "{{ request.object.metadata.name }} is wrong"}`, 1, 1},
		"prose":                      {`{"message": "` + strings.Repeat("a|b, c. ", 1000) + `"}`, 1, 1},
		"a script":                   {`{"pattern": {"args": ["echo $(date) $(cat /a) \\$(args)"]}}`, 1, 1},
		"a regexp":                   {`{"cel": {"expression": "object.kind.matches('^[a-z]+$')"}}`, 1, 1},
		"a reference to a namesake":  {`{"pattern": {"a": {"port": "?*"}, "b": {"port": "$(./../../a/port)"}}}`, 1, 5},
		"references that multiply":   {`{"pattern": {"a": "x", "b": "$(../a)$(../a)", "c": "$(../b)"}}`, 1000, 1 << 20},
		"a reference made of pieces": {`{"pattern": {"a": "(../c)", "b": "$$(../a)", "c": "x"}}`, 1000, 1 << 20},
	} {
		var policy map[string]any
		if err := json.Unmarshal([]byte(`{"metadata": {"name": "p"}, "spec": {"rules": [
			{"name": "r", "match": {"any": [{"resources": {"kinds": ["Pod"]}}]}, "validate": `+tc.validate+`}]}}`), &policy); err != nil {
			t.Fatal(err)
		}
		decoded := jsonsize.Of(policy["spec"]) + jsonsize.Of(policy["metadata"]) - jsonsize.Of(nil)
		if got := Of(policy); got < tc.least*decoded || got > tc.most*decoded {
			t.Errorf("%s weighs %d, want %d to %d times %d", name, got, tc.least, tc.most, decoded)
		}
	}
}
