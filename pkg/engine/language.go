package engine

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"pawl/internal/ttlkeys"
)

// reportsDisabledLabel keeps a policy out of reports. As in Kyverno, its value does not matter.
const reportsDisabledLabel = "reports.kyverno.io/disabled"

// Kind is a kind of policy or exception. Its Version is the one that services read and write; a language compiles all.
type Kind struct {
	APIResource
	// Exception is also true for a binding, which is compiled with the policy that it names in the same way.
	Exception bool
	// Labels, if set, selects the only stored objects of the kind that concern Pawl.
	Labels string
}

// Language compiles a family of policy kinds.
type Language interface {
	Kinds() []Kind
	// Compile never returns nil: a fault is in the policy's Err. It is given the exceptions that name the policy, and
	// leaves Identity to the caller.
	Compile(policy Object, exceptions []Object) *Policy
	// Check holds a policy that compiled to the further rules for new and edited ones. previous is nil for a new one.
	// Its errors name the field. It asks the cluster only which resources there are.
	Check(ctx context.Context, cluster Cluster, policy, previous Object) (warnings []string, err error)
	// Exception checks an exception and returns the policies that it names.
	Exception(exception Object) (policies []Ref, warnings []string, err error)
}

// Languages is every language that a program understands.
type Languages []Language

// Kinds lists the policy and exception kinds of all languages.
func (l Languages) Kinds() (kinds []Kind) {
	for _, language := range l {
		kinds = append(kinds, language.Kinds()...)
	}
	return kinds
}

// For finds the language and kind of an object. It returns false if that is neither a policy nor an exception.
func (l Languages) For(object Object) (Language, Kind, bool) {
	gvk := (&unstructured.Unstructured{Object: object}).GroupVersionKind()
	for _, language := range l {
		for _, kind := range language.Kinds() {
			if kind.GVK().GroupKind() == gvk.GroupKind() {
				return language, kind, true
			}
		}
	}
	return nil, Kind{}, false
}

// Compile compiles a policy together with the exceptions that name it. It fails only if the object is no policy at
// all; a fault in the policy is in its Err.
func (l Languages) Compile(object Object, exceptions []Object) (*Policy, error) {
	meta := unstructured.Unstructured{Object: object}
	language, kind, ok := l.For(object)
	if !ok || kind.Exception {
		return nil, fmt.Errorf("%s is not a supported policy kind", schema.FromAPIVersionAndKind(meta.GetAPIVersion(), meta.GetKind()).GroupKind())
	}
	policy := compile(language, object, exceptions)
	policy.checkTypes()
	policy.Identity = Identity{
		Ref:      Ref{Kind: kind.Kind, Name: meta.GetName()},
		Resource: kind.GVR(), UID: meta.GetUID(), Generation: meta.GetGeneration(), Created: meta.GetCreationTimestamp().Time,
		Labels: meta.GetLabels(), Annotations: meta.GetAnnotations(),
		Revision: Revision(object, exceptions),
	}
	if _, policy.Unreported = policy.Labels[reportsDisabledLabel]; policy.Unreported {
		policy.ShowsScanRights = false
	}
	for _, exception := range exceptions {
		named := unstructured.Unstructured{Object: exception}
		policy.Exceptions = append(policy.Exceptions, Ref{named.GetKind(), named.GetNamespace(), named.GetName()})
	}
	if kind.Namespaced {
		policy.namesTTL = ttlkeys.NamedIn(object)
		if policy.Namespace = meta.GetNamespace(); policy.Namespace == "" {
			policy.Namespace = "default"
		}
	}
	return policy, nil
}

// Exception checks an exception of any language, and returns the policies that it names. A panic is its error.
func (l Languages) Exception(object Object) (policies []Ref, warnings []string, err error) {
	language, kind, ok := l.For(object)
	if !ok || !kind.Exception {
		return nil, nil, fmt.Errorf("%v is not a supported exception kind", object["kind"])
	}
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the compiler panicked: %v", cause)
		}
	}()
	return language.Exception(object)
}

// Revision is the Revision that Compile would give the policy. Generated objects record it, and get new random values
// when it changes, so what a released version left out of it must stay out.
func Revision(policy Object, exceptions []Object) string {
	hash := sha256.New()
	encoder := json.NewEncoder(hash)
	for _, object := range append([]Object{policy}, exceptions...) {
		meta := unstructured.Unstructured{Object: object}
		meaningful := Object{}
		for name, value := range meta.GetAnnotations() {
			if meaningfulAnnotation(name) {
				meaningful[name] = value
			}
		}
		// Decoded JSON always encodes.
		_ = encoder.Encode(Object{
			"uid": meta.GetUID(), "name": meta.GetName(), "annotations": meaningful, "spec": object["spec"],
			"priority": meta.GetLabels()["polex.kyverno.io/priority"],
		})
	}
	return hex.EncodeToString(hash.Sum(nil)[:8])
}

// meaningfulAnnotation picks the annotations that steer autogen or deleting, or show in reports. Others must not cause a rescan.
func meaningfulAnnotation(name string) bool {
	switch name {
	case "pod-policies.kyverno.io/autogen-controllers",
		"policies.kyverno.io/category", "policies.kyverno.io/severity", "policies.kyverno.io/scored",
		"pawl/dry-run", "pawl/max-deletions":
		return true
	}
	return false
}
