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
	p.flagFaults(c, c.item, code.InvalidPoolSpec, hypershift.ClusterFaults(c.before), hypershift.ClusterFaults(c.stock))
	p.checkSupported(c, c.item)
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
	if was, is := tree.Get(c.before, "spec", "fips"), tree.Get(c.stock, "spec", "fips"); was == nil && is == true || was == true && is == nil {
		// The CRD catches any other edit.
		fault(code.FIPSChanged, "spec.fips", "FIPS mode is chosen when a cluster is created; undo the edit, and create a new cluster")
	}
	p.checkDowngrade(c, c.item, tree.String(c.before, "status", "version", "history", "[0]", "version"))
}

// flagFaults reports the faults of an object, as errors unless it had them before.
func (p *planner) flagFaults(c *cluster, it *item, problem string, known, faults []hypershift.SpecFault) {
	for _, fault := range faults {
		p.flag(c, it, it.problem(severityIf(!slices.Contains(known, fault)), problem, fault.Path, "%s", fault.Message))
	}
}

// checkSupported only warns, since the operator in the cluster may be another than the measured one.
func (p *planner) checkSupported(c *cluster, it *item) {
	if release := hypershift.ReleaseOf(it.stock); hypershift.Newest().Refuses(release) && release.Image != hypershift.ReleaseOf(it.before).Image && !hypershift.SkipsReleaseValidation(c.stock) {
		p.report(it.problem(fleet.Warning, code.VersionSkew, releasePath,
			"HyperShift %s accepts releases %s; make sure that your operator accepts %s", hypershift.MeasuredOn, hypershift.Newest().SupportedReleases(), release.Version), c)
	}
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
	p.flagFaults(c, pl.item, code.InvalidPoolSpec, hypershift.SpecFaults(pl.before, c.before), hypershift.SpecFaults(pl.stock, c.stock))
	p.flagFaults(c, pl.item, code.InvalidNodeConfig, pl.model(before).ConfigFaults(), pl.model(stock).ConfigFaults())
	if pl.model(stock).HasRivalKubeletConfigs() {
		p.report(pl.problem(fleet.Warning, code.InvalidNodeConfig, "spec.tuningConfig",
			"a PerformanceProfile yields a KubeletConfig, and the pool stalls on having that and the one in spec.config; "+
				"move those settings to the profile's annotation kubeletconfig.experimental"), c)
	}
	p.checkSupported(c, pl.item)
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
