package proof

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/draft"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/prune"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/split"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// member is a HostedCluster or NodePool, as far as its trials go.
type member struct {
	key state.Key
	// has and wants hold its values by field: now, and once gitsync is done.
	has, wants map[string]value
	// given lists, in order, the fields in which a commit has something new for it that has a cost.
	given []string
	// borne lists the same for a pool that Git no longer has. It proves nothing, but must wait for proof like any other.
	borne []string
	// isGone is set if it does not exist, or is not in Git. lags is set if its nodes may be older than its spec.
	isGone, lags bool
	// whyIdle says why it runs nothing, whyUnsettled why it may not run its spec, and whyUnwell why that is no good news.
	whyIdle, whyUnsettled, whyUnwell string
	// revertsRolloutOf is the commit of a running rollout that it is to take back.
	revertsRolloutOf string
}

// value is that of one field. It may hold secrets unless isPublic is set.
type value struct {
	text string
	// synonym is another text that a record may have for it: a release goes by its version or by its image.
	synonym             string
	isPublic, isUnknown bool
}

func public(text string) value {
	const longest = 200
	isPlain := len(text) <= longest && !strings.ContainsAny(text, "\x00"+state.Opaque) && hypershift.WithoutPasswords(text) == text
	return value{text: text, isPublic: isPlain}
}

// bySynonym returns the same value, going by its other text.
func (v value) bySynonym() value {
	other := public(v.synonym)
	other.synonym = v.text
	return other
}

// spell returns a value as a record may have it.
func (m *member) spell(v value) string {
	switch {
	case v.isUnknown:
		return state.Opaque
	case v.isPublic:
		return v.text
	}
	return state.Opaque + m.key.Digest("trial", v.text)[:12]
}

// is reports whether a record's spelling is that of a value.
func (m *member) is(spelled string, v value) bool {
	if v.synonym != "" && m.is(spelled, value{text: v.synonym}) {
		return true
	}
	if !strings.HasPrefix(spelled, state.Opaque) {
		return spelled == v.text
	}
	v.isPublic = false
	return spelled == m.spell(v)
}

// isTarget reports whether a value is the one on trial. Where a controller makes that, any new one is.
func (m *member) isTarget(trial state.Trial, v value) bool {
	return m.is(trial.To, v) || trial.To == state.Opaque && !m.is(trial.From, v)
}

func controlPlaneIn(d *draft.Draft, cluster *draft.Cluster, halves split.Result) *member {
	object := d.Object(cluster.ID)
	m := newMember(d, object)
	m.has, m.wants = controlPlaneValues(object.Before), controlPlaneValues(object.Target)
	for field, has := range m.has {
		// Only the image tells two builds of one version apart.
		if wants := m.wants[field]; has.text == wants.text && has.synonym != wants.synonym {
			m.has[field], m.wants[field] = has.bySynonym(), wants.bySynonym()
		}
	}
	for _, edit := range halves.Rolling[cluster.ID] {
		if field := edit.Path.String(); edit.Cost != split.NoCost && !object.Drifted && m.has[field] != m.wants[field] {
			m.given = append(m.given, field)
		}
	}
	if hypershift.IsPaused(object.Before, d.Observed.Now) {
		m.whyIdle = "is paused"
	}
	if cluster.Record.Upgrade != nil || d.Hosted(cluster.ID).IsBetweenReleases() {
		m.whyUnsettled = "has yet to finish it"
	}
	return m
}

func controlPlaneValues(cluster tree.Map) map[string]value {
	values := map[string]value{}
	for field, text := range hypershift.PodSettings(cluster) {
		values[field] = value{text: text}
	}
	plane := hypershift.ControlPlaneOf(cluster)
	for field, image := range map[string]string{"spec.release": plane.Release, "spec.controlPlaneRelease": plane.Override} {
		values[field] = public(image)
		// Clusters may pull one release from different mirrors.
		if release := hypershift.ParseRelease(image); release.Version != nil {
			version := public(release.Version.String())
			version.synonym = image
			values[field] = version
		}
	}
	return values
}

