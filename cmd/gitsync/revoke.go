package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/report"
	"github.com/gitsync-hcp/gitsync/internal/status"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// namesSource reports whether an argument begins like Secret/NAMESPACE/NAME. No namespace has a capital letter.
func namesSource(argument string) bool {
	kind, _, _ := strings.Cut(argument, "/")
	return kind == hypershift.Secret || kind == hypershift.ConfigMap
}

// verdicts is what status prints for sources. Its JSON is a part of that of the whole status.
type verdicts struct {
	FormatVersion int    `json:"formatVersion"`
	Instance      string `json:"instance"`
	Commit        string `json:"commit"`
	// Ref is the commit that was asked about, if any.
	Ref         string              `json:"ref,omitempty"`
	Credentials []status.Credential `json:"credentials"`
}

// printVerdicts says whether the earlier contents of some sources may be revoked.
func (a *app) printVerdicts(
	ctx context.Context, records status.Records, seen status.Observations, arguments []string,
) error {
	asked, err := a.askedCommit(ctx, records)
	if err != nil {
		return err
	}
	answer := verdicts{FormatVersion: 1, Instance: a.instance, Commit: records.Instance().Commit, Ref: asked.Commit}
	for _, argument := range arguments {
		source, isID := fleet.ParseID(argument)
		if !isID || !namesSource(argument) {
			return fmt.Errorf("%q is not of the form Secret/NAMESPACE/NAME or ConfigMap/NAMESPACE/NAME; "+
				"ask about clusters in a command of their own", argument)
		}
		credentials := status.ReadCredential(records, seen, source, asked)
		if len(credentials) == 0 {
			return fmt.Errorf("no HostedCluster of the instance %s names %q, so gitsync cannot tell what holds its content; "+
				"check the name and --instance", a.instance, argument)
		}
		answer.Credentials = append(answer.Credentials, credentials...)
	}

	if a.output == "json" {
		err = printJSON(answer)
	} else {
		err = a.printText(func(t report.Terminal) { t.Verdicts(answer.Instance, answer.Commit, answer.Ref, answer.Credentials) })
	}
	mustKeep := slices.ContainsFunc(answer.Credentials, func(c status.Credential) bool { return !c.Revocable })
	if err == nil && mustKeep {
		return exitMatched
	}
	return err
}
