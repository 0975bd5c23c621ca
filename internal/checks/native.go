package checks

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pawl/internal/native"
	"pawl/internal/observe"
	"pawl/pkg/engine"
)

// ConditionGenerated is false on a policy that asks for one of Kubernetes' own admission policies and has none in force.
const ConditionGenerated = "AdmissionPolicyGenerated"

// NotGenerated says why a policy lacks the admission policy that it asks for. It is empty if there is nothing to say yet.
func NotGenerated(policy *engine.Policy, record native.Record) string {
	if policy.Native == nil || policy.Err != nil || record.Generated {
		return ""
	}
	if policy.Namespace != "" { // it has no record, so that a tenant cannot fill Pawl's namespace with them
		_, err := policy.Native.Translate(nil)
		return err.Error()
	}
	return record.Message
}

func notGenerated(_ context.Context, in *Inputs, policy *engine.Policy) ([]string, error) {
	if in.Generated == nil || policy.Native == nil || policy.Err != nil {
		return nil, nil
	}
	record := in.Generated(policy)
	cause := NotGenerated(policy, record)
	switch {
	case record.Generated:
		return nil, nil
	case record.Kept:
		return []string{"the admission policy cannot be updated, and admission is off, so the earlier one stays as it is: " + cause}, nil
	case cause == "":
		cause = "intake's leader has yet to write one; if this lasts, see its log"
	}
	if !policy.Admission {
		return []string{"no admission policy is in force, and admission is off, so nothing applies this policy to requests: " + cause}, nil
	}
	return []string{"no admission policy is in force, so this policy holds only while intake runs: " + cause}, nil
}

// inspectLeftInForce names what Pawl generated before it returned to observe mode, in which it may not delete it.
func (h *Health) inspectLeftInForce(ctx context.Context, t Target) {
	if h.Mode != observe.Observe {
		return
	}
	for _, kind := range []string{native.Validating, native.Mutating} {
		left, err := t.Clients.Metadata.Resource(native.ResourcesOf(kind)[0]).List(ctx, metav1.ListOptions{LabelSelector: native.Label})
		switch {
		case apierrors.IsNotFound(err), apierrors.IsForbidden(err): // the kind is not served, or not this user's to see
		case err != nil:
			h.problem("observe mode", "generated admission policies cannot be listed: %v", err)
		default:
			for _, policy := range left.Items {
				h.problem(kind+"/"+policy.Name, "Pawl generated it, and the API server still runs it; delete it and its binding, "+
					"or remove the label %s if another engine keeps it now", native.Label)
			}
		}
	}
}

// generatedRecords returns nil if the records cannot be read.
func (h *Health) generatedRecords(ctx context.Context, t Target) func(*engine.Policy) native.Record {
	leases, err := t.Clients.Metadata.Resource(native.Leases).Namespace(h.Namespace).List(ctx, metav1.ListOptions{LabelSelector: native.Label})
	if err != nil {
		h.problem("policies", "the records of generated admission policies cannot be read: %v", err)
		return nil
	}
	byName := map[string]native.Record{}
	for i := range leases.Items {
		byName[leases.Items[i].Name] = native.Read(&leases.Items[i])
	}
	return func(policy *engine.Policy) native.Record { return byName[native.LeaseName(policy.UID)] }
}