func newMember(d *draft.Draft, object *draft.Object) *member {
	m := &member{key: d.Observed.Key}
	m.isGone = object.Git == nil || object.Before == nil || hypershift.IsBeingDeleted(object.Before)
	if _, isUnwell := d.Hosted(object.ID).Ailment(object.Before); isUnwell {
		m.whyUnwell = "is unhealthy with it"
	} else if m.isGone || hypershift.WhyHealthIsUnknown(object.Before) != "" {
		m.whyUnwell = "is of unknown health"
	}
	return m
}

// deleted is the size of a pool that is gone.
var deleted = value{}

func poolIn(d *draft.Draft, pool *draft.Pool, pruned prune.Result) *member {
	object, target := d.Object(pool.ID), d.PoolOn(pool, d.Target)
	m := newMember(d, object)
	if !pool.Exists {
		return asNewPool(m, d, pool, target)
	}
	m.has, m.wants, m.lags = poolValues(d, object, pool.Current), poolValues(d, object, target), pool.Lagging
	isCommitted := slices.ContainsFunc(target.Read, func(id fleet.ID) bool { return d.Object(id).Changes() && !d.Object(id).Drifted })
	for _, field := range slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(m.has)), maps.Keys(m.wants))))) {
		switch {
		case !isCommitted || m.has[field].text == m.wants[field].text || field == state.SizeField:
		case m.isGone:
			m.borne = append(m.borne, field)
		default:
			m.given = append(m.given, field)
		}
	}
	_, leaves := pruned.Of(pool.ID)
	if leaves {
		m.wants[state.SizeField] = deleted
	}
	if leaves && d.Git.Has(pool.Cluster) || !object.Drifted && hypershift.NodesRemoved(object.Before, object.Target) > 0 {
		m.given = append(m.given, state.SizeField)
	}

	if running := pool.Record.Rollout; pool.Record.HoldsSlot() && !running.Unplanned && running.From == target.Digest {
		m.revertsRolloutOf = running.Commit
	}
	switch nodes, _ := hypershift.RunningNodes(object.Before); {
	case pool.Current.Standstill == draft.Empty || nodes == 0:
		m.whyIdle = "has no nodes in that pool"
	case pool.Current.Standstill != "":
		m.whyIdle = "has that pool " + string(pool.Current.Standstill)
	}
	if pool.Record.Rollout != nil || hypershift.PoolUnsettled(object.Before) != "" {
		m.whyUnsettled = "has yet to finish it"
	}
	return m
}

// asNewPool completes a pool that is yet to be made. What no other pool of its cluster has is new to that cluster.
func asNewPool(m *member, d *draft.Draft, pool *draft.Pool, target draft.PoolState) *member {
	object, policy := d.Object(pool.ID), d.Git.Profile.Rollouts
	isInLastStage := policy.Rank(d.Observed.StageOf(d.Git, pool.Cluster)) == len(policy.Sequence())-1
	if least, _ := hypershift.Size(object.Target); least == 0 || isInLastStage || d.Before(pool.Cluster) == nil || object.Drifted {
		return m
	}
	m.isGone, m.wants = false, poolValues(d, object, target)
	unmatched := maps.Clone(m.wants)
	for _, other := range d.ClusterOf(pool.ID).Pools {
		for field, setting := range other.Current.Inputs.Settings() {
			if unmatched[field].text == setting.Value {
				delete(unmatched, field)
			}
		}
	}
	delete(unmatched, state.SizeField)
	m.given = slices.Sorted(maps.Keys(unmatched))
	return m
}

func poolValues(d *draft.Draft, pool *draft.Object, on draft.PoolState) map[string]value {
	_, size := hypershift.Size(on.NodePool)
	values := map[string]value{state.SizeField: public(strconv.Itoa(size))}
	for field, setting := range on.Inputs.Settings() {
		values[field] = value{text: setting.Value, isUnknown: setting.IsUnknown}
		if setting.Path != "" && d.MayShow(pool, tree.ParsePath(setting.Path)) {
			values[field] = public(setting.Value)
		}
	}
	return values
}
