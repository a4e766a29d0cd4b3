package standin

import (
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// This file is the control-plane operator, which turns the copies of a cluster's sources into what nodes are made from.

// The ConfigMaps that it writes.
const (
	ManagedBundle = "trusted-ca-bundle-managed"
	ServerConfig  = "machine-config-server"
	sshKeyConfig  = "ignition-config-worker-ssh"
	mirrorsConfig = "ignition-config-40-image-content-source"
)

// ControlPlane is the truth about what runs in a control-plane namespace.
type ControlPlane struct {
	Pods []Pod
	// ServerConfiguration is the hash of spec.configuration that ServerConfig has, and serverCAs are its CAs.
	// The hash is empty until that is written.
	ServerConfiguration, serverCAs string

	// configuration is the same hash for the spec that was handed on.
	configuration  string
	sshKey, bundle delayed
	podsMade       [len(deployments)]int
	// restartedAt is when someone last asked for every pod to be restarted, as a serial.
	restartedAt int
}

func configurationOf(cluster tree.Map) any { return tree.Get(cluster, "spec", "configuration") }

func configurationHash(cluster tree.Map) string {
	return hash(tree.JSON(tree.Compact(configurationOf(cluster))))
}

func (m *Model) writeConfigMap(c *Cluster, name string, data tree.Map, labels any) (wrote bool) {
	return m.ensure(configMap, c.Namespace, name, func(object tree.Map) tree.Map {
		return with(with(object, labels, "metadata", "labels"), data, "data")
	})
}

var coreLabels = tree.Map{prefix + "core-ignition-config": "true"}

// writeCoreConfigs writes one of the ConfigMaps through which the mirrors and the SSH key reach the pools.
func (m *Model) writeCoreConfigs(c *Cluster) bool {
	if c.HandedOn == nil {
		return false
	}
	if mirrors := mirrorsOf(c.HandedOn["spec"]); mirrors == "" {
		if m.remove(m.Server.Get(configMap, c.Namespace, mirrorsConfig)) {
			return true
		}
	} else if m.writeConfigMap(c, mirrorsConfig, tree.Map{"config": mirrors}, coreLabels) {
		return true
	}
	key := m.follow(&c.sshKey, tree.String(m.Server.Get(secret, c.Namespace, sshKeyCopy), "data", sshKeyKey), m.LateSSHKey)
	return m.writeConfigMap(c, sshKeyConfig, tree.Map{"config": decode(key)}, coreLabels)
}

func mirrorsOf(clusterSpec any) string {
	if mirrors := tree.List(clusterSpec, "imageContentSources"); len(mirrors) > 0 {
		return tree.JSON(mirrors)
	}
	return ""
}

// joinBundles puts nothing between the trust bundle and the proxy CA, not even a newline.
func (m *Model) joinBundles(c *Cluster) bool {
	if c.HandedOn == nil || m.NoPayloads {
		return false
	}
	joined := m.follow(&c.bundle, m.Copy(c, BundleCopy).CAs, m.LateCAs) + m.Copy(c, c.ProxyCA()).CAs
	return m.writeConfigMap(c, ManagedBundle, tree.Map{bundleKey: joined}, nil)
}

func (m *Model) writeServerConfig(c *Cluster) bool {
	bundle := m.Server.Get(configMap, c.Namespace, ManagedBundle)
	joined := tree.String(bundle, "data", bundleKey)
	if bundle == nil || c.HandedOn == nil || c.serverCAs == joined && c.ServerConfiguration == c.configuration {
		return false
	}
	m.writeConfigMap(c, ServerConfig, tree.Map{
		"user-ca-bundle-config.yaml": tree.JSON(tree.Map{"data": tree.Map{bundleKey: joined}}),
		"configuration-hash":         c.configuration,
	}, nil)
	if !m.conflicted {
		c.serverCAs, c.ServerConfiguration = joined, c.configuration
	}
	return true
}

// delayed is a value that takes a while to pass through a controller. Its first content passes at once.
type delayed struct {
	started         bool
	passed, waiting string
	since           time.Time
}

// follow is told the present content, and returns the one that has got through.
func (m *Model) follow(d *delayed, content string, delay time.Duration) string {
	if content != d.waiting {
		d.waiting, d.since = content, m.Now
	}
	if !d.started || m.hasPassed(d.since.Add(delay)) {
		d.started, d.passed = true, content
	}
	return d.passed
}
