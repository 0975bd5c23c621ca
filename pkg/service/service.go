// Package service is the frame of every Pawl service: flags and their environment variables, logging, /healthz,
// /readyz and /metrics, the connections, the config, and a clean drain on SIGTERM.
//
// A service's main calls [Main] with a [Definition]. Its Start builds the service's parts and hands each one's Run to
// [Runtime.Go]. The process ends when it is signalled or a part fails.
package service

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/spf13/pflag"

	"pawl/internal/softlimit"
	"pawl/pkg/api"
)

var buildInfo = promauto.NewGaugeVec(prometheus.GaugeOpts{Name: "pawl_build_info", Help: "1 for the running service and version."}, []string{"service", "version"})

// Definition describes a service.
type Definition struct {
	Name    string // one of api.Services
	Summary string // for --help
	// Flags declares the service's own flags. It may be nil.
	Flags func(*pflag.FlagSet)
	// Start is called once the config is loaded. It starts the service's parts and returns.
	Start func(ctx context.Context, rt *Runtime) error
	// BusOptional lets an empty --nats-url run the service without NATS. Runtime.Bus is then nil.
	BusOptional bool
	// RunsInObserveMode has Start called in observe mode too. Any other service only stands by there.
	RunsInObserveMode bool
}

// Main runs the service and exits: with 0 after a clean drain, 1 after a failure and 2 on bad flags.
func Main(definition Definition) {
	program := api.DeploymentName(definition.Name)
	var options Options
	flags := pflag.NewFlagSet(program, pflag.ContinueOnError)
	flags.Usage = func() { fmt.Printf("%s\n\nUsage: %s [flags]\n\n%s", definition.Summary, program, flags.FlagUsages()) }
	options.addFlags(flags)
	if definition.Flags != nil {
		definition.Flags(flags)
	}
	err := parse(flags, os.Args[1:])
	if errors.Is(err, pflag.ErrHelp) {
		return
	}
	if options.version {
		fmt.Println(program, api.Version)
		return
	}
	log, logErr := newLogger(definition.Name, &options)
	if err := errors.Join(err, logErr, options.validate()); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\nSee %[1]s --help.\n", program, err)
		os.Exit(2)
	}
	go softlimit.Service(softlimit.Given()).Follow()
	buildInfo.WithLabelValues(definition.Name, api.Version).Set(1)
	log.Info().Str("version", api.Version).Str("instance", options.Instance).Msg("starting")
	ctx, stop := signal.NotifyContext(log.WithContext(context.Background()), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := run(ctx, definition, options); err != nil {
		log.Fatal().Err(err).Msg("service failed")
	}
	log.Info().Msg("stopped")
}

func run(ctx context.Context, definition Definition, options Options) error {
	rt, err := newRuntime(ctx, definition, options)
	if err != nil {
		return err
	}
	if rt.Bus != nil {
		defer rt.Bus.Close()
	}
	listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", options.httpAddress)
	if err != nil {
		return fmt.Errorf("listen on --http-address: %w", err)
	}
	server := &http.Server{Handler: healthHandler(&rt.ready, options.profiling), ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(listener) }() // ends with the process
	if options.Observes() && !definition.RunsInObserveMode {
		return rt.run(standBy)
	}
	return rt.run(definition.Start)
}
