package avoid

import (
	"cmp"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/draft"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// keepConfigText keeps the text of a pool's ConfigMap.
func keepConfigText(d *draft.Draft, id fleet.ID) {
	source := d.Object(id)
	was, _ := hypershift.Value(source.Before, hypershift.ConfigKey)
	is, _ := hypershift.Value(source.Target, hypershift.ConfigKey)
	if was == is || was == "" || source.Git.Encrypted {
		return
	}
	if pools := poolsNaming(d, id, hypershift.ConfigKey); len(pools) > 0 {
		keep(d, id, tree.Path{"data", hypershift.ConfigKey}, judgeConfig(d, []string{was}, []string{is}, pools), pools)
	}
}

// keepConfigList keeps the list of a pool's ConfigMaps.
func keepConfigList(d *draft.Draft, pool *draft.Pool) {
	withNewList := draft.ModelOf(pool, d.Target)
	withOldList := withNewList
	withOldList.NodePool = d.Before(pool.ID)
	was, oldComplete := withOldList.ConfigTexts()
	is, newComplete := withNewList.ConfigTexts()
	if pools := []*draft.Pool{pool}; oldComplete && newComplete {
		keep(d, pool.ID, tree.Path{"spec", "config"}, judgeConfig(d, was, is, pools), pools)
	}
}

// judgeConfig says how the step between two sets of config texts can avoid rolling these pools.
func judgeConfig(d *draft.Draft, was, is []string, pools []*draft.Pool) outcome {
	switch {
	case hypershift.HashesTheSame(was, is):
		return writeAsItIs
	case hypershift.MeansTheSame(was, is):
		return meansTheSame
	}
	oldRules, oldRest := hypershift.SplitMirrors(was...)
	newRules, newRest := hypershift.SplitMirrors(is...)
	added, keepsExisting := hypershift.AddedMirrors(oldRules, newRules)
	if oldRest != newRest || !keepsExisting || len(added) == 0 {
		return writeAsItIs
	}
	how := agentDelivers
	for _, pool := range pools {
		cluster := d.ClusterOf(pool.Cluster)
		why := whyNotMirrors(d, cluster, added)
		for _, source := range d.Object(pool.ID).References() {
			text, _ := hypershift.Value(d.Plain(source), hypershift.ConfigKey)
			if rules, _ := hypershift.SplitMirrors(text); len(rules) > 0 {
				why = cmp.Or(why, whyNotRecorded(d, source, "data["+hypershift.ConfigKey+"]"))
			}
		}
		if why != "" {
			cluster.Hint(draft.ConfigHint(pool.ID), why)
			how = writeAsItIs
		}
	}
	return how
}
