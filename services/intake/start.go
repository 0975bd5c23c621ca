package main

import (
	"context"

	"golang.org/x/sync/errgroup"

	"pawl/internal/checks"
	"pawl/internal/generate"
	"pawl/internal/images/imageservice"
	"pawl/internal/native"
	"pawl/internal/problems"
	"pawl/pkg/api"
	"pawl/pkg/catalog"
	"pawl/pkg/controller"
	"pawl/pkg/engine"
	"pawl/pkg/languages"
	"pawl/pkg/policyevent"
	"pawl/pkg/report"
	"pawl/pkg/service"
	"pawl/pkg/service/policies"
	"pawl/pkg/tally"
	"pawl/services/intake/internal/admit"
	"pawl/services/intake/internal/certificate"
	"pawl/services/intake/internal/offload"
	"pawl/services/intake/internal/record"
	"pawl/services/intake/internal/replica"
	"pawl/services/intake/internal/route"
	"pawl/services/intake/internal/server"
	"pawl/services/intake/internal/vet"
	"pawl/services/intake/internal/webhook"
)

// start wires the parts. All but the server and the leader's duties are support, so they go on while reviews drain.
func start(ctx context.Context, rt *service.Runtime, o options) error {
	if err := o.complete(rt.Namespace); err != nil {
		return err
	}
	reporter := problems.NewReporter(rt.Clients, rt.Namespace, api.Intake)
	rt.Support(reporter.Run)
	p := policies.Start(ctx, rt, catalog.WithoutStatus)
	alone := !rt.Observes() && !o.handover // otherwise Kyverno writes the same objects
	var generated *native.Records
	if alone {
		generated = native.NewRecords(rt.Clients, rt.Namespace)
	}
	router := route.NewRouter(p, rt.Config, generated, o.webhookTimeout)
	configurations := webhook.NewConfigurations(rt.Clients, rt.Namespace, o.mutateEarly)
	keeper := certificate.NewKeeper(rt.Clients, rt.Namespace, o.certificate, configurations.Trust)
	checker := &vet.Checker{
		Catalog: p.Catalog, Discovery: p.Discovery, Cluster: p.Cluster, Languages: languages.All, Configurations: configurations,
		May: checks.OwnRights(rt.Clients), GeneratorUser: o.generatorUser, Observes: rt.Observes(),
		Settings: func() engine.Settings { return rt.Config.Current().Settings }, List: generate.Pages(rt.Clients),
		ListTargets: func(ctx context.Context, resource engine.APIResource, policy *engine.Policy) ([]generate.Stored, error) {
			return generate.ListTargets(ctx, rt.Clients, resource, policy)
		},
	}
	images := imageservice.Start(rt, p, 0)
	deletions := &vet.DeletionGuard{
		Checker: checker, Namespace: rt.Namespace, CleanupUser: o.cleanupUser, CleanupMay: checks.RightsOf(rt.Clients, o.cleanupUser),
		Env: images.Env, Stored: p.Catalog.Stored,
	}
	self := replica.New(rt, replica.Options{Catalog: p.Catalog, Languages: languages.All, Router: router, Configurations: configurations, LeaseDuration: o.leaseDuration})
	peers := replica.NewPeers(rt.Clients, rt.Namespace)
	writer := &webhook.Writer{
		Configurations: configurations, Plan: router.Plan, Config: rt.Config.Current, Emit: rt.Events.Emit, Problems: reporter,
		Bundle: keeper.Bundle, Outdated: peers.Outdated, Exempt: o.exempt, Checked: checker.Resources(), Timeout: o.webhookTimeout,
		Observes: rt.Observes(),
	}
	configurations.OnChange(keeper.Recheck)
	for _, onChange := range []func(func()){configurations.OnChange, router.OnChange, keeper.OnChange, peers.OnChange, rt.Config.OnChange} {
		onChange(writer.Changed)
	}

	o.server.Certificate = keeper.Certificate
	s, judge := server.New(o.server), newJudge(ctx, rt, o, p, images.Env, router, reporter)
	// Pawl's own objects have a gate of their own, so that a flood of writes cannot keep anyone from mending a policy.
	resources, own := server.NewGate(o.concurrency), server.NewGate(o.concurrency)
	handle, duties := s.Observe, []func(context.Context) error{keeper.Renew, writer.Run, self.Sweep, images.Report(reporter)}
	if !rt.Observes() {
		handle = s.Handle
	}
	if alone {
		duties = append(duties, p.Cluster.WriteEntryStatus, newOffload(rt, o, p, router, writer, generated).Run)
	} else {
		duties = append(duties, func(ctx context.Context) error { return offload.DropRecords(ctx, rt.Clients, rt.Namespace) })
	}
	handle(string(route.Mutate), resources, judge.Handle)
	handle(string(route.Validate), resources, judge.Handle)
	handle(route.RecordPath, resources, judge.Record)
	handle(webhook.PolicyPath, own, vet.Quota{MiB: o.policyMiB, Sizes: p.Catalog.Sizes}.Guard(deletions.Policy))
	handle(webhook.TTLPath, resources, deletions.TTL)
	s.Handle(webhook.SelfPath, own, checker.Self)
	s.Handle(webhook.ProbePath, own, webhook.AnswerProbe)

	for _, run := range []func(context.Context) error{router.Run, configurations.Run, keeper.Run, peers.Run, self.Run} {
		rt.Support(run)
	}
	rt.Support(func(ctx context.Context) error { return self.Beat(ctx, s.LastRequest) })
	rt.Go(func(ctx context.Context) error {
		if !controller.WaitForSync(ctx, router.Loaded) {
			return nil
		}
		return s.Run(ctx)
	})
	rt.Lead(together(duties...))
	rt.ReadyWhen(s.Listening, "the webhook is not listening")
	rt.Ready(keeper.Ready)
	rt.Ready(self.Ready)
	return nil
}

