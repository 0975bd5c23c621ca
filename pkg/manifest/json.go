package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	kjson "sigs.k8s.io/json"

	"pawl/internal/jsonsize"
)

var (
	errNotJSON = errors.New("invalid JSON")
	errTooDeep = fmt.Errorf("values are nested deeper than the limit of %d levels", MaxDepth)
)

// parseJSON reads a stream of JSON values.
func parseJSON(name string, text []byte) (roots []Root, _ error) {
	decoder := kjson.NewDecoderCaseSensitivePreserveInts(bytes.NewReader(text))
	line, counted := 1, 0
	// lineAt gives the line of the first value from an offset on. Offsets must not go back.
	lineAt := func(offset int) int {
		offset = len(text) - len(bytes.TrimLeft(text[max(offset, counted):], " \t\n,"))
		line, counted = line+bytes.Count(text[counted:offset], []byte("\n")), offset
		return line
	}
	for {
		root, start := Root{Line: lineAt(int(decoder.InputOffset()))}, counted
		switch err := decoder.Decode(&root.Value); {
		case errors.Is(err, io.EOF):
			return roots, nil
		case err != nil && strings.HasSuffix(err.Error(), "exceeded max depth"),
			err == nil && jsonsize.Measure(text[start:decoder.InputOffset()]).Depth-1 > MaxDepth: // the root is at level 0
			return nil, &Error{name, line, errTooDeep}
		case err != nil:
			// A decoder's offsets do not count from a fixed place, but Unmarshal's do.
			if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text[start:], &root.Value)); ok {
				lineAt(start + int(syntax.Offset) - 1)
			}
			return nil, &Error{name, line, fmt.Errorf("%w: %w", errNotJSON, err)}
		}
		root.JSON = text[start:decoder.InputOffset()]
		if object, ok := root.Value.(map[string]any); !ok || object["items"] != nil {
			for _, offset := range itemOffsets(text[start:], ok) {
				root.itemLines = append(root.itemLines, lineAt(start+offset))
			}
		}
		roots = append(roots, root)
	}
}

// itemOffsets finds the items of the list with which valid JSON starts, or of the field items of that object.
func itemOffsets(text []byte, inObject bool) (offsets []int) {
	decoder, skipped := json.NewDecoder(bytes.NewReader(text)), new(json.RawMessage)
	token, _ := decoder.Token()
	for inObject && decoder.More() {
		if field, _ := decoder.Token(); field == "items" {
			token, _ = decoder.Token()
			break
		}
		_ = decoder.Decode(skipped)
	}
	for token == json.Delim('[') && decoder.More() {
		offsets = append(offsets, int(decoder.InputOffset()))
		_ = decoder.Decode(skipped)
	}
	return offsets
}
