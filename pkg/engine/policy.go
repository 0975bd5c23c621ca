package engine

import (
	"context"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Ref names a policy or an exception. Namespace is empty for cluster-wide kinds.
type Ref struct{ Kind, Namespace, Name string }

// Key is "name" or "namespace/name", as reports and exceptions spell a policy.
func (r Ref) Key() string {
	if r.Namespace == "" {
		return r.Name
	}
	return r.Namespace + "/" + r.Name
}

// String is "Kind/name" or "Kind/namespace/name". It is unique among policies.
func (r Ref) String() string { return r.Kind + "/" + r.Key() }

// Policy is a compiled policy of any kind.
type Policy struct {
	Identity
	// Err is why the policy did not compile. Such a policy keeps the rules whose selectors could be read; each of them
	// evaluates to this error for what it matches, as far as that can be read, so that the failure policy still applies.
	Err error

	Admission  bool // evaluated on admission
	Background bool // evaluated by background scans
	ApplyOne   bool // evaluation stops after the first rule that passes or fails
	// Unreported keeps all its results out of policy reports, and so the policy out of scans.
	Unreported bool
	// Exceptions are those that it was compiled with.
	Exceptions []Ref
	// WarnsOfNeeds admits the policy with a warning, not a refusal, if the generator lacks what its rules need.
	WarnsOfNeeds bool
	// ShowsScanRights asks for a condition in the status while the reports service may not read what it should scan.
	ShowsScanRights bool
	Webhook         Webhook
	Rules           []*Rule // in order, those derived for Pod controllers included
	Style           Style
	// Native is nil unless the policy asks for one of Kubernetes' own admission policies to be generated from it.
	Native *Native

	// namesTTL is set for a namespaced policy whose text names the TTL label.
	namesTTL bool
}

// Identity is what a policy takes from its stored object's metadata. [Languages.Compile] fills it in.
type Identity struct {
	Ref
	// Resource is where policies of this kind are stored.
	Resource    schema.GroupVersionResource
	UID         types.UID
	Generation  int64
	Created     time.Time
	Labels      map[string]string
	Annotations map[string]string
	// Revision changes whenever results may: with the UID, the spec, a Kyverno annotation, or an exception.
	Revision string
}

// Webhook is how a policy wants the API server to call for it. Zero values mean that it does not say.
type Webhook struct {
	FailurePolicy   admissionregistrationv1.FailurePolicyType
	Timeout         time.Duration
	MatchConditions []admissionregistrationv1.MatchCondition
	Reinvoke        bool
	// The API server applies these selectors, so they exempt requests even while Pawl is down.
	NamespaceSelector, ObjectSelector *metav1.LabelSelector
	// MatchEquivalent asks to be called for other versions of a selected resource too.
	MatchEquivalent bool
}

// Style is how a policy's language words things for users. It is never nil, even if the policy did not compile.
type Style interface {
	// WebhookName is the stem of the webhook's name for Validate or Mutate, such as "validate.kyverno.svc".
	WebhookName(RuleType) string
	// Denial words the refusal of a request. The responses all have this style and hold only the blocking results.
	Denial(req *Request, blocked []Response) string
	// Warning words one result as an admission warning.
	Warning(policy Ref, result Result) string
	// ReportSource is the source of this policy's results in policy reports.
	ReportSource(RuleType) string
	// Status renders the policy's whole status, but for stats. The first condition is always Ready.
	Status(conditions []metav1.Condition) Object
	// Conditions reads back from a stored status what Status was given.
	Conditions(status Object) []metav1.Condition
}

// RuleType says what a rule does, and so which service runs it.
type RuleType string

// The rule types. Validate and Mutate run on admission; the other two are background work.
const (
	Validate       RuleType = "validate"
	Mutate         RuleType = "mutate"
	Generate       RuleType = "generate"
	MutateExisting RuleType = "mutateExisting"
)

// PinImages rules replace tags with digests, after all mutations. Each serves the Validate rule of the same name, which
// comes before it in the policy and verifies those digests.
const PinImages RuleType = "pinImages"

// Rule is one compiled rule. A policy kind without rules compiles to one rule with an empty name.
type Rule struct {
	Name string
	Type RuleType
	// Selectors cover every request that the rule can match. Webhook rules, watches and the index derive from them.
	Selectors []Selector
	// Controllers is set for a rule that was derived from, or extended beyond, one for Pods. It picks every Pod
	// controller that the original covers this way. The rule passes over what they control, except for Pods.
	Controllers []Selector
	// Payloads is true if the rule is for JSON documents that are no Kubernetes objects. It then has no Selectors, and only
	// the CLI runs it.
	Payloads bool
	// Enforces is true if a failure of this Validate rule can deny a request. A PinImages rule repeats its validation's.
	Enforces bool
	// Scanned is true if background scans run this Mutate rule too. It then fails an object that lacks the mutation.
	Scanned bool
	// SkipBackgroundRequests is true if the generator's own writes do not trigger this rule.
	SkipBackgroundRequests bool
	Reads                  Reads
	// Lifecycle is set for Generate and MutateExisting rules.
	Lifecycle Lifecycle
	// Needs are the rights that the generator must hold for this rule, as far as they are known before it runs.
	Needs   []Access
	Program Program
}

// Reads lists the parts of a request, beyond its object, that a rule's match or body refers to.
type Reads struct {
	OldObject bool
	Operation bool // in an expression; operations that are only selected show in Selectors
	Requester bool // user info, subjects, service account or roles
	Roles     bool // Request.Roles or Request.ClusterRoles, which are costly to fill in
}

// Lifecycle says how the objects that a background rule writes are looked after.
type Lifecycle struct {
	// Existing also runs the rule, when the policy appears or changes, for triggers that are already stored.
	Existing bool
	// Synchronize keeps targets in line with the rule, the trigger and the source.
	Synchronize bool
	// Orphan keeps synchronized targets when the rule or the policy is deleted. It is always true for a single clone.
	Orphan          bool
	ServerSideApply bool
	// Naming, if set, changes with each edit to the fields that name the targets. Such an edit leaves the former targets
	// in place, no longer synchronized. Without it they are deleted.
	Naming string
	// Sources are the objects that the rule clones, as far as they are known before it runs.
	Sources []Source
	// Matching changes with each edit to the fields that pick a Generate rule's triggers.
	Matching string
	// SparesOthers leaves an object alone that has a synchronized target's name but was not generated. Otherwise it is taken over.
	SparesOthers bool
	// Drafts are the objects that the rule generates, as far as it spells them out. Values may be nil or hold variables.
	Drafts []Object
}

// Source selects objects that a rule clones. An empty Name selects all in Namespace that fit Labels (nil for all).
type Source struct {
	Kind            schema.GroupVersionKind // Group and Version may be "*"
	Resource        string                  // the plural, if Kind.Kind is empty
	Namespace, Name string
	Labels          labels.Selector
}

// Selector picks the source's resource.
func (s Source) Selector() Selector {
	return Selector{Group: s.Kind.Group, Version: s.Kind.Version, Kind: s.Kind.Kind, Resource: s.Resource}
}

// Access is a right on the resources that Selector picks. An empty Namespace means all, or not yet known.
type Access struct {
	Selector  Selector
	Namespace string
	Verbs     []string
}

// Program evaluates one rule. It must not modify the request, or anything it gets from the cluster.
type Program interface {
	// Matches reports whether the rule selects the request. It leaves out what only Run can judge, such as preconditions.
	Matches(ctx context.Context, env Env, req *Request) (bool, error)
	// Run evaluates a request that matched. The caller fills in the result's Rule and Duration.
	Run(ctx context.Context, env Env, req *Request) Result
}

// Rule returns the rule of that name, or nil.
func (p *Policy) Rule(name string) *Rule {
	for _, rule := range p.Rules {
		if rule.Name == name {
			return rule
		}
	}
	return nil
}

// FailsClosed reports whether a request is refused when this rule cannot be evaluated. Unless the policy says
// otherwise, only rules that merely audit fail open.
func (p *Policy) FailsClosed(rule *Rule) bool {
	if p.Webhook.FailurePolicy != "" {
		return p.Webhook.FailurePolicy == admissionregistrationv1.Fail
	}
	traits := rule.Traits()
	if traits.Prepares {
		return rule.Enforces
	}
	return !traits.AuditsOnly
}
