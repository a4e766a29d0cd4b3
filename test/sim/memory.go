package sim

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/code"
	"github.com/gitsync-hcp/gitsync/internal/event"
	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/pass"
	"github.com/gitsync-hcp/gitsync/internal/planner"
	"github.com/gitsync-hcp/gitsync/internal/planner/observed"
	"github.com/gitsync-hcp/gitsync/internal/planner/work"
	"github.com/gitsync-hcp/gitsync/internal/rollout"
	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/internal/state/store"
	"github.com/gitsync-hcp/gitsync/internal/status"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
)

const memoryInstance = "default"

// InMemory plays histories against the real planner, pass, store and status, over stand-ins for the API server and Git.
// It leaves out what follows a pass: copies, boot payloads and Nodes.
type InMemory struct {
	// Work, if set, takes the place of work.For, so that a test can break the planner on purpose.
	// Then only promise 1 is checked, and the guard may refuse writes.
	Work func(*planner.Decision) *work.Work
}

// settledInMemory is the world from which every history starts.
var settledInMemory = sync.OnceValue(func() *world {
	m := &memory{memoryServer: newMemoryServer(), work: work.For}
	m.stored.records = map[string]store.Record{}
	m.changeLeader()
	w := newWorld(m, nil)
	w.bringUp()
	return w
})

// Play implements Player.
func (options InMemory) Play(history History, trace Trace) Outcome {
	settled := settledInMemory()
	original := settled.backend.(*memory)
	m := &memory{
		memoryServer: original.clone(), stored: original.stored.clone(), recordVersion: original.recordVersion,
		keysMade: original.keysMade, work: options.Work,
	}
	if m.work == nil {
		m.work = work.For
	}
	m.changeLeader()
	w := newWorld(m, trace)
	w.operator.operatorState, w.clock = settled.operator.clone(), settled.clock
	w.oracle.plannerIsBroken = options.Work != nil
	return w.play(history)
}

// memory is the backend of InMemory.
type memory struct {
	memoryServer
	recordLock    sync.Mutex
	stored        storedRecords
	recordVersion int64
	keysMade      int
	backup        struct {
		server memoryServer
		stored storedRecords
	}

	// runner is the present leader, and killed is set once it is dead.
	runner  *pass.Runner
	killed  bool
	work    func(*planner.Decision) *work.Work
	witness witness
	passes  int
	// awaitsPayload is set if the last pass held a rollout back for its boot payload.
	awaitsPayload bool

	// snapshot is what Git gave for commit.
	commit   *repository
	snapshot *fleet.Snapshot
}

func (m *memory) changeLeader() {
	m.killed = false
	m.runner = &pass.Runner{
		Instance: memoryInstance, Server: memoryWriter{m}, Workers: 1,
		Records: store.New(memoryRecords{m}, memoryInstance, "gitsync"),
		Clock:   func() time.Time { return m.witness.now() },
		Events:  func(_ context.Context, e event.Event) { m.witness.output("an event", e.Reason()+": "+e.String()) },
	}
	m.deliverRecords()
}

func (m *memory) backUp() { m.backup.server, m.backup.stored = m.clone(), m.stored.clone() }

func (m *memory) restoreObjects() {
	version := m.version
	m.memoryServer = m.backup.server.clone()
	m.version = version
}

func (m *memory) status(seenBy witness) *status.Status {
	shown := status.Read(memoryInstance, m.runner.Records, status.Observations{})
	if m.showsOutput() {
		seenBy.output("the status", tree.JSON(shown))
	}
	return shown
}

// showsOutput picks the passes whose plan and status are rendered, since that costs as much as the pass itself.
func (m *memory) showsOutput() bool { return m.passes%8 == 3 }

func (m *memory) approve(rollout string, now bool) {
	for id, record := range m.runner.Records.Clusters() {
		for _, waiting := range record.Waiting {
			if waiting.ID == rollout {
				must(m.runner.Records.Approve(context.Background(), id, rollout, "approved"))
			}
			if waiting.ID == rollout && now {
				must(m.runner.Records.Override(context.Background(), id, rollout, "approved"))
			}
		}
	}
}

