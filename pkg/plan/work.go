package plan

import (
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/pass"
	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// work turns the planner's findings into what the applier must do now.
func (p *planner) work() *pass.Work {
	work := &pass.Work{Clusters: map[fleet.ID]*pass.Outcome{}, Entries: map[fleet.ID]state.Entry{}, Forget: p.forget}
	rollouts := map[*unit]*pass.Rollout{}
	for _, u := range p.units {
		if u.when == Now && u.recreates == nil {
			rollouts[u] = p.rollout(u)
		}
	}
	for _, it := range p.sortedItems() {
		if it.before == nil && it.id.IsSource() {
			work.Absent = append(work.Absent, it.id)
		}
		if it.declared == nil || it.skipped {
			continue
		}
		if it.blocked != "" || len(it.held) > 0 || it.postponed {
			work.Unsettled = append(work.Unsettled, it.id)
		}
		switch {
		case it.blocked != "":
		case !it.pending():
			if entry := it.wholeEntry(); entry != it.entry {
				work.Entries[it.id] = entry
			}
		case len(it.held) == 0:
			if p.needsWrite(it, it.config, it.target) {
				work.Writes = append(work.Writes, p.write(it, it.config, it.target, it.wholeEntry()))
			} else {
				work.Entries[it.id] = it.wholeEntry()
			}
		default:
			p.writeHalves(work, it, rollouts[it.held[0].pools[0].unit])
		}
	}
	for _, u := range p.units {
		if rollouts[u] != nil {
			work.Rollouts = append(work.Rollouts, *rollouts[u])
		}
	}
	for _, d := range p.deletions {
		if work.Deferred = work.Deferred || d.held == heldByUse; d.held == "" {
			work.Deletes = append(work.Deletes, p.delete(d))
		}
	}
	for _, c := range p.clusters {
		if !c.idle {
			work.Clusters[c.id] = p.outcome(c)
			work.Preflights = append(work.Preflights, p.preflight(c)...)
		}
	}
	return work
}

// writeHalves writes the half of an object that rolls nothing, and the rest too if its rollout starts.
func (p *planner) writeHalves(work *pass.Work, it *item, rollout *pass.Rollout) {
	if rollout != nil {
		rollout.Writes = append(rollout.Writes, p.write(it, it.config, it.target, it.wholeEntry()))
		// One write does for both, unless the rollout first has to pause pools.
		if !slices.ContainsFunc(rollout.Pools, func(pl pass.RollingPool) bool { return pl.Pause }) {
			return
		}
	}
	if it.before == nil {
		return
	}
	config := it.config
	for _, a := range it.held {
		config = a.undone(config)
	}
	entry := it.partialEntry()
	if result := p.applied(it, config); !tree.Equal(result, it.before) {
		work.Writes = append(work.Writes, p.write(it, config, result, entry))
	} else if entry != it.entry {
		work.Entries[it.id] = entry
	}
}

// partialEntry matches no content in Git, so that the rest of a commit, and its revert too, still count as one.
func (it *item) partialEntry() state.Entry {
	entry := it.entry
	entry.APIVersion = tree.String(it.declared, "apiVersion")
	if it.committed() {
		entry.File, entry.Declared = it.git.File, state.PartlyApplied
	}
	return entry
}

func (it *item) wholeEntry() state.Entry {
	if it.postponed {
		return it.partialEntry()
	}
	entry := state.Entry{APIVersion: tree.String(it.declared, "apiVersion"), Declared: it.digest, Applied: it.applied}
	if it.git != nil {
		entry.File = it.git.File
	}
	return entry
}

// needsWrite reports whether config changes the object, or declares a field that gitsync must own to be able to remove it later.
func (p *planner) needsWrite(it *item, config, result tree.Map) bool {
	if !tree.Equal(result, it.before) {
		return true
	}
	unowned := false
	tree.Leaves(config, nil, func(path tree.Path, _ any) {
		isIdentity := len(path) == 1 && (path[0] == "apiVersion" || path[0] == "kind") || path[0] == "metadata" && len(path) == 2
		owned := isIdentity || it.owners().Ours(path)
		for depth := len(path) - 1; depth > 0 && !owned; depth-- {
			owned = it.owners().Ours(path[:depth]) && it.owners().Atomic(path[:depth])
		}
		unowned = unowned || !owned
	})
	return unowned && !it.postponed
}

func (p *planner) write(it *item, config, result tree.Map, entry state.Entry) pass.Write {
	write := pass.Write{ID: it.id, Config: config, Live: p.before[it.id], Entry: entry, Origin: it.git}
	for _, c := range p.clustersUsing(it) {
		write.Clusters = append(write.Clusters, c.id)
	}
	if it.before == nil {
		return write
	}
	for _, delta := range tree.Diff(it.before, result, func(path tree.Path) bool { return path[0] != "spec" }) {
		_, wasList := delta.Before.([]any)
		if delta.After == nil && (it.owners().Others(delta.Path) || !it.owners().Ours(delta.Path)) || wasList && it.owners().Others(delta.Path) && it.id.Group == hypershift.Group {
			write.Claims = append(write.Claims, delta.Path)
		}
	}
	return write
}

func (p *planner) rollout(u *unit) *pass.Rollout {
	rollout := &pass.Rollout{ID: u.id}
	for _, pl := range u.pools {
		differences := hypershift.Compare(pl.inputsBefore(), pl.inputs(target))
		has := func(class hypershift.Class) bool {
			return slices.ContainsFunc(differences, func(d hypershift.Difference) bool { return d.Class == class })
		}
		// A change that takes back one which never completed leaves the operator's hashes where they are.
		mayUndo := pl.lagging() || hypershift.IsUpdating(pl.before) || u.uninvited
		follow := state.Rollout{
			ID: u.id, Commit: p.to.Revision, Phase: state.Writing, Gated: slices.Contains(u.rolling, pl),
			From: pl.digest(pl.inputsBefore()), Target: pl.digest(pl.inputs(target)),
			Certain:   slices.ContainsFunc(differences, func(d hypershift.Difference) bool { return d.Doubt == "" }) && !mayUndo,
			StartedAt: p.now, ProgressedAt: p.now,
		}
		follow.ExpectConfig, follow.ExpectTemplate = has(hypershift.Config), has(hypershift.Template)
		follow.ConfigHash, follow.TemplateHash = hypershift.CompletedHashes(pl.before)
		follow.CoreChanges, _ = pl.coreChanges()
		_, follow.Nodes = pl.nodes()

		if earlier := pl.record.Rollout; earlier != nil && pl.resuming() && earlier.Target == follow.Target {
			follow = *earlier
		} else if earlier != nil {
			// The operator's hashes still stand at From, and a change that goes back there will not move them.
			follow.From, follow.Gated = earlier.From, follow.Gated || earlier.Gated
			follow.ExpectConfig, follow.ExpectTemplate = false, false
		}
		record := pl.nextRecord(target)
		rollout.Pools = append(rollout.Pools, pass.RollingPool{ID: pl.id, Cluster: pl.cluster.id, Pause: u.needsPause(pl), Follow: follow, Record: record})
	}
	return rollout
}

// nextRecord returns the pool's record for when the given state has been written.
func (pl *pool) nextRecord(in view) state.Pool {
	inputs := pl.inputs(in)
	record := state.Pool{Applied: pl.record.Applied, Built: pl.digest(inputs)}
	if inputs.Canonical() == pl.inputs(target).Canonical() && (!pl.skipped && !pl.cluster.skipped || pl.unit != nil || record.Applied == "") {
		record.Applied = pl.digest(inputs)
	}
	if hold := pl.hold(in); pl.hasNodes() && hold != "" && hold != poolEmpty {
		record.Built, record.Pending = pl.digest(pl.inputsBefore()), slices.Clone(pl.record.Pending)
		if pl.lagging() && pl.record.Built != "" {
			record.Built = pl.record.Built
		}
		for _, difference := range hypershift.Compare(pl.inputsBefore(), inputs) {
			record.Pending = append(record.Pending, difference.Code+" ("+difference.Kind+" "+difference.Name+" "+difference.Path+")")
		}
		slices.Sort(record.Pending)
		record.Pending = slices.Compact(record.Pending)
	}
	record.NodeKeys = slices.Concat(pl.record.NodeKeys, hypershift.NodeKeys(pl.before), hypershift.NodeKeys(in(pl.item)))
	slices.Sort(record.NodeKeys)
	record.NodeKeys = slices.Compact(record.NodeKeys)
	return record
}

func (p *planner) delete(d *deletion) pass.Delete {
	deletion := pass.Delete{Live: p.before[d.it.id]}
	if c := p.clusterOf[d.it.id]; c != nil {
		for _, it := range []*item{d.it, c.item} {
			if hypershift.IsPaused(it.before, p.now) && p.goes(it) && !slices.Contains(deletion.Unpause, p.before[it.id]) {
				deletion.Unpause = append(deletion.Unpause, p.before[it.id])
			}
		}
	}
	return deletion
}

func (p *planner) outcome(c *cluster) *pass.Outcome {
	outcome := &pass.Outcome{
		Managed: c.git != nil || c.entry.APIVersion != "", Suspended: c.held == heldBySuspension, Blocked: c.held != "",
		Declared: c.record.Declared, Aliases: c.record.Aliases, Withheld: c.record.Withheld,
		Pools: map[string]state.Pool{}, Current: map[string]string{},
	}
	if c.git != nil && !c.skipped {
		outcome.Declared = hypershift.DeclaredIn(c.git.Content)
	}
	if p.live.Scope != pass.DriftOnly {
		outcome.Aliases, outcome.Withheld = c.aliases, p.withheldAfterPass(c)
	}
	// Warnings about a change end with it; only what stands in the way is kept.
	outcome.Problems = slices.DeleteFunc(c.problems.Sorted(), func(problem fleet.Problem) bool {
		return problem.Severity != fleet.Error && (c.held == "" || c.held == heldByError || problem.Object != c.id.String())
	})
	for _, pl := range c.pools {
		if pl.before != nil {
			outcome.Current[pl.id.Name] = pl.digest(pl.inputsBefore())
		}
		if pl.target != nil {
			outcome.Pools[pl.id.Name] = pl.nextRecord(func(it *item) tree.Map {
				if it.blocked != "" || it.now == nil {
					return it.before
				}
				return it.now
			})
		}
	}
	for _, u := range p.units {
		if u.when == Now || !slices.Contains(u.clusters(), c) || len(u.gated) == 0 && u.recreates == nil {
			continue
		}
		waiting := state.Waiting{ID: u.id, Nodes: u.nodes(), For: string(u.when), Message: u.message, Drift: u.uninvited}
		for _, a := range u.atoms {
			if a.it.drifted && !slices.Contains(waiting.Drifted, a.it.id.String()) {
				waiting.Drifted = append(waiting.Drifted, a.it.id.String())
			}
		}
		for _, pl := range u.gated {
			if pl.cluster != c {
				continue
			}
			waiting.Pools = append(waiting.Pools, pl.id.Name)
			for _, difference := range hypershift.Compare(pl.inputsBefore(), pl.inputs(target)) {
				if reason := difference.Code + " " + difference.Path; !slices.Contains(waiting.Reasons, reason) {
					waiting.Reasons = append(waiting.Reasons, reason)
				}
			}
		}
		outcome.Waiting = append(outcome.Waiting, waiting)
	}
	// A pass for drift alone knows nothing of what commits wait for.
	if p.live.Scope == pass.DriftOnly {
		for _, waiting := range c.record.Waiting {
			if !slices.ContainsFunc(outcome.Waiting, func(w state.Waiting) bool { return w.ID == waiting.ID }) && (!waiting.Drift || c.committed()) {
				outcome.Waiting = append(outcome.Waiting, waiting)
			}
		}
		outcome.Problems = append(outcome.Problems, c.record.Problems...).Sorted()
	}
	return outcome
}

// withheldAfterPass returns what the agent has to go on delivering. That includes what is no longer
// to be withheld but has not gone live either, or the agent would take it off the nodes meanwhile.
func (p *planner) withheldAfterPass(c *cluster) []state.Withheld {
	withheld := p.stillWithheld(c, func(u *unit) bool { return u.when == Now })
	items := p.itemsOf(c)
	for _, old := range c.record.Withheld {
		i := slices.IndexFunc(items, func(it *item) bool { return it.id.String() == old.Object })
		if i < 0 || slices.ContainsFunc(withheld, func(w state.Withheld) bool { return w.Object == old.Object && w.Path == old.Path && w.Pool == old.Pool }) {
			continue
		}
		if it := items[i]; it.git == nil || it.blocked != "" || slices.ContainsFunc(it.held, func(a *atom) bool {
			return tree.ParsePath(old.Path).Within(a.path) && a.pools[0].unit.when != Now
		}) {
			withheld = append(withheld, old)
		}
	}
	return withheld
}

// preflight asks for a try of the cluster's pull secret if it is about to get another.
func (p *planner) preflight(c *cluster) []pass.Preflight {
	was, _ := hypershift.Value(p.named(c, hypershift.PullSecretPath, before), hypershift.PullSecretKey)
	is, _ := hypershift.Value(p.named(c, hypershift.PullSecretPath, target), hypershift.PullSecretKey)
	secret := p.item(aliasSource(c, hypershift.PullSecretPath, nameAt(c.stock, hypershift.PullSecretPath)))
	if !p.profile.InPlace.Preflight || was == is || is == "" || secret.blocked != "" || c.held != "" && !secret.changes() {
		return nil
	}
	preflight := pass.Preflight{Secret: secret.git, PullSecret: is, Mirrors: hypershift.ClusterMirrors(c.target)}
	if secret.git == nil {
		preflight.Secret = c.git // The Secret comes from elsewhere, so it is the rename that has to wait.
	}
	for _, member := range c.members() {
		if image := hypershift.ReleaseOf(member.target).Image; image != "" && !slices.Contains(preflight.Images, image) {
			preflight.Images = append(preflight.Images, image)
		}
	}
	for _, path := range hashedByName[1:] {
		for _, bundle := range tree.Object(p.named(c, path, stock), "data") {
			preflight.CAs = append(preflight.CAs, tree.String(bundle))
		}
	}
	if preflight.Secret == nil {
		return nil
	}
	return []pass.Preflight{preflight}
}