func newOffload(rt *service.Runtime, o options, p policies.Policies, router *route.Router, writer *webhook.Writer, generated *native.Records) *offload.Keeper {
	keeper := &offload.Keeper{
		Clients: rt.Clients, Namespace: rt.Namespace, Policies: p, Config: rt.Config.Current, Records: generated,
		Exempt: o.exempt, GeneratorUser: o.generatorUser, Called: writer.Calls,
	}
	router.OnChange(keeper.Changed) // it follows the policies, the config, discovery and the records
	return keeper
}

func newJudge(ctx context.Context, rt *service.Runtime, o options, p policies.Policies, env func() engine.Env, router *route.Router, reporter *problems.Reporter) *admit.Judge {
	add := newPublisher(rt, o, reporter).Add
	confirmer := record.NewConfirmer(ctx, rt.Clients.Dynamic, add)
	ctx = context.WithoutCancel(ctx) // the watches must outlast the drain
	counts, reports := tally.New(rt.Bus), report.NewPublisher(rt.Bus, o.reports)
	effects := &admit.Effects{
		HandOver: admit.NewWork(ctx, rt).HandOver, Count: counts.Add, Report: reports.Admitted,
		Events: policyevent.New(rt.Events, rt.Config, languages.All), Problems: reporter,
	}
	if o.policyMetrics {
		countByPolicy(effects, p.Catalog.Set)
	}
	rt.Support(counts.Run)
	rt.Support(reports.Run)
	roles := admit.NewRoles(ctx, rt.Clients).Fill
	recorder := &record.Recorder{Config: rt.Config.Current, Env: env, Roles: roles, Add: add, Confirm: confirmer.Confirm}
	rt.Config.OnChange(func() { recorder.Prepare(ctx) })
	recorder.Prepare(ctx)
	return &admit.Judge{
		Find: router.Find, Config: rt.Config.Current, Env: env, Served: p.Discovery.Known,
		Roles: roles, GeneratorUser: o.generatorUser, Effects: effects,
		Recorder: recorder, Observes: rt.Observes(),
	}
}

func together(parts ...func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		group, ctx := errgroup.WithContext(ctx)
		for _, part := range parts {
			group.Go(func() error { return part(ctx) })
		}
		return group.Wait()
	}
}