// brake does what gitsync pause and resume do for someone who may only approve. The next pass stops the pools.
func (m *memory) brake(cluster string, on bool) bool {
	records, target := m.runner.Records, fleet.ID{}
	if cluster != "" {
		target = idOf(ref{hostedCluster, cluster})
	}
	if records.Instance().SyncedAt.IsZero() || cluster != "" && records.Cluster(target) == nil {
		return false
	}
	changes := map[fleet.ID]*state.Brake{target: {By: "someone", At: beginning.Add(time.Duration(m.recordVersion))}}
	if !on {
		changes = records.Brakes().Lifting(target)
	}
	for _, id := range slices.SortedFunc(maps.Keys(changes), fleet.ID.Compare) {
		must(records.SetBrake(context.Background(), id, changes[id]))
	}
	return true
}

// mostPasses is far more than any sync of this fleet needs.
const mostPasses = 40

// sync repeats passes as apply.Cluster.Sync does.
func (m *memory) sync(commit *repository, asked scope, seenBy witness) syncResult {
	m.witness = seenBy
	git, current, judgements := m.read(commit), observed.CommitsAndDrift, 0
	if !asked.drift {
		current = observed.CommitsOnly
	} else if !asked.commits {
		current = observed.DriftOnly
	}
	for range mostPasses {
		result, err := m.pass(git, current)
		m.deliverRecords()
		if err == nil && m.refreshPayloads() || m.awaitsPayload && result.Writes > 0 {
			result.Unfinished = true
		}
		if m.killed {
			m.changeLeader()
			err = errKilled
		}
		if err != nil || !result.Unfinished {
			return syncResult{scope: asked, err: err}
		}
		seenBy.passEnded()
		if judgements++; result.Raced && judgements < 3 {
			continue
		}
		if current == observed.CommitsAndDrift {
			current = observed.CommitsOnly
		}
		if result.Writes == 0 {
			seenBy.idle()
		}
	}
	return syncResult{scope: asked, endless: true}
}

// refreshPayloads stands in for delivery: it notes at once that no boot payload is stale. It reports whether that
// was news. Package rotation plays the real delivery.
func (m *memory) refreshPayloads() (refreshed bool) {
	records := m.runner.Records
	for _, id := range slices.SortedFunc(maps.Keys(records.Clusters()), fleet.ID.Compare) {
		if record := records.Cluster(id); record.Damage != nil || !record.MayServeStalePayload("") {
			continue
		}
		key, _ := records.Key(context.Background(), false) // The pass has just used it.
		err := records.UpdateCluster(context.Background(), id, func(record *state.Cluster) {
			record.Delivery.Sources = map[string]state.Source{}
			for path, wanted := range record.Wanted {
				record.Delivery.Sources[path] = state.Source{Misses: wanted.Misses}
			}
			for _, reference := range hypershift.References(m.contents[refOf(id)]) {
				digest := key.SourceDigest(reference, m.contents[ref{reference.Kind, reference.Name}])
				record.Delivery.Sources[reference.Path] = state.Source{
					Name: reference.Name, Digest: digest, Misses: record.Wanted[reference.Path].Misses,
				}
			}
		})
		m.deliverRecords()
		refreshed = refreshed || err == nil
	}
	return refreshed
}

var noSchemas = map[string]observed.Schema{hostedCluster: {}, nodePool: {}}

func (m *memory) pass(git *fleet.Snapshot, current observed.Scope) (pass.Result, error) {
	ctx := context.Background()
	m.passes++
	if err := m.runner.Records.Err(); err != nil {
		return pass.Result{}, err
	}
	key, err := m.runner.Records.Key(ctx, true)
	if err != nil {
		return pass.Result{}, err
	}
	if local := m.beginLocal(git, current); local != nil {
		if planned := m.plan(ctx, local, key); local.StaysLocal(planned) {
			m.witness.localPass()
			result, err := m.execute(ctx, local, planned)
			result.Unfinished = true // An ordinary pass follows.
			return result, err
		}
	}
	p := m.runner.Begin(git, current)
	p.Follow(ctx)
	return m.execute(ctx, p, m.plan(ctx, p, key))
}

