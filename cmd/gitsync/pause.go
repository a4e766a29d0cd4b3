package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gitsync-hcp/gitsync/internal/base/clock"
	"github.com/gitsync-hcp/gitsync/internal/cluster/history"
	"github.com/gitsync-hcp/gitsync/internal/cluster/live"
	"github.com/gitsync-hcp/gitsync/internal/decide/rollout"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/internal/output/report"
	"github.com/gitsync-hcp/gitsync/internal/output/status"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

const whatPauseCannotStop = `A pause cannot stop a control plane that has begun to upgrade or restart, a machine that is already being drained
or made, or an in-place update that HyperShift has handed to the nodes. A pool that was stopped does not scale
until it is resumed. Other pools grow, and rotations and other changes without a cost go on. Hand edits stay.`

func (a *app) pauseCommand() *cobra.Command {
	var all bool
	var reason string
	var length, timeout time.Duration
	command := &cobra.Command{
		Use:   "pause CLUSTER... | --all",
		Short: "Stop running rollouts, start nothing that has a cost, and keep hand edits",
		Long: `The pause lasts until gitsync resume or the end of --for, whether or not the service runs.
The command fails unless it sees every rolling pool stopped. The pause stays on even then.

` + whatPauseCannotStop,
		Example: `  gitsync pause --all --reason "ingress fails on new nodes"
  gitsync pause clusters/prod --for 2h --reason "customer demo"`,
		Annotations: map[string]string{"formats": "text"},
		RunE: func(command *cobra.Command, arguments []string) error {
			if strings.TrimSpace(reason) == "" {
				return errors.New("say why with --reason, which status and the history show")
			}
			brake := &state.Brake{Reason: fmt.Sprintf("%.200s", reason), At: clock.Now().UTC()}
			if command.Flags().Changed("for") {
				if length <= 0 {
					return errors.New("--for must be above zero, such as 2h")
				}
				brake.Until = brake.At.Add(length).Truncate(time.Second)
			}
			return a.withTargets(command.Context(), all, arguments, func(cluster *live.Cluster, targets []fleet.ID) error {
				return a.pause(command.Context(), cluster, targets, brake, timeout)
			})
		},
	}
	command.Flags().BoolVar(&all, "all", false, "pause every cluster, and those that are added meanwhile")
	command.Flags().StringVar(&reason, "reason", "", "why, for status and the history")
	command.Flags().DurationVar(&length, "for", 0, "end the pause by itself after this long; what waits then passes the gates")
	command.Flags().DurationVar(&timeout, "timeout", 30*time.Second, "how long to wait for the pools to stop")
	return command
}

func (a *app) resumeCommand() *cobra.Command {
	var all bool
	var reason string
	command := &cobra.Command{
		Use:   "resume CLUSTER... | --all",
		Short: "End a pause",
		Long: `With the service's next pass, or the next gitsync sync, the stopped pools go on, as many at once as
rollouts.maxConcurrentPools allows. A pool goes on only once Git's present spec for it is written.
What had not started passes the gates as usual.
One cluster can be resumed while the rest of the fleet stays paused.`,
		Example:     "  gitsync resume clusters/canary\n  gitsync resume --all",
		Annotations: map[string]string{"formats": "text"},
		RunE: func(command *cobra.Command, arguments []string) error {
			return a.withTargets(command.Context(), all, arguments, func(cluster *live.Cluster, targets []fleet.ID) error {
				return a.resume(command.Context(), cluster, targets, reason)
			})
		},
	}
	command.Flags().BoolVar(&all, "all", false, "end every pause, of the fleet and of single clusters")
	command.Flags().StringVar(&reason, "reason", "", "why, for the history")
	return command
}

// wholeFleet stands for --all among the targets of a pause.
var wholeFleet fleet.ID

// withTargets connects, and runs work on the clusters that the arguments name.
func (a *app) withTargets(
	ctx context.Context, all bool, arguments []string, work func(*live.Cluster, []fleet.ID) error,
) error {
	if all == (len(arguments) > 0) {
		return errors.New("name some clusters, or give --all, but not both")
	}
	config, err := a.restConfig()
	if err != nil {
		return err
	}
	cluster, err := live.ConnectForBrake(ctx, config, a.instance, a.namespace)
	if err != nil {
		return err
	}
	defer cluster.Close()
	if !hasEverSynced(cluster) && !all {
		return fmt.Errorf("the instance %s has never synced here; check --instance, --namespace and --context", a.instance)
	}
	if all {
		return work(cluster, []fleet.ID{wholeFleet})
	}
	var targets []fleet.ID
	for _, argument := range arguments {
		id, err := clusterNamed(argument, slices.Collect(maps.Keys(cluster.Records.Clusters())))
		if err != nil {
			return err
		}
		targets = append(targets, id)
	}
	return work(cluster, targets)
}

// hasEverSynced takes a damaged record for a sign of a sync, since the one that would tell may be that very one.
func hasEverSynced(cluster *live.Cluster) bool {
	return !cluster.Records.Instance().SyncedAt.IsZero() || cluster.Records.Err() != nil
}

func clusterNamed(argument string, known []fleet.ID) (fleet.ID, error) {
	matches := slices.DeleteFunc(known, func(id fleet.ID) bool { return !refersTo(argument, id.Kind, id.Namespace, id.Name) })
	switch len(matches) {
	case 0:
		return fleet.ID{}, fmt.Errorf("this instance knows no cluster %q; gitsync status --full lists them", argument)
	case 1:
		return matches[0], nil
	}
	return fleet.ID{}, errors.New(argument + " exists in several namespaces; write namespace/name")
}

