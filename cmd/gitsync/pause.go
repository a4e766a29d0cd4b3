package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gitsync-hcp/gitsync/internal/cluster/history"
	"github.com/gitsync-hcp/gitsync/internal/cluster/kube"
	"github.com/gitsync-hcp/gitsync/internal/cluster/live"
	"github.com/gitsync-hcp/gitsync/internal/controller/pass"
	"github.com/gitsync-hcp/gitsync/internal/decide/rollout"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/internal/output/report"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

const whatPauseCannotStop = `A pause cannot stop a control plane that has begun to upgrade, a machine that is already being drained
or made, or an in-place update that HyperShift has handed to the nodes. A pool that was stopped does not scale
until it is resumed. Other pools scale, and rotations and other changes in place go on.`

func (a *app) pauseCommand() *cobra.Command {
	var all bool
	var reason string
	command := &cobra.Command{
		Use:   "pause CLUSTER... | --all",
		Short: "Stop running rollouts, and start no rollout or upgrade",
		Long:  "The pause lasts until gitsync resume, whether or not the service runs.\n\n" + whatPauseCannotStop,
		Example: `  gitsync pause --all --reason "ingress fails on new nodes"
  gitsync pause clusters/prod --reason "customer demo"`,
		Annotations: map[string]string{"formats": "text"},
		RunE: func(command *cobra.Command, arguments []string) error {
			if strings.TrimSpace(reason) == "" {
				return errors.New("say why with --reason, which status and the history show")
			}
			return a.withTargets(command.Context(), all, arguments, func(cluster *live.Cluster, targets []fleet.ID) error {
				return a.pause(command.Context(), cluster, targets, reason)
			})
		},
	}
	command.Flags().BoolVar(&all, "all", false, "pause every cluster, and those that are added meanwhile")
	command.Flags().StringVar(&reason, "reason", "", "why, for status and the history")
	return command
}

func (a *app) resumeCommand() *cobra.Command {
	var all bool
	var reason string
	command := &cobra.Command{
		Use:   "resume CLUSTER... | --all",
		Short: "End a pause",
		Long: `With the service's next pass, or the next gitsync sync, the stopped pools go on, as many at once as
rollouts.maxConcurrentPools allows. What had not started passes the gates as usual.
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
	cluster, err := a.connect(ctx)
	if err != nil {
		return err
	}
	defer cluster.Close()
	if cluster.Records.Instance().SyncedAt.IsZero() {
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

// noteBrake enters a pause or its end in the history, and prints it.
func noteBrake(past *history.Log, kind history.Kind, target fleet.ID, reason string) {
	entry, name := history.Entry{Kind: kind, What: "the whole fleet", Reason: reason}, "the whole fleet"
	if target != wholeFleet {
		name = target.Namespace + "/" + target.Name
		entry.What, entry.Clusters = "rollouts and upgrades", []string{name}
	}
	past.Note(entry)
	fmt.Println(kind, name)
}

func (a *app) pause(ctx context.Context, cluster *live.Cluster, targets []fleet.ID, reason string) error {
	past := a.history(cluster)
	defer writeHistory(ctx, past)
	brake := &state.Brake{By: past.Caller(ctx), Reason: fmt.Sprintf("%.200s", reason), At: time.Now().UTC()}
	for _, target := range targets {
		if err := cluster.Records.SetBrake(ctx, target, brake); err != nil {
			return cluster.Explain(err)
		}
		noteBrake(past, history.Paused, target, reason)
	}
	stopPools(ctx, cluster)
	brakes, records := cluster.Records.Brakes(), cluster.Records.Clusters()
	for _, id := range slices.SortedFunc(maps.Keys(records), fleet.ID.Compare) {
		if upgrade := records[id].Upgrade; upgrade.IsUnderWay() && brakes.On(id) != nil {
			fmt.Println(report.Printable(fmt.Sprintf("cannot stop the upgrade of %s from %s", id, upgrade.Step)))
		}
	}
	fmt.Println("\n" + whatPauseCannotStop)
	return nil
}

// pools gives the brake the cache for reading, and the writer.
type pools struct {
	*kube.Writer
	cache *live.Cache
}

func (p pools) Get(id fleet.ID) *fleet.Object { return p.cache.Get(id) }

// stopPools stops the rolling pools at once, if the caller has the rights. Otherwise the next pass does.
func stopPools(ctx context.Context, cluster *live.Cluster) {
	const fallback = "the service's next pass does that, or the next gitsync sync"
	if !slices.ContainsFunc(slices.Collect(maps.Values(cluster.Records.Clusters())), (*state.Cluster).IsDisrupted) {
		return
	}
	if _, err := cluster.Objects.WatchFleet(ctx); err != nil {
		slog.Warn("this command cannot stop the rolling pools; "+fallback, "error", err)
		return
	}
	for _, stop := range pass.ApplyBrakes(ctx, pools{kube.NewWriter(cluster), cluster.Objects}, cluster.Records) {
		switch {
		// The service sees the order too, and may have been quicker.
		case stop.Err != nil && !rollout.IsBraked(cluster.Objects.Content(stop.Pool)):
			slog.Warn("this command cannot stop a pool; "+fallback, "pool", stop.Pool, "error", stop.Err)
		case hypershift.UpdatesInPlace(cluster.Objects.Content(stop.Pool)):
			fmt.Printf("paused %s, but an in-place update that has begun runs to its end\n", stop.Pool)
		default:
			fmt.Println("stopped", stop.Pool)
		}
	}
}

func (a *app) resume(ctx context.Context, cluster *live.Cluster, targets []fleet.ID, reason string) error {
	past, brakes := a.history(cluster), cluster.Records.Brakes()
	defer writeHistory(ctx, past)
	for _, target := range targets {
		if target != wholeFleet && brakes.On(target) == nil {
			fmt.Printf("%s/%s is not paused\n", target.Namespace, target.Name)
			continue
		}
		for id, brake := range brakes.Lifting(target) {
			if err := cluster.Records.SetBrake(ctx, id, brake); err != nil {
				return cluster.Explain(err)
			}
		}
		noteBrake(past, history.Resumed, target, reason)
	}
	return nil
}
