// Package native holds what the parts of Pawl agree on about the admission policies that it generates: their names, and
// the [Record] in which intake's leader says whether one is in force. Intake's replicas take a policy out of the webhook
// by that record, the status service shows it, and `pawl status` checks it. None of this needs the bus.
package native

import (
	"encoding/json"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"pawl/pkg/engine"
	"pawl/pkg/kube"
)

const (
	// Label marks generated admission policies and their bindings, and the Leases that hold records: one for each
	// cluster-wide policy that asks for an admission policy.
	Label      = "pawl/admission-policy"
	annotation = "pawl/record"
)

// Leases is the resource in which records are kept.
var Leases = coordinationv1.SchemeGroupVersion.WithResource("leases")

// The kinds of admission policy.
const (
	Validating = "ValidatingAdmissionPolicy"
	Mutating   = "MutatingAdmissionPolicy"
)

// ResourcesOf returns the resources of an admission policy of the kind, and of its binding.
func ResourcesOf(kind string) [2]schema.GroupVersionResource {
	stem, version := strings.ToLower(strings.TrimSuffix(kind, "y")), admissionregistrationv1.SchemeGroupVersion
	return [2]schema.GroupVersionResource{version.WithResource(stem + "ies"), version.WithResource(stem + "ybindings")}
}

// NameOf returns the kind and name of the admission policy that a policy would have. Both are empty if it can have none.
func NameOf(policy engine.Ref) (kind, name string) {
	switch policy.Kind {
	case "ClusterPolicy":
		return Validating, "cpol-" + policy.Name
	case "ValidatingPolicy":
		return Validating, "vpol-" + policy.Name
	case "MutatingPolicy":
		return Mutating, "mpol-" + policy.Name
	}
	return "", ""
}

// Record is what became of a policy's request for an admission policy. The zero value stands for no record.
type Record struct {
	Policy engine.Ref `json:"policy"`
	// Generation is the last of the policy that the admission policy, or its absence, is known to reflect.
	Generation int64 `json:"generation"`
	// Generated is true if the API server has been seen to run the admission policy, so that the webhook need not.
	Generated bool `json:"generated"`
	// Message says why it is false.
	Message string `json:"message,omitempty"`
	// Kept is true if the admission policy from before that cause is left as it is, since the policy has admission off.
	Kept bool `json:"kept,omitempty"`
	// Wanted is a hash of the admission policy and binding that were written, and Stored names the versions that this made.
	Wanted string `json:"wanted,omitempty"`
	Stored string `json:"stored,omitempty"`
}

// LeaseName names the Lease of a policy's record.
func LeaseName(policy types.UID) string { return "admission-policy-" + string(policy) }

// Read returns the record in a Lease. A damaged one counts as none.
func Read(lease metav1.Object) (record Record) {
	if json.Unmarshal([]byte(lease.GetAnnotations()[annotation]), &record) != nil {
		return Record{}
	}
	return record
}

// Write puts the record into a Lease's metadata.
func (r Record) Write(lease *metav1.ObjectMeta) {
	encoded, _ := json.Marshal(r) // strings, numbers and booleans always encode
	metav1.SetMetaDataLabel(lease, Label, "true")
	metav1.SetMetaDataAnnotation(lease, annotation, string(encoded))
}

// Records follows all records, once its informer runs. It is safe for concurrent use.
type Records struct {
	cache.SharedIndexInformer
	namespace string
}

// NewRecords takes Pawl's own namespace.
func NewRecords(clients *kube.Clients, namespace string) *Records {
	return &Records{clients.Informer(kube.Watch{Resource: Leases, Namespace: namespace, Labels: Label, MetadataOnly: true}), namespace}
}

// Of returns a policy's record.
func (r *Records) Of(policy *engine.Policy) Record {
	item, found, _ := r.GetStore().GetByKey(r.namespace + "/" + LeaseName(policy.UID))
	if !found {
		return Record{}
	}
	return Read(item.(metav1.Object))
}

// OnChange calls listener with the policy of each record that is written or deleted. It must not block.
func (r *Records) OnChange(listener func(engine.Ref)) {
	kube.OnChange(r.SharedIndexInformer, func(lease metav1.Object) { listener(Read(lease).Policy) })
}