// orderBrake puts a pause on or ends it, with its entry in the history, and prints that.
func orderBrake(ctx context.Context, past *history.Log, kind history.Kind, target fleet.ID, reason string, set func() error) error {
	entry, name := history.Entry{Kind: kind, What: "the whole fleet", Reason: reason}, "the whole fleet"
	if target != wholeFleet {
		name = target.Namespace + "/" + target.Name
		entry.What, entry.Clusters = "rollouts and upgrades", []string{name}
	}
	err := order(ctx, past, entry, set)
	if err == nil {
		fmt.Println(kind, name)
	}
	return err
}

func (a *app) pause(ctx context.Context, cluster *live.Cluster, targets []fleet.ID, brake *state.Brake, timeout time.Duration) error {
	past := a.history(cluster)
	defer writeHistory(ctx, past)
	hasSynced := hasEverSynced(cluster)
	brake.By, brake.HoldsCreations = past.Caller(ctx), !hasSynced
	if earlier := cluster.Records.Brakes().Fleet; earlier != nil {
		brake.HoldsCreations = brake.HoldsCreations || earlier.HoldsCreations
	}
	for _, target := range targets {
		brakes := cluster.Records.Brakes()
		earlier := brakes.Clusters[target]
		if target == wholeFleet {
			earlier = brakes.Fleet
		}
		if earlier.Outlasts(brake) {
			fmt.Println(report.Printable(fmt.Sprintf("the longer pause by %s stays (%s)", earlier.By, earlier.Reason)))
			continue
		}
		reason := brake.Reason
		if !brake.Until.IsZero() {
			reason += " (until " + brake.Until.Format(time.RFC3339) + ")"
		}
		set := func() error { return cluster.Records.SetBrake(ctx, target, brake) }
		if err := orderBrake(ctx, past, history.Paused, target, reason, set); err != nil {
			return cluster.Explain(err)
		}
	}
	if !brake.Until.IsZero() {
		fmt.Println("this pause ends at", brake.Until.Format(time.RFC3339))
	}
	if !hasSynced {
		fmt.Printf("The instance %s has never synced here, and creates no cluster until it is resumed.\n"+
			"If you meant one that is running, it is NOT paused: check --instance, --namespace and --context.\n", a.instance)
		return nil
	}
	isTarget := func(id fleet.ID) bool { return slices.Contains(targets, id) || slices.Contains(targets, wholeFleet) }
	err := stopPools(ctx, cluster, isTarget, timeout)
	records := cluster.Records.Clusters()
	for _, id := range slices.SortedFunc(maps.Keys(records), fleet.ID.Compare) {
		switch upgrade := records[id].Upgrade; {
		case !upgrade.IsUnderWay() || !isTarget(id):
		case upgrade.OnlyRestarts:
			fmt.Println("cannot stop the restart of", id)
		default:
			fmt.Println(report.Printable(fmt.Sprintf("cannot stop the upgrade of %s from %s", id, upgrade.Step)))
		}
	}
	fmt.Println("\n" + whatPauseCannotStop)
	return err
}

func (a *app) resume(ctx context.Context, cluster *live.Cluster, targets []fleet.ID, reason string) error {
	past, brakes := a.history(cluster), cluster.Records.Brakes().WithRunOut()
	defer writeHistory(ctx, past)
	for _, target := range targets {
		if target != wholeFleet && brakes.On(target) == nil {
			fmt.Printf("%s/%s is not paused\n", target.Namespace, target.Name)
			continue
		}
		lift := func() (err error) {
			for id, brake := range brakes.Lifting(target) {
				err = cmp.Or(err, cluster.Records.SetBrake(ctx, id, brake))
			}
			return err
		}
		if err := orderBrake(ctx, past, history.Resumed, target, reason, lift); err != nil {
			return cluster.Explain(err)
		}
	}
	for _, c := range status.Read(a.instance, cluster.Records, status.Observations{}).Clusters {
		for _, rolling := range c.Rollouts {
			if !rolling.Paused || c.Paused != nil {
				continue
			}
			outlook := "goes on with the service's next pass; if none is running, start it or run gitsync sync"
			if why := whyStaysStopped(cluster, c, rolling); why != "" {
				outlook = "stays stopped, since " + why
			}
			fmt.Println(report.Printable(c.Namespace + "/" + rolling.Pool + " " + outlook))
		}
	}
	return nil
}

// whyStaysStopped says what keeps Git's spec from a pool whose cluster has just been resumed, or returns "".
func whyStaysStopped(cluster *live.Cluster, c status.Cluster, rolling status.Rollout) string {
	i := slices.IndexFunc(c.Waiting, func(waiting status.WaitingRollout) bool { return slices.Contains(waiting.Pools, rolling.Pool) })
	if i < 0 || c.Waiting[i].For != string(rollout.Paused) {
		return rolling.Behind
	}
	// The last pass went no further than the brake, which may still hold a neighbour.
	var neighbours []string
	for id, record := range cluster.Records.Clusters() {
		if record.Awaits(c.Waiting[i].ID) && cluster.Records.Brakes().On(id) != nil {
			neighbours = append(neighbours, id.Namespace+"/"+id.Name)
		}
	}
	if len(neighbours) == 0 {
		return ""
	}
	slices.Sort(neighbours)
	return "one write changes it together with clusters that are still paused; run gitsync resume " + strings.Join(neighbours, " ")
}
