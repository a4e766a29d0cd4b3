package standin

import (
	"slices"
	"strconv"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// This file is Kubernetes' part in a control plane: Deployments make pods, and the kubelet starts and ends them.

// deployment is a component of the control plane. Its pods read what they mount once, when they start.
type deployment struct {
	name     string
	replicas int
	mounts   []string
}

// deployments begins with ignition-server, which is the only one without Options.AllHolders.
var deployments = [...]deployment{
	{"ignition-server", 2, []string{ManagedBundle, BundleCopy}},
	{"openshift-apiserver", 1, []string{PullSecretCopy, ManagedBundle}},
	{"control-plane-operator", 1, []string{BundleCopy}},
}

// mounts holds the content of each of a deployment's mounts.
type mounts [2]Content

// Pod is the truth about a pod of the control plane.
type Pod struct {
	Name string
	// Read is what its process has read, mount by mount.
	Read mounts
	// Leaving is set once someone has deleted it.
	Leaving bool

	// deployment is an index of deployments, and template what that had seen of the mounts when it made the pod.
	deployment int
	template   mounts
	serial     int
	createdAt  time.Time
	started    bool
	// payloads is ignition-server's cache, which is never edited in place, and building the one that it is at work on.
	payloads []payload
	building payload
}

// IsIgnitionServer reports whether the pod builds payloads.
func (p *Pod) IsIgnitionServer() bool { return p.deployment == 0 }

// IsReady reports whether it has started, and nobody has deleted it.
func (p *Pod) IsReady() bool { return p.started && !p.Leaving }

func (m *Model) mountedBy(c *Cluster, deployment int) (all mounts) {
	for i, name := range deployments[deployment].mounts {
		if m.AllHolders {
			all[i] = m.Copy(c, name)
		}
	}
	return all
}

// DeletePod is what gitsync does to restart a pod, or a person. The pod goes on until the kubelet has ended it.
func (m *Model) DeletePod(c *Cluster, pod *Pod) {
	m.Server.Delete(m.Server.Get(podKind, c.Namespace, pod.Name))
	pod.Leaving = true
}

// KillPod deletes a pod, and ends it at once.
func (m *Model) KillPod(c *Cluster, name string) {
	m.remove(m.Server.Get(podKind, c.Namespace, name))
	m.noticePods(c)
}

// noticePods takes in the pods that others have deleted, and those that an earlier stand-in has made.
func (m *Model) noticePods(c *Cluster) {
	objects := m.Server.List(podKind, c.Namespace)
	found := 0
	for _, object := range objects {
		name := nameOf(object)
		if i := slices.IndexFunc(c.Pods, func(pod Pod) bool { return pod.Name == name }); i >= 0 {
			c.Pods[i].Leaving, found = isDeleted(object), found+1
		} else if tree.String(object, "metadata", "labels", "app") == deployments[0].name {
			c.Pods, found = append(c.Pods, Pod{Name: name, Leaving: isDeleted(object)}), found+1
		}
	}
	if found < len(c.Pods) {
		c.Pods = slices.DeleteFunc(c.Pods, func(pod Pod) bool { return m.Server.Get(podKind, c.Namespace, pod.Name) == nil })
	}
}

func (m *Model) replacePods(c *Cluster) (acted bool) {
	m.noticePods(c)
	for i := range deployments {
		if c.ServerConfiguration != "" && (i == 0 || m.AllHolders) {
			acted = m.replacePod(c, i) || acted
		}
	}
	return acted
}

// replacePod makes a missing pod, or takes the next step of a rolling restart: a new pod, and then an old one goes.
func (m *Model) replacePod(c *Cluster, deployment int) bool {
	var template mounts
	if m.RestartsPods {
		template = m.mountedBy(c, deployment)
	}
	var first, outdated *Pod
	living, ready := 0, 0
	for i := range c.Pods {
		pod := &c.Pods[i]
		if pod.deployment != deployment || pod.Leaving {
			continue
		}
		if living++; living == 1 {
			first = pod
		}
		if pod.started {
			ready++
		}
		if outdated == nil && (pod.serial < c.restartedAt || m.RestartsPods && pod.template != template) {
			outdated = pod
		}
	}
	switch wanted := deployments[deployment].replicas; {
	case living < wanted || living == wanted && outdated != nil:
		m.makePod(c, deployment, template)
	case living == wanted || ready < living:
		return false
	case outdated != nil:
		m.DeletePod(c, outdated)
	default:
		m.DeletePod(c, first)
	}
	return true
}

func (m *Model) makePod(c *Cluster, deployment int, template mounts) {
	d := deployments[deployment]
	name := d.name + "-" + strconv.Itoa(c.podsMade[deployment])
	c.podsMade[deployment]++
	if m.Server.Get(podKind, c.Namespace, name) != nil {
		return // An earlier stand-in has used the name.
	}
	spec := tree.Map{"containers": []any{tree.Map{"name": "server", "image": "stand-in"}}}
	for i := 0; m.AllHolders && i < len(d.mounts); i++ {
		volume := tree.Map{"name": d.mounts[i], "configMap": tree.Map{"name": d.mounts[i]}}
		if d.mounts[i] == PullSecretCopy {
			volume = tree.Map{"name": PullSecretCopy, "secret": tree.Map{"secretName": PullSecretCopy}}
		}
		spec["volumes"] = append(tree.List(spec, "volumes"), volume)
	}
	labels := tree.Map{"app": d.name, "pod-template-hash": hash([]any{c.restartedAt, template})}
	m.ensure(podKind, c.Namespace, name, func(pod tree.Map) tree.Map {
		// The finalizer stands for the time that a pod takes to end.
		return withFinalizer(tree.With(tree.With(pod, labels, "metadata", "labels"), spec, "spec"))
	})
	c.Pods = append(c.Pods, Pod{Name: name, deployment: deployment, template: template, serial: m.nextSerial(), createdAt: m.Now})
}

// startAndStopPods starts one pod, or ends one that has been deleted. A pod is ready before it has built any payload.
func (m *Model) startAndStopPods(c *Cluster) bool {
	m.noticePods(c)
	first := m.Roll(len(c.Pods))
	for offset := range c.Pods {
		switch pod := &c.Pods[(first+offset)%len(c.Pods)]; {
		case pod.Leaving:
			m.KillPod(c, pod.Name)
			return true
		case !pod.started && m.hasPassed(pod.createdAt.Add(m.StartTime)):
			m.setStarted(c, pod, true)
			pod.Read = m.mountedBy(c, pod.deployment)
			return true
		}
	}
	return false
}

func (m *Model) setStarted(c *Cluster, pod *Pod, started bool) {
	object := m.Server.Get(podKind, c.Namespace, pod.Name)
	ready := []any{tree.Map{"type": "Ready", "status": is(started).status}}
	if object != nil && (!m.saveStatus(object, tree.With(object, ready, "status", "conditions")) || !m.conflicted) {
		pod.started = started
	}
}
