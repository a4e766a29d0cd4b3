package report

import (
	"fmt"
	"io"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
)

// Error writes an error, which may quote the repository, as plain text.
// Every line starts with the prefix, since a CI runner takes a line that starts with :: for a command.
func Error(out io.Writer, prefix string, err error) {
	for line := range strings.Lines(hypershift.WithoutPasswords(err.Error())) {
		if line = strings.TrimSpace(Printable(line)); line != "" {
			fmt.Fprintln(out, prefix, line)
		}
	}
}
