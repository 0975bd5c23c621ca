package offline

import (
	"encoding/base64"
	"maps"

	"pawl/internal/jsonvalue"
	"pawl/pkg/engine"
)

// encodedStringData is what the API server makes of a Secret's stringData. It is empty for any other object.
func encodedStringData(object engine.Object) engine.Object {
	if !engine.IsSecret(object) {
		return nil
	}
	encoded := engine.Object{}
	for key, value := range jsonvalue.Object(object["stringData"]) {
		if text, ok := value.(string); ok {
			encoded[key] = base64.StdEncoding.EncodeToString([]byte(text))
		}
	}
	return encoded
}

// FoldStringData returns a Secret with its stringData in its data, as a webhook gets it. Unlike the API server it
// keeps stringData, which policies that were only ever tested offline may read.
func FoldStringData(object engine.Object) engine.Object {
	encoded := encodedStringData(object)
	if len(encoded) == 0 {
		return object
	}
	folded, data := maps.Clone(object), engine.Object{}
	maps.Copy(data, jsonvalue.Object(object["data"]))
	maps.Copy(data, encoded)
	folded["data"] = data
	return folded
}

// UnfoldStringData returns an object without what FoldStringData added to the written one and no rule has changed.
func UnfoldStringData(object, written engine.Object) engine.Object {
	encoded, data := encodedStringData(written), maps.Clone(jsonvalue.Object(object["data"]))
	if len(encoded) == 0 || data == nil {
		return object
	}
	for key, value := range encoded {
		if _, stays := jsonvalue.Object(object["stringData"])[key]; !stays || data[key] != value {
			continue
		}
		delete(data, key)
		if before, had := jsonvalue.Object(written["data"])[key]; had {
			data[key] = before
		}
	}
	unfolded := maps.Clone(object)
	if unfolded["data"] = data; len(data) == 0 && written["data"] == nil {
		delete(unfolded, "data")
	}
	return unfolded
}
