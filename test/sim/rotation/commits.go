package rotation

import (
	"slices"
	"strconv"

	"github.com/gitsync-hcp/gitsync/test/sim"
)

// This file has the steps that make a commit. None brings back a content that has been revoked.

// The cluster and the pool that a history may add. The pool may also be deleted.
const (
	spareCluster = "c"
	sparePool    = "a-job"
)

// pushing turns an edit of the repository into a step.
func pushing(edit func(*world, *commit, sim.Step)) func(*world, sim.Step) {
	return func(w *world, step sim.Step) {
		next := w.head().next()
		edit(w, next, step)
		w.commits = append(w.commits, next)
	}
}

// unusedValue returns a value that the credential has not had. If they have run out, it returns nothing.
func (w *world) unusedValue(of credential) contents {
	if w.valuesUsed[of]+1 == versions {
		return 0
	}
	w.valuesUsed[of]++
	return of.version(w.valuesUsed[of])
}

// What a commit may do beside a rotation. They are the lowest values of Step.N.
const (
	withInstanceType = 1 + iota
	withConfiguration
	withNodeConfig
	sideEffects = 6
)

func alsoChange(next *commit, effect int) {
	for name, pool := range next.pools {
		if effect == withInstanceType && !pool.inPlace {
			pool.size++
			next.pools[name] = pool
		}
	}
	for name, cluster := range next.clusters {
		switch effect {
		case withConfiguration:
			cluster.tokenAge++
		case withNodeConfig:
			cluster.nodeConfig = next.number
		}
		next.clusters[name] = cluster
	}
}

// rotate gives cluster a's source new content under the same name.
func rotate(w *world, next *commit, step sim.Step) {
	of := credentialOf(step.On)
	if value := w.unusedValue(of); value != 0 {
		next.sources[next.clusters["a"].sources[of]] = value
	}
	alsoChange(next, step.N)
}

// The variants of a rename, which are Step.N divided by sideEffects. The others move every cluster to new content.
const (
	keepingContent = 1 + iota
	oneClusterOnly
	renames = 6
)

func rename(w *world, next *commit, step sim.Step) {
	of, variant := credentialOf(step.On), step.N/sideEffects
	name, value := step.On+"-"+strconv.Itoa(next.number), next.valueFor("a", of)
	if variant != keepingContent {
		value = w.unusedValue(of)
	}
	if value == 0 {
		return
	}
	next.sources[name] = value
	for cluster, file := range next.clusters {
		if cluster == "a" || variant != oneClusterOnly {
			file.sources[of] = name
			next.clusters[cluster] = file
		}
	}
	alsoChange(next, step.N%sideEffects)
}

// rotateBeside keeps the oldest value of cluster a's source, respelled, and gives it a new one in place of any other.
func rotateBeside(w *world, next *commit, step sim.Step) {
	of := credentialOf(step.On)
	if value := w.unusedValue(of); value != 0 {
		next.sources[next.clusters["a"].sources[of]] = next.valueFor("a", of).oldest() | value
	}
}

// share gives cluster b a source of its own, with a value of cluster a's, respelled, beside a new one.
func share(w *world, next *commit, step sim.Step) {
	of, name, file := credentialOf(step.On), step.On+"-"+strconv.Itoa(next.number), next.clusters["b"]
	if value := w.unusedValue(of); value != 0 {
		next.sources[name] = next.valueFor("a", of).oldest() | value
		file.sources[of] = name
		next.clusters["b"] = file
	}
}

// shareAndRotate is the rotation that forgets a second source.
func shareAndRotate(w *world, next *commit, step sim.Step) {
	share(w, next, step)
	rotate(w, next, step)
}

// revert goes back to the last commit in which the clusters had other sources, contents or node configuration.
func revert(w *world, next *commit, _ sim.Step) {
	for _, old := range slices.Backward(w.commits) {
		was, is := old.clusters["a"], next.clusters["a"]
		var values, present contents
		for of := range credentialCount {
			present |= next.valueFor("a", of) | next.valueFor("b", of)
			values |= old.valueFor("a", of) | old.valueFor("b", of)
		}
		if was.sources == is.sources && was.nodeConfig == is.nodeConfig && values == present {
			continue
		}
		if values&w.oracle.revoked != 0 {
			return
		}
		for name, file := range next.clusters {
			// The spare cluster follows a, since the old commit may lack it.
			before := old.clusters[name]
			if name == spareCluster {
				before = was
			}
			file.sources, file.nodeConfig = before.sources, before.nodeConfig
			next.clusters[name] = file
			for _, source := range file.sources {
				next.sources[source] = old.sources[source]
			}
		}
		return
	}
}

func editingCluster(edit func(*clusterFile, *commit)) func(*world, sim.Step) {
	return pushing(func(_ *world, next *commit, step sim.Step) {
		if file, exists := next.clusters[step.On]; exists {
			edit(&file, next)
			next.clusters[step.On] = file
		}
	})
}

func editingPool(edit func(pool *poolFile, n int)) func(*world, sim.Step) {
	return pushing(func(_ *world, next *commit, step sim.Step) {
		if file, exists := next.pools[step.On]; exists {
			edit(&file, step.N)
			next.pools[step.On] = file
		}
	})
}

var (
	changeConfiguration = editingCluster(func(f *clusterFile, _ *commit) { f.tokenAge++ })
	changeNodeConfig    = editingCluster(func(f *clusterFile, next *commit) { f.nodeConfig = next.number })
	enableKarpenter     = editingCluster(func(f *clusterFile, _ *commit) { f.usesKarpenter = true })
	toggleSuspension    = editingCluster(func(f *clusterFile, _ *commit) { f.suspended = !f.suspended })

	scale              = editingPool(func(f *poolFile, n int) { f.replicas = n })
	pause              = editingPool(func(f *poolFile, _ int) { f.paused = true })
	changeInstanceType = editingPool(func(f *poolFile, _ int) { f.size++ })
)

func rollEveryPool(_ *world, next *commit, _ sim.Step) { alsoChange(next, withNodeConfig) }

func unpause(_ *world, next *commit, _ sim.Step) {
	for name, file := range next.pools {
		file.paused = false
		next.pools[name] = file
	}
}

func setApproval(_ *world, next *commit, step sim.Step) { next.needsApproval = step.N == 1 }

func setStages(_ *world, next *commit, step sim.Step) { next.hasStages = step.N > 0 }

// breakFile puts an error in the file of a cluster, a pool, or one of cluster a's credentials.
func breakFile(_ *world, next *commit, step sim.Step) {
	next.broken, next.unreadable = step.On, step.N == 1
	if slices.Contains(credentialNames, step.On) {
		next.broken = next.clusters["a"].sources[credentialOf(step.On)]
	}
}

func mend(_ *world, next *commit, _ sim.Step) { next.broken = "" }

func toggleSparePool(_ *world, next *commit, _ sim.Step) {
	if _, exists := next.pools[sparePool]; exists {
		delete(next.pools, sparePool)
	} else {
		next.pools[sparePool] = poolFile{replicas: 1}
	}
}

func addCluster(_ *world, next *commit, _ sim.Step) {
	if _, exists := next.clusters[spareCluster]; !exists {
		next.clusters[spareCluster] = clusterFile{sources: next.clusters["a"].sources, keys: next.clusters["a"].keys}
		next.pools[spareCluster+"-web"] = poolFile{replicas: 1}
	}
}
