package scan

import (
	"hash/maphash"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"pawl/internal/reportformat"
	"pawl/internal/watches"
	"pawl/pkg/engine"
	"pawl/pkg/kube"
	"pawl/services/reports/internal/ledger"
)

var seed = maphash.MakeSeed()

// plan says how one kind is watched.
type plan struct {
	// versions are those that the scanned rules need. Objects are listed in the first, and fetched in the others.
	versions []engine.APIResource
	// policies are those that scan the kind.
	policies []*engine.Policy
	// audits are those that audit the kind only on admission. Their results too need the watch, which confirms them.
	audits []*engine.Policy
	// revision changes with any cluster-wide policy that judges the kind, on admission or in the scan. tenants has the
	// same for the policies of each namespace.
	revision uint64
	tenants  map[string]uint64
}

// changesSince returns what must be evaluated again after an earlier plan: all objects, or those of some namespaces.
func (p *plan) changesSince(earlier *plan) (all bool, namespaces []string) {
	if p.revision != earlier.revision || !slices.Equal(p.versions, earlier.versions) {
		return true, nil
	}
	for namespace, revision := range p.tenants {
		if earlier.tenants[namespace] != revision {
			namespaces = append(namespaces, namespace)
		}
	}
	for namespace := range earlier.tenants {
		if _, stays := p.tenants[namespace]; !stays {
			namespaces = append(namespaces, namespace)
		}
	}
	return false, namespaces
}

// plans works out, for each kind that a policy judges, what the scan must do. known lists preferred versions first.
func plans(policies *engine.Set, options ledger.Options, known func(engine.Selector) []kube.Served) map[schema.GroupKind]*plan {
	all := map[schema.GroupKind]*plan{}
	covered := map[[5]string][]engine.APIResource{}
	for _, policy := range policies.All() {
		for _, rule := range policy.Rules {
			if !rule.Traits().Scanned {
				continue
			}
			for _, s := range rule.Selectors {
				key := [5]string{s.Group, s.Version, s.Kind, s.Resource, s.Subresource}
				if _, done := covered[key]; !done {
					covered[key] = watchable(known(s))
				}
				for _, resource := range covered[key] {
					if policy.Namespace != "" && !resource.Namespaced {
						continue
					}
					name := resource.GVK().GroupKind()
					if all[name] == nil {
						all[name] = &plan{tenants: map[string]uint64{}}
					}
					all[name].add(policy, resource, options.Scans(policy, rule) && slices.Contains(s.Operations, engine.Create))
					if options.AdmissionReports && rule.Traits().AuditsOnly && !options.Scans(policy, rule) {
						all[name].audits = append(all[name].audits, policy)
					}
				}
			}
		}
	}
	return all
}

func (p *plan) add(policy *engine.Policy, resource engine.APIResource, scanned bool) {
	if revision := maphash.String(seed, policy.Revision+strconv.FormatBool(policy.Unreported)); policy.Namespace == "" {
		p.revision += revision
	} else {
		p.tenants[policy.Namespace] += revision
	}
	if !scanned {
		return
	}
	if !slices.Contains(p.versions, resource) {
		p.versions = append(p.versions, resource)
	}
	if n := len(p.policies); n == 0 || p.policies[n-1] != policy {
		p.policies = append(p.policies, policy)
	}
}

// watchable returns the first version of each kind that can be watched and reported on.
func watchable(served []kube.Served) []engine.APIResource {
	return slices.DeleteFunc(watches.Watchable(served), func(resource engine.APIResource) bool { return ownOutput(resource.GVK().GroupKind()) })
}

// ownOutput picks the kinds that a scan itself writes. Results about them would bring forth more of them, without end.
func ownOutput(name schema.GroupKind) bool {
	return reportformat.IsGroup(name.Group) || name.Kind == "Event" && (name.Group == "" || name.Group == "events.k8s.io")
}
