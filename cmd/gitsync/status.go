package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/report"
	"github.com/gitsync-hcp/gitsync/internal/status"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// refersTo reports whether an argument is a way to write the object: name, namespace/name or Kind/namespace/name.
func refersTo(argument, kind, namespace, name string) bool {
	return argument == name || argument == namespace+"/"+name || argument == kind+"/"+namespace+"/"+name
}

func (a *app) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "status [CLUSTER... | Secret/NAMESPACE/NAME... | ConfigMap/NAMESPACE/NAME...]",
		Short: "Say what is applied, waiting, rolling or partly delivered, and why",
		Long: `Given a Secret or ConfigMap, it says whether all that this held before its present content may be revoked,
as far as this instance's clusters go. It exits with 0 if so, and otherwise with 3 and a list of what holds it.`,
		Example:     "  gitsync status\n  gitsync status clusters/prod -o json\n  gitsync status Secret/clusters/pull-secret",
		Annotations: map[string]string{"formats": "text json"},
		RunE: func(command *cobra.Command, arguments []string) error {
			cluster, err := a.connect(command.Context())
			if err != nil {
				return err
			}
			defer cluster.Close()
			exists, err := cluster.HostedClusters(command.Context())
			if err != nil {
				return err
			}
			seen := status.Observations{Exists: exists}
			if slices.ContainsFunc(arguments, namesSource) {
				return a.printVerdicts(cluster.Records, seen, arguments)
			}
			current := status.Read(a.instance, cluster.Records, seen)
			if len(arguments) > 0 {
				current.Credentials = nil
				current.Clusters = slices.DeleteFunc(current.Clusters, func(c status.Cluster) bool {
					return !slices.ContainsFunc(arguments, func(argument string) bool {
						return refersTo(argument, hypershift.HostedCluster, c.Namespace, c.Name)
					})
				})
				if len(current.Clusters) == 0 {
					return fmt.Errorf("the instance %s manages no such cluster; gitsync status lists them", a.instance)
				}
			}
			if a.output == "json" {
				return printJSON(current)
			}
			return printText(func(t report.Terminal) { t.Status(current) })
		},
	}
}

func (a *app) approveCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "approve ROLLOUT|CLUSTER|POOL...",
		Short: "Release a waiting rollout",
		Long: `An approval is bound to the exact change, and a later commit that alters it voids the approval.
Name the rollout by the ID that gitsync status shows to be sure of approving what you read there.
The rollout starts with the service's next pass, or the next gitsync sync.`,
		Example:     "  gitsync approve 3f9c2a71be04\n  gitsync approve clusters/prod-web",
		Args:        cobra.MinimumNArgs(1),
		Annotations: map[string]string{"formats": "text"},
		RunE: func(command *cobra.Command, arguments []string) error {
			cluster, err := a.connect(command.Context())
			if err != nil {
				return err
			}
			defer cluster.Close()
			current := status.Read(a.instance, cluster.Records, status.Observations{})
			ids, err := rolloutsNamed(current, arguments)
			if err != nil {
				return err
			}
			// A rollout that spans clusters is in the record of each.
			for _, c := range current.Clusters {
				for _, waiting := range c.Waiting {
					if !slices.Contains(ids, waiting.ID) {
						continue
					}
					id := fleet.NewID(hypershift.HostedCluster, c.Namespace, c.Name)
					now := time.Now().UTC().Format(time.RFC3339)
					if err := cluster.Records.Approve(command.Context(), id, waiting.ID, now); err != nil {
						return cluster.Explain(err)
					}
					fmt.Printf("approved %s in %s/%s: %s\n", waiting.ID, c.Namespace, c.Name, describeWaiting(waiting))
				}
			}
			return nil
		},
	}
}

func describeWaiting(waiting status.WaitingRollout) string {
	if len(waiting.Pools) == 0 {
		return "making the cluster again"
	}
	return strings.Join(waiting.Pools, ", ") + " (" + strings.Join(waiting.Reasons, "; ") + ")"
}

func rolloutsNamed(current *status.Status, arguments []string) ([]string, error) {
	var ids []string
	for _, argument := range arguments {
		namespaces := map[string]bool{}
		for _, c := range current.Clusters {
			namesCluster := refersTo(argument, hypershift.HostedCluster, c.Namespace, c.Name)
			namesPool := func(pool string) bool { return refersTo(argument, hypershift.NodePool, c.Namespace, pool) }
			for _, waiting := range c.Waiting {
				if argument == waiting.ID {
					ids = append(ids, waiting.ID)
					namespaces[""] = true // An ID is unambiguous, whichever namespaces its rollout spans.
				} else if namesCluster || slices.ContainsFunc(waiting.Pools, namesPool) {
					ids = append(ids, waiting.ID)
					namespaces[c.Namespace] = true
				}
			}
		}
		if len(namespaces) == 0 {
			return nil, fmt.Errorf("no waiting rollout matches %q; "+
				"a later commit may have changed it, and gitsync status lists those that wait", argument)
		} else if len(namespaces) > 1 {
			return nil, errors.New(argument + " exists in several namespaces; write namespace/name")
		}
	}
	return ids, nil
}
