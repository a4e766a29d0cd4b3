package status

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/decide/revoke"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
)

// Records is where the status comes from.
type Records interface {
	revoke.Records
	Brakes() state.Brakes
}

// Observations is what the reader knows beyond the records. The zero value adds nothing.
type Observations struct {
	// SourceError, ServerError and PassError say why Git cannot be read, the management cluster cannot be seen,
	// and the last pass could not run.
	SourceError, ServerError, PassError string
	Overdue                             []Overdue
	// Exists, if set, reports whether a HostedCluster exists now.
	Exists func(fleet.ID) bool
	// Live, if set, returns a HostedCluster or NodePool as it is now, or nil if it does not exist.
	Live func(fleet.ID) *fleet.Object
	// Peers, if set, stand in for those of the instance's record.
	Peers []state.Peer
	// Now defaults to the present.
	Now time.Time
	// LiveDigest is as in revoke.Observations.
	LiveDigest func(revoke.Use, fleet.ID) (string, bool)
}

// View keeps what it has made of each record until that changes. The zero value is empty. It is safe for concurrent use.
type View struct {
	Verdicts revoke.Book

	mutex     sync.Mutex
	described map[*state.Cluster]*Cluster
	readings  map[fleet.ID]reading
}

// Read returns the present status of an instance.
func Read(instance string, records Records, seen Observations) *Status {
	return new(View).Read(instance, records, seen)
}

// Read is like the function of that name. It is the one place that decides a cluster's state.
func (v *View) Read(instance string, records Records, seen Observations) *Status {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	own := records.Instance()
	if seen.Now.IsZero() {
		seen.Now = time.Now()
	}
	s := &Status{
		FormatVersion: 1, Instance: instance, Commit: own.Commit, SyncedAt: own.SyncedAt,
		Unreadable: own.Unreadable, LastReadable: own.LastReadable,
		SourceError: cmp.Or(seen.SourceError, own.SourceError), ServerError: seen.ServerError,
		PassError: seen.PassError, Overdue: seen.Overdue,
		Drift: own.Drift, Totals: map[State]int{}, Clusters: []Cluster{},
		Health: map[Health]int{}, Versions: map[string]int{}, Peers: describePeers(own.Peers, seen.Now),
	}
	if seen.Peers != nil {
		s.Peers = describePeers(seen.Peers, seen.Now)
	}
	for _, detail := range own.DriftDetails {
		s.DriftDetails = append(s.DriftDetails, DriftDetail{
			Object: detail.Object, Deleted: detail.Deleted, Fields: detail.Fields, Clusters: detail.Clusters,
		})
	}
	clusters := map[fleet.ID]*state.Cluster{}
	maps.Copy(clusters, records.Clusters())
	s.Problems = handToClusters(own.Problems, clusters)
	s.Operator = plan.Operator{Rules: own.Operator.Rules, Basis: own.Operator.Basis}
	if own.Operator.Warning != "" {
		s.Problems = append(s.Problems, fleet.Problem{
			Severity: fleet.Warning, Code: code.OperatorVersion, Path: "operator.version", Message: own.Operator.Warning,
		})
	}
	brakes := records.Brakes()
	s.Paused, s.Stages = describePause(brakes.Fleet), describeFleetStages(own.Stages)
	drift := driftByCluster(own)
	verdicts := v.Verdicts.Changed(records, seen.forVerdicts())
	s.Credentials = describeCredentials(verdicts)
	revocable := revocableUses(verdicts)

	known, readings, byUrgency := v.described, v.readings, map[int][]Cluster{}
	v.described, v.readings = make(map[*state.Cluster]*Cluster, len(clusters)), make(map[fleet.ID]reading, len(clusters))
	for _, id := range slices.SortedFunc(maps.Keys(clusters), fleet.ID.Compare) {
		record := clusters[id]
		addUnproven(s.Stages, record)
		if v.described[record] = known[record]; known[record] == nil {
			v.described[record] = new(describe(id, record))
		}
		cluster := *v.described[record]
		cluster.Rotations = slices.Clone(cluster.Rotations)
		cluster.Paused = describePause(brakes.On(id))
		for i, rotation := range cluster.Rotations {
			cluster.Rotations[i].Revocable = revocable[revoke.Use{Cluster: id, Path: rotation.Path}]
		}
		objects, drifted := drift[id.Namespace+"/"+id.Name]
		cluster.Drift = objects
		onceExisted := record.Managed && record.UID != ""
		if onceExisted && seen.Exists != nil && !seen.Exists(id) && !slices.Contains(objects, id.String()) {
			cluster.Drift, drifted = append(objects, id.String()), true
		}
		cluster.State = stateOf(cluster, record, drifted)
		// A cluster that is not in Git is shown only while something is going on in it.
		if !record.Managed && cluster.State == InSync {
			continue
		}
		looksSettled := cluster.State == InSync || cluster.State == Partial
		if looksSettled && s.InDoubt() {
			cluster.State = Unknown
		}
		v.readings[id] = readMembers(cluster, readings[id], seen)
		cluster.takeReading(v.readings[id], seen)
		byUrgency[urgencyOf(cluster)] = append(byUrgency[urgencyOf(cluster)], cluster)
		s.Totals[cluster.State]++
		s.Health[cluster.Health]++
		if cluster.Version != "" {
			s.Versions[cluster.Version]++
		}
	}
	for _, urgency := range slices.Sorted(maps.Keys(byUrgency)) {
		s.Clusters = append(s.Clusters, byUrgency[urgency]...)
	}
	s.noteStandstills()
	return s
}

