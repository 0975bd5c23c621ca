package shape

import (
	"context"
	"fmt"

	"pawl/pkg/engine"
)

// NotGenerated warns a policy that asks for one of Kubernetes' own admission policies and cannot have it. field is the
// one that asks.
func NotGenerated(ctx context.Context, cluster engine.Cluster, policy *engine.Policy, field string) (warnings []string) {
	if policy.Native == nil || policy.Err != nil {
		return nil
	}
	_, err := policy.Native.Translate(func(selector engine.Selector) []engine.APIResource {
		served, _ := cluster.Resources(ctx, selector) // Translate says that there are none
		return served
	})
	switch {
	case err == nil:
		return nil
	case !policy.Admission:
		return []string{fmt.Sprintf("%s: no admission policy is generated, and admission is off, so nothing applies this policy to requests (any that was generated earlier stays as it is): %v", field, err)}
	}
	return []string{fmt.Sprintf("%s: no admission policy is generated, so Pawl's webhook applies this policy: %v", field, err)}
}
