package standin

import (
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// The ConfigMaps that the control-plane operator writes.
const (
	sshKeyConfig  = "ignition-config-worker-ssh"
	mirrorsConfig = "ignition-config-40-image-content-source"
	managedBundle = "trusted-ca-bundle-managed"
	serverConfig  = "machine-config-server"
)

// sshKeyDelay stands for the control-plane operator's timer, which is really one minute: no Secret wakes it.
const sshKeyDelay = 3 * time.Second

type controlPlaneState struct {
	pace *pace
	// spec is the HostedCluster's, as it was last handed on. It is nil until the first copies are made.
	spec           tree.Map
	sshKey, bundle delayed
}

// runControlPlaneOperator turns the copies of a cluster's sources into what its nodes are configured from.
func (o *Operator) runControlPlaneOperator(namespace string, state *controlPlaneState) {
	if state.spec == nil {
		return
	}
	write := func(name string, data tree.Map, labels any) {
		o.ensure(ConfigMaps, "ConfigMap", namespace, name, func(configMap tree.Map) tree.Map {
			return tree.With(tree.With(configMap, labels, "metadata", "labels"), data, "data")
		})
	}
	certificates := func(name string) string {
		return tree.String(o.get(ConfigMaps, namespace, name), "data", "ca-bundle.crt")
	}
	// Unless LateCAs is set, these follow the copy before anyone can build a payload.
	bundle := state.bundle.follow(certificates("user-ca-bundle"), o.LateCAs)
	// Nothing is put between the two, not even a newline.
	bundle += certificates(tree.String(state.spec, "configuration", "proxy", "trustedCA", "name"))
	write(managedBundle, tree.Map{"ca-bundle.crt": bundle}, nil)
	write(serverConfig, tree.Map{
		"user-ca-bundle-config.yaml": tree.JSON(tree.Map{"data": tree.Map{"ca-bundle.crt": bundle}}),
		"configuration-hash":         configurationHash(state.spec),
	}, nil)

	if !state.pace.due() {
		return
	}
	core := tree.Map{prefix + "core-ignition-config": "true"}
	if mirrors := tree.List(state.spec, "imageContentSources"); len(mirrors) > 0 {
		write(mirrorsConfig, tree.Map{"config": tree.JSON(mirrors)}, core)
	} else if o.get(ConfigMaps, namespace, mirrorsConfig) != nil {
		o.remove(ConfigMaps, namespace, mirrorsConfig)
	}
	key := state.sshKey.follow(decode(o.get(Secrets, namespace, "ssh-key"), "id_rsa.pub"), sshKeyDelay)
	write(sshKeyConfig, tree.Map{"config": key}, core)
}

func configurationHash(clusterSpec any) string {
	return hash(tree.JSON(tree.Compact(tree.Get(clusterSpec, "configuration"))))
}
