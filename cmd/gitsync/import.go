package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gitsync-hcp/gitsync/internal/output/report"
	"github.com/gitsync-hcp/gitsync/internal/repo/importer"
)

func (a *app) importCommand() *cobra.Command {
	var options importer.Options
	command := &cobra.Command{
		Use:   "import",
		Short: "Write a repository for the clusters that already run",
		Long: `Writes a directory for each HostedCluster of the management cluster, with its NodePools, Secrets and
ConfigMaps, and a profile. It changes nothing in the cluster, and overwrites no file.`,
		Example:     "  gitsync import --repo fleet --age-recipient \"$(age-keygen -y key.txt)\"",
		Args:        cobra.NoArgs,
		Annotations: map[string]string{"formats": "text"},
		RunE: func(command *cobra.Command, _ []string) error {
			if strings.Contains(a.repo, "://") || strings.HasPrefix(a.repo, "git@") {
				return fmt.Errorf("%s writes files; give --repo a directory", command.Name())
			}
			cluster, err := a.connect(command.Context())
			if err != nil {
				return err
			}
			defer cluster.Close()
			repository, err := importer.Read(command.Context(), cluster, options)
			if err != nil {
				return err
			}
			return a.saveImport(repository)
		},
	}
	command.Flags().StringSliceVar(&options.AgeRecipients, "age-recipient", nil,
		"the public `key` to encrypt Secrets to; without one they are left out (repeatable)")
	command.Flags().StringSliceVar(&options.Namespaces, "from-namespace", nil,
		"import only the clusters of this `namespace` (repeatable)")
	a.addFull(command)
	return command
}

func (a *app) saveImport(repository *importer.Repository) error {
	out, directory := report.Terminal{Out: os.Stdout, Full: a.full}, filepath.Join(a.repo, a.path)
	if repository.Clusters == 0 {
		out.LeftOut(repository.LeftOut)
		fmt.Println("Found no HostedCluster to import, and wrote nothing. Check --context and --from-namespace.")
		return exitProblem
	}
	if err := repository.Save(directory); err != nil {
		return err
	}
	out.Imported(directory, repository.Clusters, repository.Pools, repository.Sources)
	out.LeftOut(repository.LeftOut)
	fmt.Println("\nNext, run gitsync plan --live there. It should show no change but gitsync's label.")
	return nil
}
