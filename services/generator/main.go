// Generator carries out generate and mutate-existing rules, and keeps their targets in line.
package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"pawl/internal/problems"
	"pawl/pkg/api"
	"pawl/pkg/bus"
	"pawl/pkg/catalog"
	"pawl/pkg/controller"
	"pawl/pkg/generaterequest"
	"pawl/pkg/languages"
	"pawl/pkg/policyevent"
	"pawl/pkg/report"
	"pawl/pkg/service"
	"pawl/pkg/service/policies"
	"pawl/pkg/tally"
	"pawl/services/generator/internal/leader"
	"pawl/services/generator/internal/leader/dispatch"
	"pawl/services/generator/internal/loops"
	"pawl/services/generator/internal/mark"
	"pawl/services/generator/internal/requests"
	"pawl/services/generator/internal/work"
)

type options struct {
	workers, syncWorkers        int
	confirmTimeout, workTimeout time.Duration
	leader                      leader.Options
	reports                     report.Options
}

func main() {
	var o options
	service.Main(service.Definition{Name: api.Generator, Summary: "Carries out generate and mutate-existing rules.", Flags: o.addFlags, Start: o.start})
}

func (o *options) addFlags(flags *pflag.FlagSet) {
	flags.IntVar(&o.workers, "workers", 32, "admitted requests of one namespace that this replica works on at once")
	flags.IntVar(&o.syncWorkers, "sync-workers", 64, "repairs, clones and stored triggers of one namespace that this replica works on at once")
	flags.DurationVar(&o.workTimeout, "work-timeout", time.Minute, "time after which work becomes a Failed request; a retry has ten times as long")
	flags.DurationVar(&o.confirmTimeout, "confirm-timeout", 45*time.Second, "how long to wait for an admitted write to be stored")
	flags.DurationVar(&o.leader.Resync, "resync-interval", time.Hour, "time between two periodic passes")
	flags.DurationVar(&o.leader.Mark, "mark-interval", 10*time.Second, "shortest time between two advances of the recovery mark")
	flags.DurationVar(&o.leader.MaxRetryDelay, "max-retry-delay", time.Minute, "longest time between two attempts at work that fails")
	o.reports.AddFlags(flags)
}

func (o *options) start(ctx context.Context, rt *service.Runtime) error {
	if min(o.workers, o.syncWorkers) < 1 || min(o.confirmTimeout, o.workTimeout, o.leader.Resync, o.leader.Mark, o.leader.MaxRetryDelay) < 100*time.Millisecond {
		return errors.New("numbers of workers must be at least 1, and durations at least 100ms")
	}
	if o.workTimeout > requests.MaxTimeout {
		return fmt.Errorf("--work-timeout must be at most %s", requests.MaxTimeout)
	}
	worker := &work.Worker{
		Policies: policies.Start(ctx, rt, catalog.WithoutAdmission), Clients: rt.Clients, Mark: mark.New(rt.Clients, rt.Namespace), Tally: tally.New(rt.Bus),
		Events: policyevent.New(rt.Events, rt.Config, languages.All), Reports: report.NewPublisher(rt.Bus, o.reports), Emit: rt.Events.Emit,
	}
	reporter := problems.NewReporter(rt.Clients, rt.Namespace, api.Generator)
	brake := loops.NewBrake(worker.Read, reporter.RaiseOnce)
	worker.Allow, worker.Wrote = brake.Allow, brake.Wrote
	rt.Support(reporter.Run)
	rt.Support(worker.Mark.Run)
	rt.Support(worker.Tally.Run)
	rt.Support(worker.Reports.Run)
	if !controller.WaitForSync(ctx, worker.Loaded, worker.Mark.Loaded) {
		return nil
	}
	runner := &requests.Runner{
		Worker: worker, Client: generaterequest.NewClient(rt.Clients, rt.Namespace), Config: rt.Config,
		ConfirmTimeout: o.confirmTimeout, Timeout: o.workTimeout, Triggers: requests.NewWorkers(o.workers), Sync: requests.NewWorkers(o.syncWorkers),
	}
	rt.Go(func(ctx context.Context) error {
		return bus.Consume(ctx, rt.Bus, bus.Triggers, o.workers, runner.HandleTrigger)
	})
	// A replica takes all that the leader has published, so that no batch waits on the bus behind slow ones.
	rt.Go(func(ctx context.Context) error {
		return bus.Consume(ctx, rt.Bus, bus.Sync, 2*dispatch.MaxBacklog, runner.HandleSync)
	})
	rt.Lead(leader.New(rt, runner, o.leader).Run)
	return nil
}
