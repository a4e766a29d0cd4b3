package avoid

import (
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/draft"
	"github.com/gitsync-hcp/gitsync/internal/model/content"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// keepSSHKeyText keeps the key in a Secret that Git edits.
func keepSSHKeyText(d *draft.Draft, id fleet.ID) {
	source, path := d.Object(id), tree.Path{"data", hypershift.SSHKeyKey}
	was, had := hypershift.Value(source.Before, hypershift.SSHKeyKey)
	is, _ := hypershift.Value(source.Target, hypershift.SSHKeyKey)
	if !had || was == is {
		return
	}
	pools := poolsNaming(d, id, hypershift.SSHKeyKey)
	how := judgeSSHKey(d, was, is, pools)
	if how == agentDelivers {
		// HyperShift reads one key of the Secret, so the new one can wait beside it for the agent.
		d.Declare(id, tree.With(source.Declared, tree.Get(source.Declared, path...), "data", state.NextSSHKey))
	}
	keep(d, id, path, how, pools)
}

// keepSSHKeyName keeps a cluster's reference where Git points it to another Secret.
func keepSSHKeyName(d *draft.Draft, cluster *draft.Cluster) {
	old := d.Object(draft.Source(cluster.ID, hypershift.SSHKeyPath, d.Before))
	isRenamed := old.ID != draft.Source(cluster.ID, hypershift.SSHKeyPath, d.Target)
	oldKeyStays := old.ID.Name == "" || old.Before != nil && !old.Changes()
	if !isRenamed || !oldKeyStays {
		return
	}
	was, _ := hypershift.Value(old.Before, hypershift.SSHKeyKey)
	is, _ := hypershift.Value(d.Plain(draft.Source(cluster.ID, hypershift.SSHKeyPath, d.Plain)), hypershift.SSHKeyKey)
	keep(d, cluster.ID, tree.ParsePath(hypershift.SSHKeyPath), judgeSSHKey(d, was, is, cluster.Pools), cluster.Pools)
}

// judgeSSHKey says how the step between two SSH keys can avoid rolling these pools.
func judgeSSHKey(d *draft.Draft, was, is string, pools []*draft.Pool) outcome {
	old, updated := content.SSHKeys(was), content.SSHKeys(is)
	switch {
	case was == is || len(pools) == 0 || len(updated) == 0:
		return writeAsItIs
	case slices.Equal(old, updated):
		return meansTheSame
	}
	removesOne := slices.ContainsFunc(old, func(key string) bool { return !slices.Contains(updated, key) })
	how := agentDelivers
	for _, pool := range pools {
		why := whyNotAgent(d, pool.Cluster, hypershift.SSHKeyPath)
		switch {
		case why != "":
		case removesOne && hasInPlaceNodes([]*draft.Pool{pool}):
			why = "InPlace pool " + pool.ID.Name + " can lose a key only through HyperShift's own update; only add keys"
		default:
			continue
		}
		d.ClusterOf(pool.Cluster).Hint(hypershift.SSHKeyPath, why)
		how = writeAsItIs
	}
	return how
}
