package manifest

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"pawl/pkg/engine"
)

const clean = "kind: A\nnote: |\n  café\n  two\n---\nkind: B\nsize: 3\n"

func utf16(text string, order unicode.Endianness, mark unicode.BOMPolicy) string {
	encoded, _ := unicode.UTF16(order, mark).NewEncoder().String(text)
	return encoded
}

var forms = map[string]string{
	"clean":                 clean,
	"CRLF":                  strings.ReplaceAll(clean, "\n", "\r\n"),
	"CR":                    strings.ReplaceAll(clean, "\n", "\r"),
	"mark":                  "\uFEFF" + clean,
	"mark in a joined file": strings.Replace(clean, "---\n", "---\n\uFEFF", 1),
	"UTF-16 LE":             utf16(strings.ReplaceAll(clean, "\n", "\r\n"), unicode.LittleEndian, unicode.UseBOM),
	"UTF-16 BE":             utf16(clean, unicode.BigEndian, unicode.UseBOM),
	"UTF-16 without a mark": utf16(clean, unicode.LittleEndian, unicode.IgnoreBOM),
	"empty documents":       "---\n# nothing\n---\n{}\n--- # first\n" + clean + "...\n---\nnull\n---",
	"List":                  "kind: List\nitems:\n- {kind: A, note: \"café\\ntwo\\n\"}\n- kind: List\n  items: [{kind: B, size: 3}]\n---\nkind: List\n",
	"bare list":             "- {kind: A, note: \"café\\ntwo\\n\"}\n- {kind: B, size: 3}",
	"flow style":            "{kind: A, note: \"café\\ntwo\\n\"}\n---\n{kind: B, size: 3}",
	"JSON stream":           "{\n\t\"kind\": \"A\", \"note\": \"caf\\u00e9\\ntwo\\n\"\n}\n{\"kind\": \"B\", \"size\": 3}",
	"JSON array":            "\uFEFF" + `[{"kind": "A", "note": "café\ntwo\n"}, {"kind": "B", "size": 3}]`,
	"JSON documents":        `{"kind": "A", "note": "café\ntwo\n"}` + "\n---\n" + `{"kind": "B", "size": 3}`,
}

func TestEveryFormReadsAlike(t *testing.T) {
	want := []engine.Object{{"kind": "A", "note": "café\ntwo\n"}, {"kind": "B", "size": int64(3)}}
	for name, text := range forms {
		t.Run(name, func(t *testing.T) {
			documents, err := Parse("f.yaml", []byte(text))
			if diff := cmp.Diff(want, Objects(documents)); err != nil || diff != "" {
				t.Errorf("error %v, difference:\n%s", err, diff)
			}
		})
	}
}

func TestValuesReadAsInKubectl(t *testing.T) {
	for _, value := range []string{
		"yes", "'yes'", "Off", "n", "!!str on", "true", "0644", "0x1F", "0o17", "1_000", "1e3", "1.0", "1.5", "-0", "9223372036854775807", "18446744073709551615",
		"2024-01-02", "2024-01-02T03:04:05Z", "12:30", "~", "", "''", "1.2.3", "!!binary aGk=", "!!binary /w==", "1.2345678901234567e18", ">-\n  a\n  b", "{1: a, true: b, on: c}", "{a: 1, a: 2}",
		"[&x {a: 1, b: [2]}, *x, {<<: *x, a: 3}, {<<: [{c: 1}, {c: 2, d: 2}]}]", "{'<<': text}",
	} {
		text := []byte("v: " + value)
		converted, err := yaml.YAMLToJSON(text)
		var want engine.Object
		if err == nil {
			err = utiljson.Unmarshal(converted, &want)
		}
		if err != nil {
			t.Fatal(err)
		}
		documents, err := Parse("f.yaml", text)
		if diff := cmp.Diff([]engine.Object{want}, Objects(documents)); err != nil || diff != "" {
			t.Errorf("%s: error %v, difference:\n%s", value, err, diff)
		}
	}
}

