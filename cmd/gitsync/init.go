package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/gitsync-hcp/gitsync/internal/scaffold"
	"github.com/gitsync-hcp/gitsync/pkg/source"
)

func (a *app) initCommand() *cobra.Command {
	return &cobra.Command{
		Use:         "init",
		Short:       "Write a profile for the repository that it finds",
		Example:     "  gitsync init\n  gitsync init --repo ~/fleet --path management/eu",
		Args:        cobra.NoArgs,
		Annotations: map[string]string{"formats": "text"},
		RunE: func(command *cobra.Command, _ []string) error {
			directory := filepath.Join(a.repo, a.path)
			file := filepath.Join(directory, source.ProfileFile)
			if _, err := os.Lstat(file); !errors.Is(err, fs.ErrNotExist) {
				return fmt.Errorf("%s exists; edit it, or remove it to start again", file)
			}
			profile, err := scaffold.Profile(command.Context(), directory, a.roots)
			if err != nil {
				return err
			}
			if err := os.WriteFile(file, []byte(profile), 0o644); err != nil {
				return err
			}
			fmt.Printf("%s\nWrote %s. Read its roots, then run gitsync validate.\n", profile, file)
			return nil
		},
	}
}
