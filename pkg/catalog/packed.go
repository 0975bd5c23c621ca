package catalog

import (
	"encoding/json"
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"pawl/internal/policysize"
	"pawl/pkg/engine"
)

// packed is a field of a cached policy, kept as JSON. Decoded, a spec or a status takes about ten times as much, and
// once the policy is compiled they are seldom read.
type packed struct {
	text       []byte
	policySize int64 // of the whole policy, as the quota weighs it
}

// MarshalJSON gives a packed policy the same [engine.Revision] as a decoded one.
func (p packed) MarshalJSON() ([]byte, error) { return p.text, nil }

// pack replaces a policy's spec and status. One that is absent becomes null, which unpack leaves out again.
func pack(policy *unstructured.Unstructured) {
	if _, done := policy.Object["spec"].(packed); done {
		return
	}
	size := policysize.Of(policy.Object)
	for _, field := range []string{"spec", "status"} {
		text, _ := json.Marshal(policy.Object[field]) // decoded JSON always encodes
		policy.Object[field] = packed{text, size}
	}
}

// unpack returns a shallow copy of a policy with those fields decoded.
func unpack(policy *unstructured.Unstructured, fields ...string) engine.Object {
	object := maps.Clone(policy.Object)
	for _, field := range fields {
		if p, ok := object[field].(packed); ok {
			var value any
			_ = utiljson.Unmarshal(p.text, &value) // pack encoded it
			if object[field] = value; value == nil {
				delete(object, field)
			}
		}
	}
	return object
}
