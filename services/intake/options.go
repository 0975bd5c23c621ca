package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	"pawl/pkg/api"
	"pawl/pkg/report"
	"pawl/services/intake/internal/certificate"
	"pawl/services/intake/internal/server"
)

// options are intake's own flags.
type options struct {
	flags *pflag.FlagSet

	server         server.Options
	clientCA       string
	clientNames    []string
	certificate    certificate.Options
	reports        report.Options
	exempt         []string
	generatorUser  string
	cleanupUser    string
	webhookTimeout time.Duration
	policyMetrics  bool
	handover       bool
	mutateEarly    bool
	concurrency    int
	policyMiB      int64
	leaseDuration  time.Duration
}

func (o *options) addFlags(flags *pflag.FlagSet) {
	o.flags = flags
	flags.StringVar(&o.server.Address, "listen-address", ":9443", "where to serve the webhooks")
	flags.StringVar(&o.clientCA, "client-ca", "", "CAs in PEM; if set, callers of the webhooks need a client certificate from one")
	flags.StringSliceVar(&o.clientNames, "client-names", nil, "the common names that a client certificate may have (default any)")
	flags.DurationVar(&o.server.DrainDelay, "drain-delay", 5*time.Second, "how long to go on serving after SIGTERM, while the Service's endpoints catch up")
	flags.IntVar(&o.concurrency, "max-concurrent-reviews", 256, "reviews to judge at once; further ones wait")
	flags.Int64Var(&o.policyMiB, "namespace-policy-mib", 12, "what one namespace's policies may weigh, and a third of what all namespaces share; 0 for no limit")
	flags.DurationVar(&o.webhookTimeout, "webhook-timeout", 10*time.Second, "timeout for policies that state none, from 1s to 30s")
	flags.StringSliceVar(&o.exempt, "exempt-namespaces", nil, "namespaces, besides Pawl's own, that no policy's webhook is called for")
	flags.StringVar(&o.generatorUser, "generator-user", "", "the generator's user name (default system:serviceaccount:NAMESPACE:kyverno-background-controller)")
	flags.StringVar(&o.cleanupUser, "cleanup-user", "", "the cleanup service's user name (default system:serviceaccount:NAMESPACE:kyverno-cleanup-controller)")
	flags.StringSliceVar(&o.certificate.Hosts, "certificate-hosts", nil, "DNS names and IP addresses for the certificate (default pawl-intake.NAMESPACE.svc)")
	flags.DurationVar(&o.certificate.Validity, "certificate-validity", 90*24*time.Hour, "lifetime of a serving certificate, which is renewed after two thirds of it")
	flags.DurationVar(&o.certificate.CAValidity, "ca-validity", 365*24*time.Hour, "lifetime of a CA")
	flags.BoolVar(&o.certificate.External, "external-certificate", false, "issue no certificate: someone else keeps Secret "+api.CertificateSecretName)
	flags.BoolVar(&o.policyMetrics, "policy-metrics", false, "export pawl_policy_results_total, which has five series for each policy")
	flags.BoolVar(&o.handover, "handover", false, "leave admission policies and the status of GlobalContextEntries to Kyverno, which still runs")
	flags.BoolVar(&o.mutateEarly, "mutate-early", false, "put the mutating webhooks into "+api.EarlyWebhooksName+", which is called in Kyverno's place")
	o.reports.AddFlags(flags)
}

// complete fills in what depends on Pawl's namespace, and checks the values.
func (o *options) complete(namespace string) (err error) {
	if len(o.certificate.Hosts) == 0 {
		o.certificate.Hosts = []string{api.DeploymentName(api.Intake) + "." + namespace + ".svc"}
	}
	if o.generatorUser == "" {
		o.generatorUser = "system:serviceaccount:" + namespace + ":kyverno-background-controller"
	}
	if o.cleanupUser == "" {
		o.cleanupUser = "system:serviceaccount:" + namespace + ":kyverno-cleanup-controller"
	}
	o.exempt = append(o.exempt, namespace)
	for _, name := range o.exempt {
		if len(validation.IsDNS1123Label(name)) > 0 {
			return fmt.Errorf("--exempt-namespaces: %q is not the name of a namespace", name)
		}
	}
	switch {
	case o.webhookTimeout < time.Second || o.webhookTimeout > 30*time.Second:
		return errors.New("--webhook-timeout must be from 1s to 30s")
	case o.concurrency < 1:
		return errors.New("--max-concurrent-reviews must be at least 1")
	case o.policyMiB < 0:
		return errors.New("--namespace-policy-mib must not be negative")
	case o.certificate.Validity < certificate.MinValidity:
		return fmt.Errorf("--certificate-validity must be at least %s", certificate.MinValidity)
	case o.certificate.CAValidity < o.certificate.Validity:
		return errors.New("--ca-validity must not be shorter than --certificate-validity")
	}
	if o.server.Clients, err = server.ParseClients(o.clientCA, o.clientNames); err != nil {
		return err
	}
	o.leaseDuration, err = o.flags.GetDuration("lease-duration")
	return err
}
