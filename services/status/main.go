// Status is the only writer of policies' status: Kyverno's own fields, the conditions and the stats.
package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/pflag"

	"pawl/pkg/api"
	"pawl/pkg/catalog"
	"pawl/pkg/kube"
	"pawl/pkg/languages"
	"pawl/pkg/service"
	"pawl/services/status/internal/writer"
)

func main() {
	var options writer.Options
	service.Main(service.Definition{
		Name:    api.Status,
		Summary: "Writes the status of Pawl's policies: conditions and counts.",
		Flags: func(flags *pflag.FlagSet) {
			flags.DurationVar(&options.FlushInterval, "flush-interval", time.Second, "how soon a policy's counts are written after a quiet spell")
			flags.DurationVar(&options.MaxFlushInterval, "max-flush-interval", time.Minute, "the longest gap between writes while they keep changing")
			flags.StringVar(&options.IntakeAccount, "intake-account", "", "user name of intake, whose rights are checked for what policies look up")
			flags.StringVar(&options.CleanupAccount, "cleanup-account", "", "user name of the cleanup service, whose rights are checked for cleanup policies")
			flags.StringVar(&options.ReportsAccount, "reports-account", "", "user name of the reports service, whose rights are checked for policies that show them")
		},
		Start: func(_ context.Context, rt *service.Runtime) error {
			if options.FlushInterval <= 0 || options.MaxFlushInterval < options.FlushInterval {
				return errors.New("--flush-interval must be above 0 and at most --max-flush-interval")
			}
			policies := catalog.New(rt.Clients, rt.Config, rt.Namespace, languages.All, catalog.WithoutAdmission)
			discovery := kube.NewDiscovery(rt.Clients)
			w := writer.New(rt, policies, discovery, options)
			rt.Support(discovery.Run)
			rt.Support(policies.Run)
			rt.ReadyWhen(policies.Loaded, "policies are not loaded")
			rt.Lead(w.Lead)
			return nil
		},
	})
}