func TestAnchorsReachFurtherThanInKubectl(t *testing.T) {
	for name, text := range map[string]string{
		"an anchor in an earlier document": "a: &x 3\n---\nv: *x",
		"a field before the merge":         "a: &x {v: 1}\nv: 3\n<<: *x",
		"a file that is mostly aliases":    "v: 3\na: &x [" + strings.Repeat("1,", 300) + "]\nb: [" + strings.Repeat("*x,", 300) + "]",
	} {
		documents, err := Parse("f.yaml", []byte(text))
		if err != nil || documents[len(documents)-1].Object["v"] != int64(3) {
			t.Errorf("%s: got %.200v, %v; want v: 3", name, fmt.Sprint(documents), err)
		}
		var kubectl struct{ V int }
		parts := strings.Split(text, "---\n")
		if yaml.Unmarshal([]byte(parts[len(parts)-1]), &kubectl) == nil && kubectl.V == 3 {
			t.Errorf("%s: kubectl's library reads it too", name)
		}
	}
}

func TestOnlyListKindsAreOpened(t *testing.T) {
	documents, err := Parse("f.yaml", []byte("{apiVersion: v1, kind: PodList, items: [{spec: 1}]}\n---\n{kind: AllowList, spec: 2}\n---\n{kind: Cart, items: [3]}"))
	want := []engine.Object{{"apiVersion": "v1", "kind": "Pod", "spec": int64(1)}, {"kind": "AllowList", "spec": int64(2)}, {"kind": "Cart", "items": []any{int64(3)}}}
	if diff := cmp.Diff(want, Objects(documents)); err != nil || diff != "" {
		t.Errorf("error %v, difference:\n%s", err, diff)
	}
}

func TestItemsOfAListHaveTheirOwnLines(t *testing.T) {
	for _, text := range []string{
		"kind: List\nitems:\n- {a: 1}\n\n- {b: 2}",
		"\n\n- {a: 1}\n\n- {b: 2}",
		`{"note": {"items": [1]}, "kind": "List",` + "\n\"items\": [\n{\"a\": 1}\n,\n{\"b\": 2}]}",
		"{}\n[\n{\"a\": 1},\n\n{\"b\": 2}]",
	} {
		if documents, err := Parse("f", []byte(text)); err != nil || len(documents) != 2 || documents[0].Line != 3 || documents[1].Line != 5 {
			t.Errorf("%q: got %v, %v; want lines 3 and 5", text, documents, err)
		}
	}
}

func TestErrorsNamePlaceAndCause(t *testing.T) {
	tests := []struct{ file, text, want string }{
		{"f.yaml", "a: 1\n---\nb:\n\tc: 1", "f.yaml:4: invalid YAML: found character that cannot start any token (indent with spaces"},
		{"f.yaml", "a: 1\r\n---\r\njust words", `f.yaml:3: expected an object, found "just words"`},
		{"f.yaml", "a: 1\nname: {{ request.name }}", "f.yaml:2: a key must be text; put quotes"},
		{"f.yaml", "a: 1\n---\nb: *gone", "f.yaml: document 2: invalid YAML: unknown anchor 'gone'"},
		{"f.yaml", "```yaml\na: 1\n```", "any token (remove the Markdown fence on line 1)"},
		{"f.json", "// note\n{\n\"a\": 1}", "remove the // comment on line 1"},
		{"f.yaml", "a:\u00a01\nb: 2", "replace the no-break space on line 1"},
		{"f.yaml", "a:\n\u00a0\u00a0b: 2", "f.yaml:2: the line is indented with no-break spaces"},
		{"f.yaml", "a: .inf", "f.yaml:1: .inf is not a number"},
		{"f.yaml", "a: {<<: 1}", "f.yaml:1: << needs an object"},
		{"f.yaml", "a: 1\nb: caf\xe9", "f.yaml: line 2 is not UTF-8"},
		{"f.json", "{\"a\": 1}\n{\n\"b\": ]\n}", "f.json:3: invalid JSON: invalid character ']'"},
	}
	for _, tc := range tests {
		if _, err := Parse(tc.file, []byte(tc.text)); err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("Parse(%q) = %v, want %q", tc.text, err, tc.want)
		}
	}
}

