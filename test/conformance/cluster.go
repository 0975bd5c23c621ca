package main

import (
	"context"
	_ "embed"
	"fmt"
	"os"

	"k8s.io/client-go/metadata"

	"pawl/deploy/sandbox/chart"
	"pawl/pkg/api"
	"pawl/test/harness"
)

// assumedConfig is what Kyverno's cases assume, beyond the rights that every sandbox gives the generator.
var assumedConfig = map[string]string{"exceptionNamespaces": "*", "omitEvents": "", "reportLayout": "resource"}

//go:embed inert.yaml
var inert string

// testCluster is a sandbox, and what it held before the first case.
type testCluster struct {
	*harness.Env
	metadata metadata.Interface
	baseline baseline
}

func (o options) startCluster(ctx context.Context) (*testCluster, error) {
	settings := harness.Options{Config: assumedConfig, Direct: true}
	if o.values != "" {
		text, err := os.ReadFile(o.values)
		if err != nil {
			return nil, err
		}
		settings.Values = string(text)
	}
	env, err := harness.Start(ctx, settings)
	if err != nil {
		return nil, err
	}
	box := &testCluster{Env: env}
	if err := box.prepare(ctx); err != nil {
		box.close()
		return nil, err
	}
	return box, nil
}

func (c *testCluster) prepare(ctx context.Context) error {
	objects, err := chart.Parse(inert)
	if err != nil {
		return err
	}
	if err := objects.Apply(ctx, c.Dynamic); err != nil {
		return err
	}
	if c.metadata, err = metadata.NewForConfig(c.Config); err != nil {
		return err
	}
	// The API server takes seconds to build this for the first kubectl apply that asks, and a case's script has five.
	if _, err := c.Typed.Discovery().OpenAPISchema(); err != nil {
		return err
	}
	return c.recordBaseline(ctx)
}

// close does nothing for nil.
func (c *testCluster) close() {
	if c != nil {
		c.Close()
	}
}

// crashed names a process that has ended by itself.
func (c *testCluster) crashed() error {
	for _, process := range c.Processes("") {
		if process.Exits() > 0 {
			return fmt.Errorf("%s crashed", process.Name)
		}
	}
	return nil
}

// logMarks holds the size of each log file.
type logMarks map[string]logMark

type logMark struct {
	path string
	size int64
}

func (c *testCluster) markLogs() logMarks {
	marks := logMarks{}
	for _, name := range append([]string{harness.APIServer}, api.Services...) {
		for _, process := range c.Processes(name) {
			if info, err := os.Stat(process.LogFile); err == nil {
				marks[info.Name()] = logMark{process.LogFile, info.Size()}
			}
		}
	}
	return marks
}

// copyTo adds what has been logged since the marks were taken.
func (m logMarks) copyTo(files map[string][]byte) {
	for name, mark := range m {
		if data, err := os.ReadFile(mark.path); err == nil && int64(len(data)) > mark.size {
			files[name] = data[mark.size:]
		}
	}
}
