package scan

import (
	"context"
	"errors"
	"hash/maphash"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"pawl/internal/admission"
	"pawl/pkg/engine"
	"pawl/pkg/policyevent"
	"pawl/pkg/redact"
	"pawl/pkg/report"
	"pawl/services/reports/internal/ledger"
)

// objectTimeout bounds the evaluation of one object by all policies.
const objectTimeout = 30 * time.Second

var evaluated = promauto.NewCounter(prometheus.CounterOpts{Name: "pawl_reports_scanned_objects_total", Help: "Objects that the background scan has evaluated."})

// round says which listing of a kind was the last, and which was the last to be caused by the interval.
type round struct{ pass, epoch uint64 }

type evaluator struct {
	ledger   *ledger.Ledger
	env      func() engine.Env
	events   *policyevent.Recorder
	filtered func(*engine.Request) bool
	health   *health // of the lane that this copy evaluates for
}

// sighting is an object as it was seen, with the policies of that moment.
type sighting struct {
	ref        engine.ObjectRef
	req        *engine.Request
	state      ledger.State
	versions   []engine.APIResource
	policies   *engine.Set
	candidates []*engine.Policy
	stamp      uint64
}

// sight works out what an object's results depend on. It is listed in the resource, and fetched in the other versions.
func (e *evaluator) sight(versions []engine.APIResource, resource engine.APIResource, object *unstructured.Unstructured, at round) sighting {
	s := sighting{
		ref: engine.ObjectRef{Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID()},
		req: engine.Stored(resource, object.Object), versions: versions, policies: e.ledger.Policies(),
		state: ledger.State{Version: object.GetResourceVersion(), Fingerprint: report.Fingerprint(object.Object)},
	}
	s.ref.APIVersion, s.ref.Kind = resource.GVK().ToAPIVersionAndKind()
	if !e.filtered(s.req) {
		s.candidates = s.policies.Candidates(s.req)
	}
	s.stamp = stampOf(s.req, s.state, s.candidates, len(versions), at.epoch)
	return s
}

// evaluate stores the object's results. It returns false if a lookup failed, so that another try may give others.
func (e evaluator) evaluate(ctx context.Context, h *health, s sighting, published []ledger.Entry) bool {
	evalCtx, cancel := context.WithTimeout(ctx, objectTimeout)
	defer cancel()
	e.health = h
	env := e.env()
	responses := redact.Results(s.req, e.run(evalCtx, env, s.req, s.versions, s.candidates))
	outdated := slices.DeleteFunc(published, func(entry ledger.Entry) bool { return stillApplies(evalCtx, env, s.req, s.policies, entry) })
	if ctx.Err() != nil {
		return true // the results may show the shutdown
	}
	return e.commit(s.ref, s.req, s.stamp, responses, outdated)
}

// stampOf hashes what an object's results depend on. It is never zero.
func stampOf(req *engine.Request, state ledger.State, candidates []*engine.Policy, versions int, epoch uint64) uint64 {
	var hash maphash.Hash
	hash.SetSeed(seed)
	maphash.WriteComparable(&hash, [3]uint64{state.Fingerprint, uint64(versions), epoch})
	if req.Resource.IsSecret() {
		hash.WriteString(state.Version) // the fingerprint leaves its values out
	}
	for _, policy := range candidates {
		if !policy.Unreported && slices.ContainsFunc(policy.Rules, func(rule *engine.Rule) bool { return rule.Traits().Scanned }) {
			hash.WriteString(policy.Revision)
		}
	}
	return hash.Sum64() | 1
}

// run evaluates each scanned rule once, on the first version of the object that it selects.
func (e *evaluator) run(ctx context.Context, env engine.Env, req *engine.Request, versions []engine.APIResource, candidates []*engine.Policy) (responses []engine.Response) {
	for _, policy := range candidates {
		response := engine.Response{Policy: policy}
		for _, rule := range policy.Rules {
			if !e.ledger.Scans(policy, rule) {
				continue
			}
			done := e.health.run(policy.Ref)
			result := runRule(ctx, env, req, versions, policy, rule)
			done()
			if result.Status != engine.NoMatch && !result.Unreported {
				response.Results = append(response.Results, result)
			}
			if policy.ApplyOne && (result.Status == engine.Pass || result.Status == engine.Fail) {
				break
			}
		}
		if len(response.Results) > 0 {
			responses = append(responses, response)
		}
	}
	if len(responses) > 0 {
		evaluated.Inc()
	}
	admission.ShareVerified(responses)
	return responses
}

func runRule(ctx context.Context, env engine.Env, req *engine.Request, versions []engine.APIResource, policy *engine.Policy, rule *engine.Rule) engine.Result {
	if len(versions) == 1 || rule.Selects(req) {
		return policy.Run(ctx, env, req, rule)
	}
	for _, version := range versions[1:] {
		if !rule.Selects(engine.Stored(version, req.Object)) {
			continue
		}
		object, err := env.Cluster.Get(ctx, version, (&unstructured.Unstructured{Object: req.Object}).GetNamespace(), req.Name)
		if err != nil {
			result := engine.Errored(err)
			result.Rule = rule
			return result
		}
		return policy.Run(ctx, env, engine.Stored(version, object), rule)
	}
	return engine.Result{}
}

// stillApplies is false only if the rule behind a published verdict is sure not to match the object any more.
func stillApplies(ctx context.Context, env engine.Env, req *engine.Request, policies *engine.Set, entry ledger.Entry) bool {
	policy, rule := entry.Resolve(policies)
	if rule == nil || !rule.Traits().Validates || rule.Traits().ReadsRequest {
		return true
	}
	otherVersion := func(s engine.Selector) bool {
		exact := s.Covers(req.Resource)
		s.Version = "*"
		return !exact && s.Covers(req.Resource)
	}
	update := req.WithObject(req.Object)
	update.Operation, update.OldObject, update.Background = engine.Update, req.Object, false
	// Rules without a name may be several, one for each kind.
	for _, same := range policy.Rules {
		if same.Name != rule.Name {
			continue
		}
		if slices.ContainsFunc(same.Selectors, otherVersion) {
			return true
		}
		for _, req := range []*engine.Request{req, update} {
			if matched, err := policy.Matches(ctx, env, req, same); matched || err != nil {
				return true
			}
		}
	}
	return false
}

// commit stores the results, and raises Events for those that are new.
func (e *evaluator) commit(ref engine.ObjectRef, req *engine.Request, stamp uint64, responses []engine.Response, outdated []ledger.Entry) (settled bool) {
	var entries []ledger.Entry
	for _, response := range responses {
		for _, result := range response.Results {
			entries = append(entries, ledger.Scanned(response.Policy, result))
			if lookup := (*engine.LookupError)(nil); result.Err != nil && errors.As(result.Err, &lookup) {
				stamp = 0
			}
		}
	}
	if added := e.ledger.SetScanned(ref, stamp, entries, outdated, time.Now()); len(added) > 0 {
		var news []engine.Response
		for _, response := range responses {
			for i := range response.Results {
				if slices.Contains(added, entries[0]) {
					news = append(news, engine.Response{Policy: response.Policy, Results: response.Results[i : i+1]})
				}
				entries = entries[1:]
			}
		}
		e.events.Scanned(req, news)
	}
	return stamp != 0
}
