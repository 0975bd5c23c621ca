package command

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"pawl/cmd/pawl/internal/display"
	"pawl/cmd/pawl/internal/explain"
	"pawl/cmd/pawl/internal/live"
	"pawl/cmd/pawl/internal/replay"
	"pawl/internal/admission"
	"pawl/internal/cleanup"
	"pawl/internal/decisions"
	"pawl/internal/reads"
	"pawl/pkg/engine"
)

type explainOptions struct {
	installation
	in string
}

func newExplain() *cobra.Command {
	var o explainOptions
	cmd := &cobra.Command{
		Use:   "explain (ID | KIND/NAME | KIND/NAMESPACE/NAME)",
		Short: "Show why each rule matched a request or a stored object or not, and why it passed or failed",
		Long: "Show why each live rule matches or not, and why it passes or fails, for a recorded request or a stored object.\n" +
			"An ID comes with each denial, and from `pawl decisions`.",
		Example:           "  pawl explain 0b0f6c1e-5d0c-4c59-9d0e-3f1f7e0a8c21\n  pawl explain deployment/web --in shop\n  pawl explain Namespace/shop",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			screen, _ := screens(cmd)
			run := o.recorded
			if strings.Contains(args[0], "/") {
				run = o.stored
			}
			if err := run(cmd.Context(), screen, args[0]); err != nil {
				return err
			}
			return finish(screen, 0)
		},
	}
	o.addFlags(cmd.Flags())
	cmd.Flags().StringVar(&o.in, "in", "", `the object's namespace (default "default")`)
	return cmd
}

func (i *installation) load(ctx context.Context) (*live.World, *live.Installed, error) {
	clients, err := i.cluster.Connect()
	if err != nil {
		return nil, nil, err
	}
	world := live.NewWorld(ctx, clients)
	installed, err := world.Installed(ctx, i.namespace)
	return world, installed, err
}

func (o *explainOptions) stored(ctx context.Context, screen *display.Screen, target string) error {
	parts, namespace := strings.Split(target, "/"), cmp.Or(o.in, metav1.NamespaceDefault)
	if len(parts) > 3 || slices.Contains(parts, "") {
		return fmt.Errorf("%q is neither KIND/NAME nor KIND/NAMESPACE/NAME", target)
	} else if len(parts) == 3 {
		namespace = parts[1]
	}
	world, installed, err := o.load(ctx)
	if err != nil {
		return fmt.Errorf("%w (give the object's namespace with --in)", err)
	}
	served, err := world.Read(ctx, reads.Discover{Group: "*", Version: "*", Kind: "*"})
	if err != nil {
		return err
	}
	kind, group, _ := strings.Cut(parts[0], ".")
	i := slices.IndexFunc(served.Resources, func(r reads.Resource) bool {
		return (strings.EqualFold(r.Kind, kind) || strings.EqualFold(r.Resource, kind)) && (group == "" || r.Group == group)
	})
	if i < 0 {
		return fmt.Errorf("the cluster serves no kind %q", parts[0])
	}
	found, err := world.Read(ctx, reads.Get{Resource: served.Resources[i], Namespace: namespace, Name: parts[len(parts)-1]})
	if err != nil {
		return err
	}
	req := replay.Recreate(engine.APIResource(served.Resources[i]), found.Object)
	record := decisions.Describe(req, "", time.Now())
	screen.Heading(display.Bold, record.Resource()+", as if it were created now by an unknown user")
	rehearse(ctx, screen, installed, installed.Compile(installed.Objects), replay.New(world).For(&record), req, true)
	return nil
}

func (o *explainOptions) recorded(ctx context.Context, screen *display.Screen, id string) error {
	log, disconnect, err := o.openLog(ctx)
	if err != nil {
		return err
	}
	defer disconnect()
	decision, err := log.Find(ctx, id)
	if err != nil {
		return err
	}
	printDecision(screen, decision)
	if decision.Write == "" {
		screen.Line(display.Plain, "\nThe request itself was not recorded. For a trace of the next one, add its kind to the config key recordKinds.\n"+
			"`pawl apply --explain` traces a file.")
		return nil
	}
	world, installed, err := o.load(ctx)
	if err != nil {
		return err
	}
	lookups, request := replay.New(world), decision
	query := decisions.Query{Topic: decisions.Everything, Namespace: decision.Namespace, Since: decision.Time.Add(-replay.Window), Containing: decision.Write}
	_, err = log.Each(ctx, query, func(record decisions.Record) {
		if record.Result == decisions.LookedUp {
			lookups.Add(record)
		} else if record.Result == decisions.Recorded && decision.Result != decisions.Recorded && likelier(record, request, decision.Time) {
			request = record
		}
	})
	if err != nil {
		return err
	}
	if request.Request == nil {
		screen.Line(display.Plain, "\nThe request itself is not in the log: it was too large, was dropped, or has made way for newer ones.")
		return nil
	}
	policies := installed.Compile(installed.Objects)
	screen.Line(display.Bold, "\nThe recorded request under the policies as they are now")
	for _, note := range replayNotes(decision, request.Request, policies) {
		screen.Heading(display.Yellow, "  "+note)
	}
	rehearse(ctx, screen, installed, policies, lookups.For(&request), request.Replay(), false)
	return nil
}

