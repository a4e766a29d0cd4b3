package rotation

import (
	"slices"
	"strconv"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/test/sim"
	"github.com/gitsync-hcp/gitsync/test/standin"
)

// This file has pull secrets that External Secrets makes, and a stand-in for that controller.
// Each ExternalSecret pins a version in the store, so a rotation is a commit that edits it.

const (
	externalSecret = "ExternalSecret"
	pullSecretType = "kubernetes.io/dockerconfigjson"
)

// toggleStore hands the pull secrets over to the controller, or takes them back.
func toggleStore(_ *world, next *commit, _ sim.Step) { next.usesStore = !next.usesStore }

func externalSecretFor(name string, value contents) tree.Map {
	remote := tree.Map{"key": "pull", "version": strconv.FormatUint(uint64(value), 10)}
	return tree.With(manifest(externalSecret, name, "spec", tree.Map{
		"secretStoreRef": tree.Map{"name": "vault"}, "target": tree.Map{"template": tree.Map{"type": pullSecretType}},
		"data": []any{tree.Map{"secretKey": pullSecret.key(), "remoteRef": remote}},
	}), "external-secrets.io/v1", "apiVersion")
}

func valueAskedBy(maker tree.Map) contents {
	version, err := strconv.ParseUint(tree.String(tree.List(maker, "spec", "data")[0], "remoteRef", "version"), 10, 64)
	must(err)
	return contents(version)
}

// fetchSecrets writes one Secret, or the status that follows it.
func (h *hyperShift) fetchSecrets() bool {
	for _, name := range h.server.Names(externalSecret) {
		maker, target := h.server.Content(externalSecret, name), idOf(secret, name)
		synced := standin.SyncedVersion(maker)
		switch value := valueAskedBy(maker); {
		case pullSecret.valueIn(h.server.Content(secret, name)) != value:
			if h.server.Content(secret, name) == nil {
				h.server.Create(target, "v1")
			}
			made := tree.Map{"type": pullSecretType, "data": pullSecret.data(value)}
			h.server.Patch(target, standin.ExternalSecretManager(name), made)
		case tree.String(maker, "status", "syncedResourceVersion") != synced:
			ready := tree.Map{"type": "Ready", "status": "True"}
			h.server.SetStatus(idOf(externalSecret, name), tree.Map{"syncedResourceVersion": synced, "conditions": []any{ready}})
		default:
			continue
		}
		h.Now = h.Now.Add(h.StepTime)
		return true
	}
	return false
}

// commitThatAskedFor returns the number of the commit since which Git has asked for a source's live content, or -1.
// A verdict names no commit for content that Git does not hold.
func (o *oracle) commitThatAskedFor(source string) int {
	live := pullSecret.valueIn(o.server.Content(secret, source))
	since := -1
	for _, c := range slices.Backward(o.commits[:o.lastRead().number+1]) {
		if c.sources[source] == live {
			since = c.number
		} else if since >= 0 {
			break
		}
	}
	return since
}
