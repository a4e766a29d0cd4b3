package rotation

import (
	"slices"
	"strconv"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// This file is the way of a source into a control plane: its copy, the joined bundles, and the pods that mount them.

// The objects in a control-plane namespace. The proxy CA's copy has the name of its source.
const (
	pullSecretCopy = "pull-secret"
	bundleCopy     = "user-ca-bundle"
	managedBundle  = "trusted-ca-bundle-managed"
	serverConfig   = "machine-config-server"
)

type controlPlane struct {
	copies map[string]stored
	// proxyCA and configuration are from the spec that was last handed on to the control plane.
	proxyCA, configuration string
	// serverConfiguration is the hash of spec.configuration in serverConfig.
	serverConfiguration string
	// copiedFor is what the HostedCluster was like when its sources were last copied.
	copiedFor string
	reported  int64
	// restartedAt is when someone last asked for every pod to be restarted, as a serial.
	restartedAt int
}

// configurationHash covers all that varies in spec.configuration.
func configurationHash(cluster tree.Map) string {
	age := tree.Int(cluster, "spec", "configuration", "oauth", "tokenConfig", "accessTokenMaxAgeSeconds")
	return hashOf(strconv.FormatInt(age, 10), tree.String(cluster, references[proxyCA]...))
}

// copySources makes one copy, or else hands the spec on. Like the real loop, it stops at a missing source.
func (h *hyperShift) copySources(c *cluster) bool {
	object := h.server.Content(hostedCluster, c.name)
	generation := tree.Int(object, "metadata", "generation")
	seen := ""
	if h.needsNudge {
		seen = strconv.FormatInt(generation, 10) + tree.JSON(tree.Get(object, "metadata", "annotations"))
		if seen == c.copiedFor {
			return h.showEncryption(c)
		}
	}
	for of := range credentialCount {
		name, value := h.source(c.name, of)
		if value == 0 {
			return false
		}
		if h.write(c.copies, []string{pullSecretCopy, bundleCopy, name}[of], value) {
			return true
		}
	}
	if acted, found := h.copyEtcdKey(c, keysOf(object)); acted || !found {
		return acted
	}
	c.copiedFor = seen
	if c.reported == generation {
		return h.showEncryption(c)
	}
	c.reported, c.configuration = generation, configurationHash(object)
	c.proxyCA = tree.String(object, references[proxyCA]...)
	h.handOnKeys(c, keysOf(object))
	h.report(c)
	return true
}

// showEncryption brings the HostedCluster's status up to date with the control plane's.
func (h *hyperShift) showEncryption(c *cluster) bool {
	isBehind := c.shown != c.tracked
	if isBehind {
		h.report(c)
	}
	return isBehind
}

func (h *hyperShift) report(c *cluster) {
	c.shown = c.tracked
	if h.isTrial {
		return
	}
	h.server.SetStatus(idOf(hostedCluster, c.name), c.shown.addTo(tree.Map{
		"conditions": []any{condition("Available", true, c.reported)},
		"version":    tree.Map{"history": []any{tree.Map{"image": image, "version": release, "state": "Completed"}}},
		"kubeconfig": tree.Map{"name": c.name + "-admin-kubeconfig"},
	}, c.reported))
}

func (h *hyperShift) joinBundles(c *cluster) bool {
	joined := c.copies[bundleCopy].contents | c.copies[c.proxyCA].contents
	return c.proxyCA != "" && h.write(c.copies, managedBundle, joined)
}

func (h *hyperShift) writeServerConfig(c *cluster) bool {
	joined := c.copies[managedBundle].contents
	if joined == 0 || c.copies[serverConfig].contents == joined && c.serverConfiguration == c.configuration {
		return false
	}
	c.copies[serverConfig], c.serverConfiguration = stored{joined, h.now}, c.configuration
	return true
}

// deployment is a component of the control plane. Its pods read what they mount once, when they start.
type deployment struct {
	name     string
	replicas int
	mounts   []string
}

const ignitionServer = "ignition-server"

var deployments = []deployment{
	{ignitionServer, 2, []string{managedBundle, bundleCopy}},
	{"openshift-apiserver", 1, []string{pullSecretCopy, managedBundle}},
	{"control-plane-operator", 1, []string{bundleCopy}},
}

type pod struct {
	*deployment
	serial    int
	createdAt time.Time
	// template is what the Deployment had seen of the mounts when it made the pod. read is what the pod has read.
	template, read contents
	restartedAt    int
	startedAt      time.Time
	deletedAt      time.Time
	// payloads is ignition-server's cache, and building the payload that it is at work on. Neither is edited in place.
	payloads []payload
	building payload
}

func (p *pod) isReady() bool { return !p.startedAt.IsZero() && p.deletedAt.IsZero() }

func (c *cluster) mountedBy(d *deployment) (all contents) {
	for _, name := range d.mounts {
		all |= c.copies[name].contents
	}
	return all
}

// replacePods makes a missing pod, or takes the next step of a rolling restart: a new pod, and then an old one goes.
func (h *hyperShift) replacePods(c *cluster) (acted bool) {
	if c.copies[serverConfig].contents == 0 {
		return false
	}
	for i := range deployments {
		d := &deployments[i]
		template, living, ready, outdated := c.mountedBy(d), 0, 0, -1
		for j := range c.pods {
			p := &c.pods[j]
			if p.deployment != d || !p.deletedAt.IsZero() {
				continue
			}
			living++
			if p.isReady() {
				ready++
			}
			if outdated < 0 && (p.serial < c.restartedAt || h.restartsPods && p.template != template) {
				outdated = j
			}
		}
		switch {
		case living < d.replicas || living == d.replicas && outdated >= 0:
			c.pods = append(c.pods, pod{
				deployment: d, serial: h.nextSerial(), createdAt: h.now, template: template, restartedAt: c.restartedAt,
			})
		case living > d.replicas && ready == living:
			if outdated < 0 {
				outdated = slices.IndexFunc(c.pods, func(p pod) bool { return p.deployment == d && p.isReady() })
			}
			c.pods[outdated].deletedAt = h.now
		default:
			continue
		}
		acted = true
	}
	return acted
}

// startAndStopPods starts one pod, which takes a second at least, or ends one that has been deleted.
func (h *hyperShift) startAndStopPods(c *cluster) bool {
	first := h.roll(max(1, len(c.pods)))
	for offset := range c.pods {
		i := (first + offset) % len(c.pods)
		switch p := &c.pods[i]; {
		case !p.deletedAt.IsZero():
			c.pods = slices.Delete(c.pods, i, i+1)
			return true
		case p.startedAt.IsZero() && h.now.Sub(p.createdAt) >= time.Second:
			p.startedAt, p.read = h.now, c.mountedBy(p.deployment)
			return true
		}
	}
	return false
}
