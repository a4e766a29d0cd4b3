package main

import (
	"bufio"
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/output/report"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
)

func (a *app) renderCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "render",
		Short: "Print the objects that a revision comes to, with secret values hidden",
		Long: `Prints what gitsync manages once the roots are built and the charts are rendered.
Problems in reading go to standard error.`,
		Example:     "  gitsync render\n  gitsync render --ref v1.4 -o json",
		Args:        cobra.NoArgs,
		Annotations: map[string]string{"formats": "text yaml json"},
		RunE: func(command *cobra.Command, _ []string) error {
			snapshot, err := a.snapshotReader(command.Context(), readEdits, a.ref)()
			if err != nil {
				return a.printProfileError(err)
			}
			read := plan.Empty(snapshot.Problems...)
			report.Terminal{Out: os.Stderr, Full: a.full}.ProblemList(read.Problems)
			return cmp.Or(a.printObjects(snapshot), a.statusOf(read))
		},
	}
	command.Flags().StringVar(&a.ref, "ref", "", "the `revision` to render (default: the working tree)")
	a.addFull(command)
	a.addGitFlags(command)
	return command
}

func (a *app) printObjects(snapshot *fleet.Snapshot) error {
	items, out := []any{}, bufio.NewWriter(os.Stdout)
	for _, id := range slices.SortedFunc(maps.Keys(snapshot.Objects), fleet.ID.Compare) {
		object := snapshot.Objects[id]
		if a.output == "json" {
			items = append(items, plan.Redacted(object))
			continue
		}
		text, err := yaml.Marshal(plan.Redacted(object))
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "---\n# Source: %s\n%s", report.Printable(object.File), text)
	}
	if a.output == "json" {
		return printJSON(tree.Map{"apiVersion": "v1", "kind": "List", "items": items})
	}
	return out.Flush()
}
