package command

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"pawl/cmd/pawl/internal/display"
	"pawl/cmd/pawl/internal/input"
	"pawl/cmd/pawl/internal/suite"
	"pawl/pkg/manifest"
)

type testOptions struct {
	fileName, selector, format           string
	failOnly, detailed, warningsAsErrors bool
	registry                             registryOptions
}

func newTest() *cobra.Command {
	o := testOptions{format: formatTable}
	cmd := &cobra.Command{
		Use:   "test [FOLDER|FILE]...",
		Short: "Run the kyverno-test.yaml files below the folders",
		Long: "Run the kyverno-test.yaml files below the folders, or below the current one, without a cluster.\n" +
			"The exit code is 0 only if a test was found and every expectation held.",
		Example: "  pawl test .\n  pawl test policies --fail-only\n  pawl test . -t 'policy=require-team,resource=web-*' -o junit",
		RunE:    o.run,
	}
	flags := cmd.Flags()
	flags.StringVarP(&o.fileName, "file-name", "f", "kyverno-test.yaml", "name of the test files")
	flags.StringVarP(&o.selector, "test-case-selector", "t", "", "run only these cases: policy=PATTERN,rule=PATTERN,resource=PATTERN")
	flags.BoolVar(&o.failOnly, "fail-only", false, "show only what failed")
	flags.BoolVar(&o.detailed, "detailed-results", false, "show each rule's message")
	flags.BoolVar(&o.warningsAsErrors, "warnings-as-errors", false, "fail if there is a warning")
	o.registry.addFlags(flags)
	addErrorExitCode(flags)
	flags.Bool("require-tests", true, "fail if no test is found")
	choiceFlag(cmd, &o.format, "output-format", "o", "output", formatTable, formatJSON, formatYAML, formatJUnit, formatMarkdown)
	return cmd
}

func (o *testOptions) run(cmd *cobra.Command, paths []string) error {
	filter, err := suite.ParseFilter(o.selector)
	if err != nil {
		return fmt.Errorf("--test-case-selector: %w", err)
	}
	registry, err := o.registry.config()
	if err != nil {
		return err
	}
	if len(paths) == 0 {
		paths = []string{"."}
	}
	screen, stderr := screens(cmd)
	files, met, err := suite.Find(paths, o.fileName, func(path string) { stderr.Heading(display.Plain, path+" holds no test, and is passed over") })
	if err != nil {
		return err
	}
	links := slices.DeleteFunc(input.UnreadLinks(paths, met, suite.Unsearched), func(link *manifest.Error) bool {
		tests, _, _ := suite.Find([]string{link.File}, o.fileName, func(string) {}) // what cannot be searched is not known to hold any
		return len(tests) == 0
	})
	for _, link := range links {
		stderr.Heading(display.Yellow, "warning: "+link.Error())
	}
	required, _ := cmd.Flags().GetBool("require-tests")
	if len(files) == 0 && required {
		return fmt.Errorf("no %s was found in %s", o.fileName, strings.Join(paths, ", "))
	}
	reports, summary := o.runFiles(cmd, screen, files, suite.Options{Filter: filter, Registry: registry})
	if summary == (suite.Summary{}) && required {
		return errors.New("--test-case-selector picks no test case")
	}
	o.print(screen, reports, summary)
	warned := len(links) > 0 || slices.ContainsFunc(reports, func(report suite.Report) bool { return len(report.Warnings) > 0 })
	switch {
	case summary.Errors > 0:
		return finish(screen, errorExitCode(cmd))
	case summary.Failed > 0, warned && o.warningsAsErrors:
		return finish(screen, 1)
	default:
		return finish(screen, 0)
	}
}

// runFiles returns the reports that are to be shown. It prints tables as they come.
func (o *testOptions) runFiles(cmd *cobra.Command, screen *display.Screen, files []string, options suite.Options) (shown []suite.Report, summary suite.Summary) {
	progress := display.NewProgress(cmd.ErrOrStderr(), "test file", len(files))
	defer progress.Clear()
	shown = []suite.Report{}
	run := func(ctx context.Context, file string) []suite.Report { return suite.Run(ctx, file, options) }
	inOrder(cmd.Context(), files, run, func(reports []suite.Report) {
		for _, report := range reports {
			if summary.Add(report); o.failOnly {
				report = report.Failures()
			}
			if len(report.Cases) == 0 && report.Error == "" && (len(report.Warnings) == 0 || !o.warningsAsErrors) {
				continue
			}
			if shown = append(shown, report); o.format == formatTable {
				progress.Clear()
				report.Print(screen, o.detailed)
			}
		}
		progress.Step()
	})
	return shown, summary
}

func (o *testOptions) print(screen *display.Screen, reports []suite.Report, summary suite.Summary) {
	whole := struct {
		Tests   []suite.Report `json:"tests"`
		Summary suite.Summary  `json:"summary"`
	}{reports, summary}
	switch o.format {
	case formatJSON:
		screen.JSON(whole)
	case formatYAML:
		screen.Raw(display.YAML(whole))
	case formatJUnit:
		suites := make([]display.JUnitSuite, len(reports))
		for i, report := range reports {
			suites[i] = report.JUnit()
		}
		screen.JUnit(slices.Values(suites))
	case formatMarkdown:
		for _, report := range reports {
			report.PrintMarkdown(screen, o.detailed)
		}
		fallthrough
	default:
		screen.Line(display.Bold, summary.String())
	}
}