// urgencyOf ranks a cluster in the list. The few that are broken or in motion come before the many that wait for them.
func urgencyOf(cluster Cluster) int {
	switch {
	case cluster.State == Failed:
		return -3
	case cluster.Health == hypershift.Degraded:
		return -2
	case cluster.IsMoving() || len(cluster.Rollouts) > 0:
		return -1
	case cluster.State == InSync && cluster.IsWell() && len(cluster.Expiring()) == 0:
		return len(States)
	}
	return slices.Index(States, cluster.State)
}

// handToClusters puts each problem about a HostedCluster in a copy of that cluster's record, and returns the rest.
// The instance's record holds such a problem when the cluster's own cannot, so that one may be missing.
func handToClusters(problems fleet.Problems, clusters map[fleet.ID]*state.Cluster) (rest fleet.Problems) {
	for _, problem := range problems {
		id, isID := fleet.ParseID(problem.Object)
		if !isID || !id.IsCluster() {
			rest = append(rest, problem)
			continue
		}
		record := *cmp.Or(clusters[id], &state.Cluster{})
		record.Problems = slices.Concat(record.Problems, fleet.Problems{problem}).Sorted()
		clusters[id] = &record
	}
	return rest
}

// driftByCluster has an entry for each cluster that has drifted, with those of its objects that are recorded.
func driftByCluster(own state.Instance) map[string][]string {
	drift := map[string][]string{}
	for _, cluster := range own.DriftedClusters {
		drift[cluster] = nil
	}
	for _, detail := range own.DriftDetails {
		for _, cluster := range detail.Clusters {
			drift[cluster] = append(drift[cluster], detail.Object)
		}
	}
	return drift
}

// describe copies a record field by field, so that a change to the records cannot change the JSON by accident.
func describe(id fleet.ID, record *state.Cluster) Cluster {
	delivery := record.Delivery
	cluster := Cluster{
		Namespace:      id.Namespace,
		Name:           id.Name,
		Stage:          cmp.Or(record.Stage, fleet.LastStage),
		Pools:          slices.Sorted(maps.Keys(record.Pools)),
		Problems:       record.Problems,
		Certificates:   certificatesOf(id, record),
		Rollouts:       describeRollouts(record.Pools),
		Upgrade:        describeUpgrade(record.Upgrade),
		Restart:        describeRestart(record.Upgrade),
		Skipped:        describeSkip(record.Skip),
		BootPayload:    describeStage(delivery.Payload),
		NodeLabels:     describeStage(delivery.Nodes),
		AgentError:     delivery.AgentError,
		UnmanagedNodes: delivery.UnmanagedNodes,
	}
	if flush := delivery.Flush; flush != nil && flush.Failure != "" {
		failure := fleet.Problem{
			Severity: fleet.Error, Code: code.PropagationFailed, Object: id.String(), Message: flush.Failure,
		}
		cluster.Problems = slices.Concat(fleet.Problems{failure}, cluster.Problems)
	}
	for _, name := range cluster.Pools {
		if last := record.Pools[name].NotStarted; last != nil && !record.Follows(name) {
			cluster.NotStarted = append(cluster.NotStarted, NotStarted{ID: last.ID, Pool: name, Commit: last.Commit})
		}
	}
	for _, waiting := range record.Waiting {
		var removals []Removal
		for _, removal := range waiting.Removals {
			removals = append(removals, Removal{Pool: removal.Pool, Nodes: removal.Nodes, AtMost: removal.AtMost, Deletes: removal.Deletes})
		}
		cluster.Waiting = append(cluster.Waiting, WaitingRollout{
			ID: waiting.ID, Pools: waiting.Pools, Nodes: waiting.Nodes, Reasons: waiting.Reasons,
			For: waiting.For, Message: waiting.Message, Drift: waiting.Drift, Drifted: waiting.Drifted,
			Upgrade: describeStep(waiting.Upgrade), Stage: waiting.Stage,
			Changes: waiting.Changes, Replaced: waiting.Replaced, Rebooted: waiting.Rebooted,
			Restarts: waiting.Restarts, Removals: removals, Deletes: waiting.Deletes, Untried: waiting.Untried,
			Commit: waiting.Commit, Commits: waiting.Commits(),
		})
	}
	for _, alias := range record.Aliases {
		cluster.Aliases = append(cluster.Aliases, Alias{Path: alias.Path, Git: alias.Git, Live: alias.Live})
	}
	for _, withheld := range record.Withheld {
		partial := plan.Partial{Object: withheld.Object, Path: withheld.Path, Lacking: withheld.Lacking}
		cluster.PartlyDelivered = append(cluster.PartlyDelivered, partial)
	}
	cluster.PartlyDelivered = slices.Compact(cluster.PartlyDelivered)
	for _, rotation := range delivery.Rotations {
		cluster.Rotations = append(cluster.Rotations, describeRotation(rotation))
	}
	for _, pool := range delivery.Agent {
		cluster.Agent = append(cluster.Agent, AgentPool{
			Pool: pool.Pool, Done: pool.Done, Pending: pool.Pending, Failed: pool.Failed,
			Halted: pool.Halted, Message: pool.Message,
		})
	}
	return cluster
}