// likelier reports whether a recorded request is likelier than best to be that of a decision. It is the last one before
// it, unless another replica's clock has put it just after.
func likelier(record, best decisions.Record, decided time.Time) bool {
	if record.Time.After(decided) {
		return best.Result != decisions.Recorded && record.Time.Sub(decided) < replay.ClockSkew
	}
	return best.Result != decisions.Recorded || best.Time.After(decided) || record.Time.After(best.Time)
}

func printDecision(screen *display.Screen, r decisions.Record) {
	screen.Heading(display.Bold, fmt.Sprintf("%s %s by %s at %s: %s", r.Operation, r.Resource(), r.User, r.Time.Format(time.RFC3339), r.Outcome()))
	if r.Message != "" {
		screen.Heading(display.Plain, "  "+r.Message)
	}
	for _, finding := range r.Findings {
		effect := "did not deny"
		if finding.Denies {
			effect = "denied"
		}
		screen.Heading(display.Plain, fmt.Sprintf("  %s %s (%s, %s): %s", finding.PolicyKind, finding.Name(), finding.Status, effect, finding.Message))
	}
}

// replayNotes says how the trace may differ from what happened.
func replayNotes(decision decisions.Record, request *decisions.Request, policies *engine.Set) (notes []string) {
	for _, finding := range decision.Findings {
		unchanged := slices.ContainsFunc(policies.All(), func(policy *engine.Policy) bool { return policy.Revision == finding.Revision })
		if !unchanged {
			notes = append(notes, fmt.Sprintf("%s %s or its exceptions have since been changed or deleted.", finding.PolicyKind, finding.Policy))
		}
	}
	if request.Redacted {
		notes = append(notes, "The request held a Secret, so only its outline was recorded. Rules about the rest may decide differently here.")
	}
	if request.RolesUnknown {
		notes = append(notes, "The requester's roles were not recorded.")
	}
	return slices.Compact(notes)
}

// rehearse prints what exempts a request, and what every rule makes of it all the same.
func rehearse(ctx context.Context, screen *display.Screen, installed *live.Installed, policies *engine.Set, source *replay.Source, req *engine.Request, stored bool) {
	pipeline := installed.Pipeline
	pipeline.Env.Source = source
	switch {
	case slices.Contains(pipeline.Exempt, req.Namespace):
		screen.Line(display.Yellow, "  Admission calls no policy in this namespace, which is exempt.")
	case pipeline.Filters(req):
		screen.Line(display.Yellow, "  The config key resourceFilters keeps this object from every policy.")
	default:
		for _, policy := range policies.Candidates(req) {
			if _, scheduled := cleanup.PlanOf(policy); scheduled {
				continue
			}
			if !policy.Admission {
				screen.Heading(display.Yellow, fmt.Sprintf("  %s does not run on admission.", policy.Ref))
			} else if included, err := pipeline.Reach(policy).Includes(ctx, req); !included && err == nil {
				screen.Heading(display.Yellow, fmt.Sprintf("  The webhook of %s is not called, because of its selectors or match conditions or the config's.", policy.Ref))
			}
		}
	}
	explanation := explain.Explanation{Stored: stored}
	pipeline.Env.Traced = explanation.Add
	admission.Rehearse(ctx, pipeline.Env, policies.All(), req.Object, func(_ *engine.Policy, object engine.Object) *engine.Request { return req.WithObject(object) })
	if explanation.Print(screen); len(policies.All()) == 0 {
		screen.Line(display.Plain, "  There are no policies.")
	}
	today, unanswered := source.Gaps()
	if today && !stored {
		screen.Line(display.Yellow, "  Lookups that were not recorded were answered with today's data.")
	}
	if unanswered != nil {
		screen.Heading(display.Yellow, "  The trace is incomplete: "+unanswered.Error()+".")
	}
}
