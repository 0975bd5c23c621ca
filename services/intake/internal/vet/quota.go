package vet

import (
	"context"
	"fmt"

	"pawl/internal/policysize"
	"pawl/pkg/engine"
	"pawl/services/intake/internal/review"
	"pawl/services/intake/internal/server"
)

const (
	// assured is what each namespace's policies may take whatever the others hold: about 80 policies of one short rule.
	assured = 512 << 10
	// sharedQuotas is the size, in quotas, of the pool for what namespaces hold beyond that. Two can fill their quota.
	sharedQuotas = 3
	// smallGrowth is what a label or a finalizer may add to a policy in a namespace that is over its quota. Such edits
	// are held to twice the limits, since enough of them add up to any size.
	smallGrowth = 1 << 10
)

// Quota bounds the policies of each namespace and of all together, since every replica of most services holds all of
// them in memory. Cluster-wide policies are neither bounded nor counted.
type Quota struct {
	// MiB is what a namespace's policies may weigh; 0 for no limit.
	MiB int64
	// Sizes gives [policysize.Of] of each stored policy.
	Sizes func() map[engine.Ref]int64
}

// Guard returns a handler that refuses a write past the quota, and leaves the others to next. Writes that arrive
// together are not counted against each other.
func (q Quota) Guard(next server.Handler) server.Handler {
	return func(ctx context.Context, call server.Call) (review.Answer, error) {
		if denial := q.denial(call.Request); denial != "" {
			return review.Answer{Denial: denial}, nil
		}
		return next(ctx, call)
	}
}

func (q Quota) denial(req *engine.Request) string {
	if q.MiB == 0 || req.Namespace == "" {
		return ""
	}
	size, quota := policysize.Of(req.Object), q.MiB<<20
	if req.OldObject != nil {
		switch growth := size - policysize.Of(req.OldObject); {
		case growth <= 0:
			return ""
		case growth <= smallGrowth:
			quota *= 2
		}
	}
	written := engine.Ref{Kind: req.Resource.Kind, Namespace: req.Namespace, Name: req.Name}
	held := map[string]int64{req.Namespace: size}
	for ref, stored := range q.Sizes() {
		if ref.Namespace != "" && ref != written {
			held[ref.Namespace] += stored
		}
	}
	free := sharedQuotas * quota
	for _, bytes := range held {
		free -= max(0, bytes-assured)
	}
	// As in a pool of package fair, a namespace may hold no more than is left free. So the pool is never used up.
	switch own := held[req.Namespace]; {
	case own > quota:
		return fmt.Sprintf("the policies of namespace %s would take more than the %d MiB that intake's --namespace-policy-mib allows", req.Namespace, q.MiB)
	case own-assured > max(0, free):
		return fmt.Sprintf("the policies of namespace %s would take more than their share of the %d MiB that all namespaces have together, "+
			"which is %d times intake's --namespace-policy-mib", req.Namespace, sharedQuotas*q.MiB, sharedQuotas)
	}
	return ""
}
