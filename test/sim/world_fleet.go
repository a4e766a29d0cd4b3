package sim

// This file has the steps of a person who runs a whole fleet.

// brake pauses one cluster, or all.
func (w *world) brake(step Step) { w.setBrake(step.On, true) }

func (w *world) resume(step Step) { w.setBrake(step.On, false) }

func (w *world) setBrake(cluster string, on bool) {
	if w.backend.brake(cluster, on) {
		w.counts["pauses and resumes"]++
		w.oracle.sawBrake(cluster, on)
		w.shown = nil
	}
}

// approveNow lets all that waits in one cluster pass the windows, freezes and stages.
func (w *world) approveNow(step Step) {
	for _, cluster := range w.status().Clusters {
		for _, waiting := range cluster.Waiting {
			if cluster.Name == step.On {
				w.counts["overrides"]++
				w.backend.approve(waiting.ID, true)
				w.oracle.sawApproval(waiting.ID, w.shown)
				w.oracle.sawOverride(waiting.ID, w.shown)
			}
		}
	}
}

// degrade makes a control plane unwell, or with an N of 0 makes all of them well.
func (w *world) degrade(step Step) {
	for _, name := range sorted(w.operator.clusters, hostedCluster) {
		plane := w.operator.clusters[name]
		isChange := step.N == 0 && plane.degraded || step.N == 1 && name.name == step.On && !plane.degraded
		if isChange && plane.generation > 0 && w.backend.live()[name] != nil {
			w.operator.setDegraded(name, step.N == 1, w.clock)
		}
	}
}