func TestLimitsAreNamedAndCheap(t *testing.T) {
	laughs := "a0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		laughs += fmt.Sprintf("a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 8))
	}
	tests := map[string]struct{ text, want string }{
		"size":             {strings.Repeat("#", MaxFileBytes+1), "limit of 64 MiB"},
		"file entries":     {"[" + strings.Repeat("{},", MaxFileEntries) + "{}]", "limit of 4000000 fields"},
		"document entries": {"a:\n" + strings.Repeat("- 1\n", MaxDocumentEntries), "limit of 1000000 fields"},
		"deep YAML":        {"a: " + strings.Repeat("[", 300) + strings.Repeat("]", 300), "limit of 200 levels"},
		"endless YAML":     {"a: " + strings.Repeat("[", 500_000), "limit of 200 levels"},
		"endless blocks":   {strings.Repeat("- ", 500_000), "limit of 200 levels"},
		"deep JSON":        {strings.Repeat(`{"a":`, 300) + "1" + strings.Repeat("}", 300), "limit of 200 levels"},
		"endless JSON":     {strings.Repeat(`{"a":`, 1_500_000), "limit of 200 levels"},
		"alias loop":       {"a: &a [*a]", "limit of 200 levels"},
		"many aliases":     {laughs, "aliases expand past the limit"},
		"long aliases":     {"a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 100) + "]", "aliases expand past the limit"},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			data := []byte(tc.text)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, err := Parse("f.json", data)
			runtime.ReadMemStats(&after)
			if err == nil || !strings.Contains(err.Error(), tc.want) {
				t.Errorf("Parse() = %v, want %q", err, tc.want)
			}
			if used := (after.TotalAlloc - before.TotalAlloc) >> 20; used > 128 {
				t.Errorf("the refusal allocated %d MiB", used)
			}
		})
	}
}

func TestLoadWalksAFolder(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"b.YML": "\n\nkind: B", "a/c.json": `{"kind": "C"}`, "README.md": "words", ".tests/d.yaml": "kind: D", "._b.yaml": "\x00\x05",
	} {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	got, err := Load(dir)
	want := []Document{{engine.Object{"kind": "C"}, filepath.Join(dir, "a/c.json"), 1}, {engine.Object{"kind": "B"}, filepath.Join(dir, "b.YML"), 3}}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("error %v, difference:\n%s", err, diff)
	}
	if got, err := Load(filepath.Join(dir, ".tests")); err != nil || len(got) != 1 {
		t.Errorf("a hidden folder that is named gave %v, %v", got, err)
	}
}

func TestDecode(t *testing.T) {
	var into struct {
		Names  []string `json:"names"`
		Values Fields   `json:"values"`
		Body   Value    `json:"body"`
	}
	decode := func(text string) string {
		documents, err := Parse("f.yaml", []byte(text))
		if err == nil {
			err = documents[0].Decode(&into)
		}
		return fmt.Sprint(err)
	}
	for text, want := range map[string]string{
		"nams: []":                     `f.yaml:1: unknown field "nams"`,
		"names: one":                   "f.yaml:1: names: expected list, found string",
		"values: [1]":                  "f.yaml:1: values: expected object, found list",
		"{values: {a: [1]}, body: 20}": "<nil>",
	} {
		if got := decode(text); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
	if !cmp.Equal(into.Values["a"], []any{int64(1)}) || into.Body.Any != int64(20) {
		t.Errorf("whole numbers were not kept: %#v", into)
	}
}

// FuzzParse checks that whatever is accepted is JSON, and reads the same again.
func FuzzParse(f *testing.F) {
	for _, text := range forms {
		f.Add([]byte(text))
	}
	f.Add([]byte("a: &a {b: [1, 2.5, on]}\nc: {<<: *a, ? d : !!binary aGk=}"))
	f.Fuzz(func(t *testing.T, data []byte) {
		documents, err := Parse("f.yaml", data)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "f.yaml:") {
				t.Fatalf("the error does not name the file: %v", err)
			}
			return
		}
		for _, document := range documents {
			encoded, err := json.Marshal(document.Object)
			if err != nil {
				t.Fatal(err)
			}
			if again, err := Parse("f.json", encoded); err != nil || len(again) != 1 {
				t.Fatalf("%s read back as %v, %v", encoded, again, err)
			}
		}
	})
}