// describeRollouts leaves out the pools that are only paused for some writes.
func describeRollouts(pools map[string]*state.Pool) []Rollout {
	var rollouts []Rollout
	for _, name := range slices.Sorted(maps.Keys(pools)) {
		rollout := pools[name].Rollout
		if rollout == nil || !rollout.Gated {
			continue
		}
		rollouts = append(rollouts, Rollout{
			ID: rollout.ID, Pool: name, Commit: rollout.Commit, StartedAt: rollout.StartedAt, Nodes: rollout.Nodes,
			Updated: min(rollout.Updated, rollout.Nodes), Stuck: rollout.Stuck, Message: rollout.Message,
			Unplanned: rollout.Unplanned, Paused: rollout.Braked, Stopped: rollout.Stopped, Behind: rollout.Behind,
		})
	}
	return rollouts
}

func describeRotation(rotation state.Rotation) Rotation {
	return Rotation{
		Object:      rotation.Object,
		Path:        rotation.Path,
		StartedAt:   rotation.StartedAt,
		ByRollout:   rotation.ByRollout,
		Source:      describeStage(rotation.Source),
		Copy:        describeStage(rotation.Copy),
		Pods:        describeStage(rotation.Pods),
		HostedCopy:  describeStage(rotation.HostedCopy),
		BootPayload: describeStage(rotation.BootPayload),
		Nodes:       describeStage(rotation.Nodes),
		OtherNodes:  describeStage(rotation.OtherNodes),
	}
}

func describeStage(stage state.Stage) Stage {
	return Stage{State: StageState(stage.State), Message: stage.Message}
}

func stateOf(cluster Cluster, record *state.Cluster, drifted bool) State {
	isPaused := slices.ContainsFunc(cluster.Rollouts, func(rollout Rollout) bool { return rollout.Paused })
	// Pools that wait only for their own control plane are part of an upgrade that is under way.
	waits := slices.ContainsFunc(cluster.Waiting, func(waiting WaitingRollout) bool {
		return cluster.Upgrade == nil || waiting.For != string(plan.ControlPlane)
	})
	fallsShort := slices.ContainsFunc(cluster.Rotations, func(r Rotation) bool { return r.Count(NotReachable) > 0 })
	switch {
	case cluster.Problems.Errors() > 0 || cluster.AgentFailed() || cluster.isStuck():
		return Failed
	case record.Suspended:
		return Suspended
	case waits || len(cluster.Problems) > 0 || isPaused:
		return Waiting
	case len(cluster.Rollouts) > 0 || record.Upgrade != nil:
		return Rolling
	case drifted || record.Drifted:
		return Drifted
	case record.Delivery.Busy():
		return Delivering
	case len(cluster.PartlyDelivered) > 0 || fallsShort:
		return Partial
	default:
		return InSync
	}
}
