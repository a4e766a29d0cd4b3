package rotation

import (
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/test/sim"
	"github.com/gitsync-hcp/gitsync/test/standin"
)

// This file chooses which of the model's controllers take a step.

// hyperShift is the model, with External Secrets beside it.
type hyperShift struct {
	*standin.Model
	server sim.MemoryServer
	// stalled holds the controllers that take no step, as "controller" for all clusters or "controller/cluster".
	stalled map[string]bool
}

// traits counts the variants of optionsFor.
const traits = 64

// optionsFor returns what differs between releases and installations, by the bits of a number.
func optionsFor(traits int) standin.Options {
	options := standin.Options{
		Namespace: sim.MemoryNamespace, KubeconfigSecret: "admin-kubeconfig", Machines: true, AllHolders: true,
		NoDefaults: true, ConfigurationHash: true, OverlooksLeaving: true, UpdatesInPause: true,
		// A step takes under a second, so that things happen which a timestamp cannot put in order.
		StepTime: 300 * time.Millisecond, StartTime: time.Second,

		Syncer: traits&1 != 0, RestartsPods: traits&2 != 0, Old: traits&4 != 0, ReportsEncryption: traits&8 != 0,
		ReportsInStall: traits&16 == 0,
	}
	if traits&32 == 0 {
		options.ClusterAPIOf = "4.18"
	}
	return options
}

func hostOn(server sim.MemoryServer, model *standin.Model) *hyperShift {
	return &hyperShift{Model: server.Host(model), server: server, stalled: map[string]bool{}}
}

// trial returns a copy in which to try what would happen if gitsync did nothing more, and nothing were stalled.
func (h *hyperShift) trial() *hyperShift { return hostOn(h.server.Clone(nil), h.Model) }

// controllerNames are those of the model's, and one more.
var controllerNames = func() (names []string) {
	for _, controller := range standin.Controllers {
		names = append(names, controller.Name)
	}
	return append(names, "external-secrets")
}()

func (h *hyperShift) step(c *standin.Cluster, by int) bool {
	switch name := controllerNames[by]; {
	case len(h.stalled) > 0 && (h.stalled[name] || h.stalled[name+"/"+c.Name]):
		return false
	case by < len(standin.Controllers):
		return h.Step(c, by)
	}
	return c.Name == "a" && h.fetchSecrets() // It works for all clusters.
}

// lots holds what the dice choose from. A reconcile of a pool is several steps, so that controller is there more often.
var lots = func() (all []int) {
	for by, name := range controllerNames {
		if all = append(all, by); name == "pools" {
			all = append(all, by, by, by)
		}
	}
	return all
}()

// stepAtRandom gives a turn to that many controllers, chosen by the dice.
func (h *hyperShift) stepAtRandom(turns int) {
	h.Notice()
	for i := 0; i < turns && len(h.Clusters) > 0; i++ {
		h.step(h.Clusters[h.Roll(len(h.Clusters))], lots[h.Roll(len(lots))])
	}
}

// settle runs the controllers until none has anything to do, and reports whether any had.
func (h *hyperShift) settle() bool {
	return h.Settle(func(c *standin.Cluster, by int) bool {
		fetched := by == 0 && h.step(c, len(standin.Controllers))
		return h.step(c, by) || fetched
	})
}

// growEveryPool adds a machine to each, whatever has paused it.
func (h *hyperShift) growEveryPool() {
	for _, name := range h.server.Names(nodePool) {
		replicas := tree.Int(h.server.Content(nodePool, name), "spec", "replicas")
		h.server.Patch(idOf(nodePool, name), "kubectl-patch", tree.Map{"spec": tree.Map{"replicas": replicas + 1, "pausedUntil": nil}})
	}
	for _, c := range h.Clusters {
		h.ScaleKarpenter(c, 1)
	}
}

// source returns the name and value of the source that a live HostedCluster names. A missing one has no value.
func (h *hyperShift) source(cluster string, of credential) (string, contents) {
	name := tree.String(h.server.Content(hostedCluster, cluster), references[of]...)
	return name, of.valueIn(h.server.Content(of.kind(), name))
}

// sources returns the values of all three.
func (h *hyperShift) sources(cluster string) (all contents) {
	for of := range credentialCount {
		_, value := h.source(cluster, of)
		all |= value
	}
	return all
}
