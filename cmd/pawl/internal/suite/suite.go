// Package suite finds and runs the Kyverno CLI's test files, and reports how their expectations fared.
package suite

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"pawl/cmd/pawl/internal/evaluation"
	"pawl/cmd/pawl/internal/input"
	"pawl/internal/filetree"
	"pawl/pkg/config"
	"pawl/pkg/engine"
	"pawl/pkg/manifest"
	"pawl/pkg/wildcard"
)

// Report is how one test went.
type Report struct {
	Name string `json:"name"`
	File string `json:"file"`
	// Error is why the test could not run.
	Error    string   `json:"error,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	Cases    []Case   `json:"cases"`
}

// Case is one expectation held against one resource.
type Case struct {
	Policy   string `json:"policy"`
	Rule     string `json:"rule"`
	Resource string `json:"resource"`
	Passed   bool   `json:"passed"`
	Reason   string `json:"reason"`
	// Message is the rule's own.
	Message string `json:"message,omitempty"`
	// Diff leads from the expected object to the actual one.
	Diff string `json:"diff,omitempty"`
}

// isForeign is true for a file that only shares the tests' name, such as the CI workflow that runs them.
func isForeign(path string) bool {
	documents, err := manifest.Load(path)
	return err == nil && len(documents) > 0 && !slices.ContainsFunc(documents, func(document manifest.Document) bool {
		fields := document.Object
		return fields["kind"] == "Test" || fields["policies"] != nil || fields["results"] != nil || fields["checks"] != nil
	})
}

// Unsearched picks the folders that Find passes over.
func Unsearched(name string) bool { return name == ".git" }

// withoutVolumeLinks leaves out the links by which a ConfigMap volume shows files that were found in its own folder too.
func withoutVolumeLinks(paths []string) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool {
		link, _ := os.Readlink(path)
		below, inVolume := strings.CutPrefix(link, "..data/")
		if !inVolume {
			return false
		}
		current, _ := os.Readlink(filepath.Join(filepath.Dir(path), "..data"))
		return slices.Contains(paths, filepath.Join(filepath.Dir(path), current, below))
	})
}

// Find returns the test files called name below each folder and the links that it met, and tells passedOver of the files
// that hold something else. A path that is a file is taken as it is.
func Find(paths []string, name string, passedOver func(path string)) (found, links []string, _ error) {
	for _, path := range paths {
		if strings.Contains(path, "://") {
			return nil, nil, fmt.Errorf("%s: URLs are not supported; clone the repository first", path)
		}
		files, met, unreadable := filetree.Walk(path, Unsearched, func(base string) bool { return base == name })
		if links = append(links, met...); len(unreadable) > 0 {
			return nil, nil, unreadable[0]
		}
		for _, file := range files {
			if file != path && isForeign(file) {
				passedOver(file)
			} else {
				found = append(found, filepath.Clean(file))
			}
		}
	}
	slices.Sort(found)
	return withoutVolumeLinks(slices.Compact(found)), links, nil
}

// Filter picks cases by patterns. An empty pattern picks all.
type Filter struct{ policy, rule, resource string }

// ParseFilter reads "policy=PATTERN,rule=PATTERN,resource=PATTERN", of which each part may be left out.
func ParseFilter(text string) (filter Filter, _ error) {
	fields := map[string]*string{"policy": &filter.policy, "rule": &filter.rule, "resource": &filter.resource}
	for part := range strings.SplitSeq(text, ",") {
		key, value, ok := strings.Cut(strings.TrimSpace(part), "=")
		if field := fields[strings.TrimSpace(key)]; ok && field != nil {
			if *field = strings.TrimSpace(value); *field == "*" {
				*field = ""
			}
		} else if key != "" {
			return Filter{}, fmt.Errorf("%q is not policy=PATTERN, rule=PATTERN or resource=PATTERN", part)
		}
	}
	return filter, nil
}

func picks(pattern string, names ...string) bool {
	return pattern == "" || slices.ContainsFunc(names, func(name string) bool { return wildcard.Match(pattern, name) })
}

func (f Filter) picksResource(name engine.ObjectRef) bool {
	return picks(f.resource, name.Name, name.Namespace+"/"+name.Name)
}

// Options apply to every test of a run.
type Options struct {
	Filter Filter
	// Registry, if set, lets rules reach registries under that config.
	Registry *config.Config
}

// Run runs each test in a file.
func Run(ctx context.Context, path string, options Options) (reports []Report) {
	var warnings []string
	documents, err := (&input.Files{Warn: func(message string) { warnings = append(warnings, message) }}).Read(path)
	if err == nil && len(documents) == 0 {
		err = fmt.Errorf("%s: the file holds no test", path)
	}
	if err != nil {
		return []Report{{File: path, Error: err.Error(), Cases: []Case{}}}
	}
	for _, document := range documents {
		report := Report{File: path, Warnings: warnings, Cases: []Case{}}
		warnings = nil // they are the file's
		if err := report.run(ctx, document, options); err != nil {
			report.Error = err.Error()
		}
		reports = append(reports, report)
	}
	return reports
}

// runner judges the expectations of one test.
type runner struct {
	*evaluation.Evaluator
	files       *input.Files
	filter      Filter
	evaluations map[engine.Operation][]evaluation.Evaluation
}

func (r *Report) run(ctx context.Context, document manifest.Document, options Options) error {
	test, err := decode(document)
	if err != nil {
		return err
	}
	r.Name = test.Name
	files := &input.Files{Dir: filepath.Dir(document.File), Warn: func(message string) { r.Warnings = append(r.Warnings, message) }}
	run := runner{files: files, filter: options.Filter, evaluations: map[engine.Operation][]evaluation.Evaluation{}}
	if err := run.load(ctx, test, options.Registry); err != nil {
		return err
	}
	for i := range test.Results {
		cases, err := run.judge(ctx, &test.Results[i])
		if err != nil {
			return document.Errorf("results[%d]: %w", i, err)
		}
		r.Cases = append(r.Cases, cases...)
	}
	for i, check := range test.Checks {
		cases, err := run.check(ctx, fmt.Sprintf("checks[%d]", i), check)
		if err != nil {
			return document.Errorf("checks[%d].%w", i, err)
		}
		r.Cases = append(r.Cases, cases...)
	}
	return nil
}

func (r *runner) load(ctx context.Context, test *file, registry *config.Config) error {
	sources, err := test.sources(r.files)
	if err != nil {
		return err
	}
	sources.Registry = registry
	if r.Evaluator, err = evaluation.Load(ctx, r.files, sources); err != nil {
		return err
	}
	r.AsWritten = true
	for _, policy := range r.Policies {
		if err := policy.Problem(); err != nil {
			r.files.Warn(err.Error())
		}
	}
	// Expectations go by name, so of two resources with one name only the first can be meant.
	seen := map[engine.ObjectRef]bool{}
	r.Resources = slices.DeleteFunc(r.Resources, func(resource evaluation.Resource) bool {
		name := resource.Name()
		repeated := seen[name] && !resource.Payload && !resource.Unnamed()
		if seen[name] = true; repeated {
			r.files.Warn(fmt.Sprintf("%s is defined more than once; only the first is tested", name))
		}
		return repeated
	})
	return test.mock(r.files, r.Cluster)
}

// evaluate returns the evaluation of each resource under an operation.
func (r *runner) evaluate(ctx context.Context, operation engine.Operation) []evaluation.Evaluation {
	if r.evaluations[operation] == nil {
		for _, resource := range r.Resources {
			r.evaluations[operation] = append(r.evaluations[operation], r.Evaluate(ctx, resource, operation))
		}
	}
	return r.evaluations[operation]
}
