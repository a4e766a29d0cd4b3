package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/cluster/live"
	"github.com/gitsync-hcp/gitsync/internal/decide/revoke"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/output/report"
	"github.com/gitsync-hcp/gitsync/internal/output/status"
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

// liveDigests reads sources as they are now, since the records may be as old as the last sync.
// Whoever may read only the records gets their word.
func liveDigests(ctx context.Context, cluster *live.Cluster) func(revoke.Use, fleet.ID) (string, bool) {
	digests := map[string]string{}
	read := func(use revoke.Use, source fleet.ID) (string, error) {
		get := func(group, version, resource string, id fleet.ID) (tree.Map, error) {
			object, err := cluster.Dynamic.Resource(schema.GroupVersionResource{Group: group, Version: version, Resource: resource}).
				Namespace(id.Namespace).Get(ctx, id.Name, metav1.GetOptions{})
			if err != nil {
				return nil, err
			}
			return object.Object, nil
		}
		key, keyErr := cluster.Records.Key(ctx, false)
		user, userErr := get(hypershift.Group, "v1beta1", "hostedclusters", use.Cluster)
		content, err := get("", "v1", strings.ToLower(source.Kind)+"s", source)
		for _, reference := range hypershift.References(user) {
			if reference.Path == use.Path {
				return key.SourceDigest(reference, content), cmp.Or(keyErr, err)
			}
		}
		return "", cmp.Or(keyErr, userErr)
	}
	return func(use revoke.Use, source fleet.ID) (string, bool) {
		asked := source.String() + use.Path
		if _, isRead := digests[asked]; !isRead {
			digest, err := read(use, source)
			if apierrors.IsForbidden(err) {
				return "", false
			}
			digests[asked] = digest
		}
		return digests[asked], true
	}
}
