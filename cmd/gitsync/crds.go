package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/decide/crdset"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/observed"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/output/report"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

func (a *app) crdsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "crds",
		Short: "List the CRDs that the profile selects",
		Long: "Lists the CRDs that the profile selects from its source, or from --crds, " +
			"and the PLATFORMS_INSTALLED that the operator then needs.",
		Example: `  gitsync crds
  gitsync crds -o yaml | kubectl apply --server-side -f -`,
		Args:        cobra.NoArgs,
		Annotations: map[string]string{"formats": "text json yaml"},
		RunE: func(command *cobra.Command, _ []string) error {
			snapshot, err := a.snapshotReader(command.Context(), readEdits, a.ref)()
			if err != nil {
				return a.printProfileError(err)
			}
			available, err := a.schemas()
			if err != nil {
				return err
			}
			if available == nil {
				available = snapshot.CRDs
			}
			for _, problem := range snapshot.Problems {
				if problem.Code == code.CRDSourceInvalid && available == nil {
					return problem
				}
			}
			policy := snapshot.Profile.CRDs
			if len(policy.Platforms) == 0 {
				return errors.New("the profile declares no platforms; list them in crds.platforms")
			}
			return a.printCRDs(available, policy, observed.RulesFor(snapshot.Profile, nil, available))
		},
	}
	command.Flags().StringVar(&a.ref, "ref", "", "the `revision` to read (default: the working tree)")
	a.addGitFlags(command)
	return command
}

type crdRow struct {
	Name     string `json:"name"`
	Platform string `json:"platform"`
	File     string `json:"file"`
	content  map[string]any
}

func (a *app) printCRDs(available []*fleet.CRD, policy fleet.CRDPolicy, rules hypershift.Rules) (err error) {
	selected, problems := crdset.Select(available, policy)
	if available == nil {
		problems = fleet.Problems{{
			Severity: fleet.Warning, Code: code.CRDIncomplete,
			Message: "the profile has no crds.source, so gitsync installs no CRDs; set it, or give --crds",
		}}
	}
	rows := []crdRow{}
	var prepared []map[string]any
	for _, crd := range selected {
		content, _, err := crdset.Prepare(crd, nil)
		if err != nil {
			return err
		}
		rows = append(rows, crdRow{crd.Name, hypershift.CRDPlatform(crd.Name), crd.File, content})
		prepared = append(prepared, content)
	}
	operator := rules.ReadOperator(nil)
	problems = slices.Concat(
		problems, crdset.Incomplete(prepared), crdset.OperatorWarnings(operator, selected, nil, policy.Platforms),
	).Sorted()
	installed := hypershift.PlatformsInstalled(policy.Platforms)
	advice := "The operator needs PLATFORMS_INSTALLED=" + installed
	if operator.IgnoresPlatforms {
		advice = "HyperShift " + rules.Name() + " needs the other platforms' CRDs too: it ignores PLATFORMS_INSTALLED"
	} else if rules.Unpresumed().MayWatchAllPlatforms() {
		problems = append(problems, fleet.Problem{
			Severity: fleet.Warning, Code: code.OperatorNeedsCRD, Path: "operator.version",
			Message: "an operator up to 4.19 or v0.1.58 ignores PLATFORMS_INSTALLED, and crash-loops without every " +
				"platform's CRDs; set operator.version before you rely on this selection",
		})
	}

	switch a.output {
	case "json":
		err = printJSON(map[string]any{"platformsInstalled": installed, "crds": rows, "problems": problems})
	case "yaml":
		fmt.Printf("# %s\n", advice)
		for _, row := range rows {
			text, err := yaml.Marshal(row.content)
			if err != nil {
				return err
			}
			fmt.Printf("---\n%s", text)
		}
	default:
		table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "NAME\tPLATFORM")
		for _, row := range rows {
			fmt.Fprintf(table, "%s\t%s\n", report.Printable(row.Name), report.Printable(row.Platform))
		}
		fmt.Fprintf(table, "\n%s selected. %s\n", report.Count(len(rows), "CRD"), advice)
		err = table.Flush()
	}
	for _, problem := range problems {
		report.Error(os.Stderr, fmt.Sprintf("%s %s:", problem.Severity, problem.Code), problem)
	}
	if err == nil && problems.Errors() > 0 {
		return exitProblem
	}
	return err
}
