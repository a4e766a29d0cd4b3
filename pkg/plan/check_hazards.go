package plan

import (
	"slices"

	"github.com/blang/semver/v4"

	"github.com/gitsync-hcp/gitsync/internal/code"
	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

const releasePath = "spec.release.image"

// checkCluster finds what the API server accepts in a HostedCluster and the cluster does not survive.
func (p *planner) checkCluster(c *cluster) {
	fault := func(problem, path, format string, arguments ...any) {
		p.flag(c, c.item, c.problem(fleet.Error, problem, path, format, arguments...))
	}
	if declared, platform := p.profile.CRDs.Platforms, hypershift.Platform(c.stock); len(declared) > 0 && platform != "" && !slices.Contains(declared, platform) {
		fault(code.PlatformNotDeclared, "spec.platform.type", "the profile declares %v, so the CRDs for %s are not installed; add it to crds.platforms", declared, platform)
	}
	if c.before == nil {
		if namespace := hypershift.ControlPlaneNamespace(c.id.Namespace, c.id.Name); len(namespace) > 63 {
			fault(code.NamespaceTooLong, "metadata.name", "the control-plane namespace %s would exceed 63 characters; shorten the name", namespace)
		}
		return
	}
	for _, path := range hypershift.RegionPaths {
		if was, is := nameAt(c.before, path), nameAt(c.stock, path); was != is && was != "" && is != "" {
			fault(code.RegionChanged, path, "the cluster's cloud resources stay in %s, so it cannot move to %s; undo the edit, and create a new cluster there", was, is)
		}
	}
	if tree.Get(c.before, "spec", "fips") == nil && tree.Get(c.stock, "spec", "fips") == true {
		fault(code.FIPSChanged, "spec.fips", "FIPS mode is chosen when a cluster is created; undo the edit, and create a new cluster")
	}
	p.checkDowngrade(c, c.item, tree.String(c.before, "status", "version", "history", "[0]", "version"))
}

// checkDowngrade compares the new release with the running one, or where that is not known with the one in the spec.
func (p *planner) checkDowngrade(c *cluster, it *item, running string) {
	was, is := hypershift.ReleaseOf(it.before), hypershift.ReleaseOf(it.stock)
	if version, err := semver.Parse(running); err == nil {
		was.Version = &version
	}
	if was.Image != is.Image && was.Version != nil && is.Version != nil && hypershift.Minor(is.Version) < hypershift.Minor(was.Version) &&
		!hypershift.SkipsReleaseValidation(c.stock) {
		p.flag(c, it, it.problem(fleet.Error, code.MinorDowngrade, releasePath,
			"HyperShift refuses to go from %s back to %s, and stops reconciling; stay on %d.%d", was.Version, is.Version, was.Version.Major, was.Version.Minor))
	}
}

// checkPool finds what the API server accepts in a NodePool and the operator then stalls on.
func (p *planner) checkPool(pl *pool) {
	c := pl.cluster
	if pl.git != nil && c.git == nil && (p.live == nil || c.before == nil) {
		problem := pl.problem(fleet.Warning, code.ReferenceNotInGit, "spec.clusterName", "%s is not in Git; add it, or make sure that it exists in the cluster", c.id)
		if p.live != nil {
			problem = pl.problem(severityIf(pl.before == nil), code.ReferenceMissing, "spec.clusterName", "%s is neither in Git nor in the cluster; create it, or correct the name", c.id)
		}
		if !slices.Contains(p.to.Rejected, c.id) && len(p.to.Unreadable) == 0 || p.live != nil {
			p.flag(c, pl.item, problem)
		}
	}
	known := hypershift.SpecFaults(pl.before, c.before)
	for _, fault := range hypershift.SpecFaults(pl.stock, c.stock) {
		p.flag(c, pl.item, pl.problem(severityIf(!slices.Contains(known, fault)), code.InvalidPoolSpec, fault.Path, "%s", fault.Message))
	}
	for _, single := range []struct{ list, key, kind string }{{"config", hypershift.ConfigKey, "KubeletConfig"}, {"tuningConfig", hypershift.TuningKey, "PerformanceProfile"}} {
		count := func(in view) (found int) {
			for _, name := range hypershift.ConfigNames(in(pl.item), single.list) {
				text, _ := hypershift.Value(pl.source(in, hypershift.ConfigMap, name), single.key)
				for _, document := range hypershift.ParseConfig(text) {
					if document.Kind == single.kind {
						found++
					}
				}
			}
			return found
		}
		if found := count(stock); found > 1 {
			p.flag(c, pl.item, pl.problem(severityIf(found > count(before)), code.InvalidNodeConfig, "spec."+single.list,
				"the pool would stall on its %d documents of kind %s; merge them into one", found, single.kind))
		}
	}
	p.checkDowngrade(c, pl.item, tree.String(pl.before, "status", "version"))
	p.checkSkew(pl)
}

func (p *planner) checkSkew(pl *pool) {
	c := pl.cluster
	nodes, controlPlane := hypershift.ReleaseOf(pl.stock), hypershift.ReleaseOf(c.stock)
	moved := nodes.Image != hypershift.ReleaseOf(pl.before).Image || controlPlane.Image != hypershift.ReleaseOf(c.before).Image
	if nodes.Version == nil || controlPlane.Version == nil || hypershift.SkipsReleaseValidation(c.stock) {
		return
	}
	switch behind := hypershift.Minor(controlPlane.Version) - hypershift.Minor(nodes.Version); {
	case behind < 0:
		p.flag(c, pl.item, pl.problem(severityIf(moved), code.PoolAheadOfCluster, releasePath,
			"the pool would stall at %s while its control plane is %s; upgrade %s first, or in the same commit", nodes.Version, controlPlane.Version, c.id))
	case moved && (behind > 3 || behind == 0 && nodes.Version.Patch > controlPlane.Version.Patch):
		p.report(pl.problem(fleet.Warning, code.VersionSkew, releasePath,
			"%s is not supported under a control plane of %s; keep the pool at or below it, by at most three minors", nodes.Version, controlPlane.Version), c)
	}
}

// checkNamespaceCollisions finds new clusters whose control plane would move in with another's.
func (p *planner) checkNamespaceCollisions() {
	created := map[string][]*cluster{}
	for _, c := range p.clusters {
		if c.before == nil && c.stock != nil {
			namespace := hypershift.ControlPlaneNamespace(c.id.Namespace, c.id.Name)
			created[namespace] = append(created[namespace], c)
		}
	}
	if len(created) == 0 {
		return
	}
	p.eachUser(func(other *fleet.Object) {
		if !other.ID.IsCluster() {
			return
		}
		namespace := hypershift.ControlPlaneNamespace(other.ID.Namespace, other.ID.Name)
		for _, c := range created[namespace] {
			if c.id != other.ID {
				p.flag(c, c.item, c.problem(fleet.Error, code.NamespaceCollision, "metadata.name",
					"the control plane would share the namespace %s with that of %s; choose another name", namespace, other.ID))
			}
		}
	})
}
