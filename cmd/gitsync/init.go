package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/gitsync-hcp/gitsync/internal/output/report"
	"github.com/gitsync-hcp/gitsync/internal/repo/scaffold"
	"github.com/gitsync-hcp/gitsync/pkg/source"
)

func (a *app) initCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "init",
		Short: "Write a profile for the repository that it finds",
		Long: `Looks for HostedClusters and NodePools in plain files, kustomizations and Helm charts, and at what
Argo CD and Flux objects in the repository deploy. It lists what it leaves out, and why.`,
		Example:     "  gitsync init\n  gitsync init --repo ~/fleet --path management/eu",
		Args:        cobra.NoArgs,
		Annotations: map[string]string{"formats": "text"},
		RunE: func(command *cobra.Command, _ []string) error {
			directory := filepath.Join(a.repo, a.path)
			file := filepath.Join(directory, source.ProfileFile)
			if _, err := os.Lstat(file); !errors.Is(err, fs.ErrNotExist) {
				return fmt.Errorf("%s exists; edit it, or remove it to start again", file)
			}
			options, err := a.sourceOptions()
			if err != nil {
				return err
			}
			proposal, err := scaffold.Propose(command.Context(), options)
			if err != nil {
				return err
			}
			if err := os.WriteFile(file, []byte(proposal.Profile), 0o644); err != nil {
				return err
			}
			report.Terminal{Out: os.Stdout, Full: a.full}.Proposal(file, proposal)
			if proposal.Clusters+proposal.Pools == 0 {
				return exitProblem
			}
			return nil
		},
	}
	a.addFull(command)
	a.addGitFlags(command)
	return command
}
