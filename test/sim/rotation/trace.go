package rotation

import (
	"fmt"
	"strings"
	"time"

	"github.com/gitsync-hcp/gitsync/test/standin"
)

// This file describes the world for whoever has to understand a history that fails.

func (w *world) tell(format string, arguments ...any) {
	if w.trace != nil {
		w.trace(format, arguments...)
	}
}

func (w *world) tellState() {
	if w.trace == nil {
		return
	}
	w.tell("    at %s, revoked: %v", w.model.Now.Format(time.TimeOnly), w.oracle.revoked)
	for _, c := range w.model.Clusters {
		w.tellCluster(c)
	}
	for _, id := range w.recordedClusters() {
		record := w.records.Cluster(id)
		for _, waiting := range record.Waiting {
			w.tell("      %s waits: %s", id.Name, waiting.Message)
		}
		if payload := record.Delivery.Payload; payload.State != "" {
			w.tell("      %s has a boot payload that is %s: %s", id.Name, payload.State, payload.Message)
		}
		for _, problem := range record.Problems {
			w.tell("      %s has a problem: %v", id.Name, problem)
		}
		for _, name := range sortedKeys(record.Pools) {
			if rollout := record.Pools[name].Rollout; rollout != nil {
				w.tell("      %s is %s: %s", name, rollout.Phase, rollout.Message)
			}
		}
	}
	for _, verdict := range w.verdicts {
		w.tell("      %s of %s may be revoked: %t", verdict.Object, verdict.Commit, verdict.Revocable)
		for _, holder := range verdict.Holders {
			w.tell("        %s %s: %s", holder.Cluster, holder.Name, holder.Message)
		}
	}
}

func (w *world) tellCluster(c *standin.Cluster) {
	var holders []string
	for name, holds := range w.model.holders(c) {
		holders = append(holders, fmt.Sprintf("%s=%v", name, holds))
	}
	w.tell("      %s: %s", c.Name, strings.Join(holders, ", "))
	w.tell("        etcd: %+v", c.Etcd)
	for _, p := range c.Pools {
		w.tell("        %s: %+v %+v, counted as %+v", p.Name, p.Asked.Set, p.Census(), p.Counted)
	}
	for _, t := range w.model.Tokens(c) {
		w.tell("        %s: built: %t, builds: %v", t.Name(), t.IsBuilt(), valuesIn(w.model.Build(c, t)))
	}
}