// beginLocal tries a local pass for each new commit, as the service does.
func (m *memory) beginLocal(git *fleet.Snapshot, current observed.Scope) *pass.Pass {
	if current != observed.CommitsOnly || m.runner.Records.Instance().Commit == git.Revision {
		return nil
	}
	return m.runner.BeginLocal(git)
}

func (m *memory) plan(ctx context.Context, p *pass.Pass, key state.Key) *work.Work {
	p.Rules = observed.RulesFor(p.Git.Profile, m.versionReports(), nil)
	seen := p.Observe(ctx, key)
	seen.Schemas, seen.Syncers = noSchemas, m.syncers()
	return m.work(m.decide(p.Git, seen))
}

func (m *memory) execute(ctx context.Context, p *pass.Pass, planned *work.Work) (pass.Result, error) {
	m.awaitsPayload = planned.Verdicts[rollout.BootPayload]
	err := p.Execute(ctx, planned)
	for _, problem := range p.Result().Problems {
		m.witness.output("a problem", problem.Code+": "+problem.Error())
	}
	return p.Result(), err
}

func (m *memory) versionReports() []hypershift.VersionReport {
	if m.contents[versionReport] == nil {
		return nil
	}
	return []hypershift.VersionReport{hypershift.ReadVersionReport(m.contents[versionReport])}
}

func (m *memory) decide(git *fleet.Snapshot, seen *observed.Observed) *planner.Decision {
	if !m.showsOutput() {
		return planner.Decide(git, seen)
	}
	described, decision := plan.Against(seen, git, plan.Options{Now: seen.Now}) //nolint:staticcheck // As apply does.
	m.witness.output("the plan", tree.JSON(described))
	return decision
}

// syncers says that the syncer runs in every hosted cluster that is up.
func (m *memory) syncers() map[fleet.ID]observed.Presence {
	presence := map[fleet.ID]observed.Presence{}
	for _, name := range clusterNames {
		cluster := ref{hostedCluster, name}
		presence[idOf(cluster)] = observed.Absent
		if m.contents[cluster]["status"] != nil {
			presence[idOf(cluster)] = observed.Present
		}
	}
	return presence
}

// read returns a commit as package source would: an object whose file has not changed stays the same object.
func (m *memory) read(commit *repository) *fleet.Snapshot {
	if commit == m.commit {
		return m.snapshot
	}
	next := &fleet.Snapshot{
		Revision: "commit-" + strconv.Itoa(commit.number), Profile: commit.profile(memoryNamespace),
		Objects: make(map[fleet.ID]*fleet.Object, len(commit.files)),
	}
	for _, kind := range []string{configMap, hostedCluster, nodePool, secret} {
		for _, object := range sorted(commit.files, kind) {
			m.readFile(next, object, commit.files[object])
		}
	}
	m.commit, m.snapshot = commit, next
	return next
}

func (m *memory) readFile(into *fleet.Snapshot, object ref, f file) {
	id := idOf(object)
	switch {
	case f.unreadable:
		into.Unreadable = append(into.Unreadable, pathOf(object))
		into.Problems = append(into.Problems, fleet.Problem{
			Severity: fleet.Error, Code: code.InvalidYAML, File: pathOf(object), Message: "this is no YAML",
		})
	case f.typo:
		into.Rejected = append(into.Rejected, id)
		into.Problems = append(into.Problems, fleet.Problem{
			Severity: fleet.Error, Code: code.InvalidObject, File: pathOf(object), Object: id.String(),
			Path: "metadata.labels[tier]", Message: "the value is no string",
		})
	case m.commit != nil && m.commit.files[object] == f:
		into.Objects[id] = m.snapshot.Objects[id]
	default:
		into.Objects[id] = fleet.NewObject(manifest(object, f, memoryNamespace))
		into.Objects[id].File = pathOf(object)
	}
}
