package rotation

import (
	"fmt"
	"strings"
	"time"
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
	w.tell("    at %s, revoked: %v", w.model.now.Format(time.TimeOnly), w.oracle.revoked)
	for _, c := range w.model.clusters {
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

func (w *world) tellCluster(c *cluster) {
	var holders []string
	for name, holds := range w.model.holders(c) {
		holders = append(holders, fmt.Sprintf("%s=%v", name, holds))
	}
	w.tell("      %s: %s", c.name, strings.Join(holders, ", "))
	w.tell("        etcd: %+v", c.etcd)
	for _, p := range c.pools {
		w.tell("        %s: %+v %+v", p.name, p.demand, p.counted)
	}
	for _, t := range c.tokens {
		w.tell("        %s: %q, expires: %t, builds: %v", t.name, t.reason, !t.expiresAt.IsZero(), c.build(&t))
	}
}
