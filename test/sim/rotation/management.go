package rotation

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/controller"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/observed"
	"github.com/gitsync-hcp/gitsync/internal/delivery/propagate"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/test/sim"
)

// management is the propagate.Server: it shows the model as the objects that gitsync would read.
// It takes only the types of that interface from package hypershift.
type management struct{ *world }

// passServer is the controller.Server.
type passServer struct {
	controller.Server
	management management
}

func (s passServer) Machines(ctx context.Context, pool *fleet.Object) (tree.Map, error) {
	return s.management.MachinesOwner(ctx, pool)
}

func (passServer) OperatorReports() []hypershift.VersionReport { return operatorReports }

func (s passServer) Syncers(ctx context.Context, clusters []fleet.ID) map[fleet.ID]observed.Presence {
	answers := map[fleet.ID]observed.Presence{}
	for _, cluster := range clusters {
		answers[cluster] = s.management.propagator.Syncer(ctx, cluster)
	}
	return answers
}

const controlPlanePrefix = sim.MemoryNamespace + "-"

// in returns the cluster of a control-plane namespace, which is empty if the operator has not made that.
func (m management) in(namespace string) *cluster {
	m.beforeRequest()
	if c := m.model.cluster(strings.TrimPrefix(namespace, controlPlanePrefix)); c != nil {
		return c
	}
	return &cluster{}
}

func (m management) Get(id fleet.ID) *fleet.Object {
	if id.Namespace == sim.MemoryNamespace {
		return m.server.Objects().Get(id)
	}
	c := m.in(id.Namespace)
	if slices.Contains(c.copiedKeys, id.Name) {
		return fleet.NewObject(tree.With(manifest(secret, id.Name, "data", keyData(id.Name)), id.Namespace, "metadata", "namespace"))
	}
	copied, exists := c.copies[id.Name]
	if !exists {
		return nil
	}
	data := trustBundle.data(copied.contents)
	switch id.Name {
	case pullSecretCopy:
		data = pullSecret.data(copied.contents)
	case serverConfig:
		wrapped := "data:\n  ca-bundle.crt: " + strconv.Quote(copied.text())
		data = tree.Map{"user-ca-bundle-config.yaml": wrapped, "configuration-hash": c.serverConfiguration}
	}
	metadata := tree.Map{"name": id.Name, "namespace": id.Namespace, "managedFields": dataWrittenAt(copied.at)}
	return fleet.NewObject(tree.Map{"apiVersion": "v1", "kind": id.Kind, "metadata": metadata, "data": data})
}

// dataWrittenAt returns metadata.managedFields as the text that gitsync's cache keeps.
func dataWrittenAt(at time.Time) string {
	return `[{"manager":"operator","operation":"Update","time":"` + timestamp(at) +
		`","fieldsType":"FieldsV1","fieldsV1":{"f:data":{}}}]`
}

func (m management) Follow(context.Context, ...fleet.ID) error { return nil }

func (m management) Annotate(_ context.Context, id fleet.ID, key, value string) error {
	return m.server.Request("annotate "+id.Name, func() error {
		m.server.Patch(id, "gitsync", tree.With(nil, value, "metadata", "annotations", key))
		return nil
	})
}

var operatorReports = []hypershift.VersionReport{hypershift.ReadVersionReport(tree.Map{
	"metadata": tree.Map{"name": "supported-versions", "labels": tree.Map{groupKey + "supported-versions": "true"}},
	"data":     tree.Map{"supported-versions": `{"versions":["5.1"]}`},
})}

func (m management) OperatorReports() []hypershift.VersionReport { return operatorReports }

func (m management) HasNamespace(_ context.Context, namespace string) (bool, error) {
	return m.in(namespace).name != "", nil
}

func (m management) Tokens(_ context.Context, namespace string) (tokens []hypershift.Token, _ error) {
	for _, t := range m.in(namespace).tokens {
		shown := hypershift.Token{
			Name: t.name, ResourceVersion: strconv.Itoa(t.version),
			Annotations: map[string]string{groupKey + "ignition-config": "true", poolKey: poolPath(t.pool)},
			Data:        map[string][]byte{"token": []byte(t.name)},
		}
		if !t.expiresAt.IsZero() {
			shown.Annotations[groupKey+"ignition-token-expiration-timestamp"] = timestamp(t.expiresAt)
		}
		for key, field := range t.fields() {
			if *field != "" {
				shown.Data[key] = []byte(*field)
			}
		}
		tokens = append(tokens, shown)
	}
	return tokens, nil
}

const poolKey = groupKey + "nodePool"

func poolPath(name string) string { return sim.MemoryNamespace + "/" + name }

func (t *token) fields() map[string]*string {
	return map[string]*string{
		"pull-secret-hash": &t.pullSecretHash, "additional-trust-bundle-hash": &t.bundleHash,
		"hc-configuration-hash": &t.configurationHash, "reason": &t.reason,
	}
}

func (m management) PatchToken(_ context.Context, namespace string, read hypershift.Token, data tree.Map) error {
	c := m.in(namespace)
	return m.server.Request(fmt.Sprint("patch ", read.Name, tree.Keys(data)), func() error {
		t := c.token(read.Name)
		if t == nil {
			return nil
		}
		if strconv.Itoa(t.version) != read.ResourceVersion {
			return propagate.ErrTokenChanged
		}
		for key, field := range t.fields() {
			if value, isPatched := data[key]; isPatched {
				text, _ := value.([]byte)
				*field = string(text)
			}
		}
		t.version = m.model.nextSerial()
		return nil
	})
}

func (p *pod) String() string { return p.name + "-" + strconv.Itoa(p.serial) }

// apiTime is in whole seconds, as on an API server.
func apiTime(at time.Time) metav1.Time { return metav1.NewTime(at.Truncate(time.Second)) }

func (m management) Pods(_ context.Context, namespace, selector string) (pods []corev1.Pod, _ error) {
	for _, p := range m.in(namespace).pods {
		if selector != "" && selector != "app="+p.name {
			continue
		}
		shown := corev1.Pod{ObjectMeta: metav1.ObjectMeta{
			Name: p.String(), Namespace: namespace, UID: types.UID(p.String()), CreationTimestamp: apiTime(p.createdAt),
		}}
		template := fmt.Sprint(p.restartedAt)
		if m.model.restartsPods {
			template += p.template.String()
		}
		shown.Labels = map[string]string{"pod-template-hash": template}
		if !p.deletedAt.IsZero() {
			shown.DeletionTimestamp = new(apiTime(p.deletedAt))
		}
		if !p.startedAt.IsZero() {
			shown.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		}
		for _, name := range p.mounts {
			shown.Spec.Volumes = append(shown.Spec.Volumes, volumeOf(name))
		}
		pods = append(pods, shown)
	}
	return pods, nil
}

func volumeOf(name string) (volume corev1.Volume) {
	if name == pullSecretCopy {
		volume.Secret = &corev1.SecretVolumeSource{SecretName: name}
	} else {
		volume.ConfigMap = &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}}
	}
	return volume
}

func (m management) DeletePod(_ context.Context, shown corev1.Pod) error {
	c := m.in(shown.Namespace)
	return m.server.Request("delete "+shown.Name, func() error {
		i := slices.IndexFunc(c.pods, func(p pod) bool { return p.String() == shown.Name && p.deletedAt.IsZero() })
		if i >= 0 {
			m.oracle.sawRestart(c, &c.pods[i])
			c.pods[i].deletedAt = m.model.now
		}
		return nil
	})
}

func (m management) Machines(_ context.Context, namespace string) (machines []tree.Map, _ error) {
	for _, p := range m.in(namespace).pools {
		if p.name == karpenter {
			continue
		}
		for _, made := range p.machines {
			metadata := tree.Map{
				"name": made.name(), "creationTimestamp": timestamp(made.createdAt),
				"annotations": tree.Map{poolKey: poolPath(p.name)},
			}
			if made.isLeaving() {
				metadata["deletionTimestamp"] = timestamp(made.deletedAt)
			}
			bootstrap := tree.Map{"dataSecretName": userDataName(p.name, made.madeFrom)}
			shown := tree.Map{"metadata": metadata, "spec": tree.Map{"bootstrap": bootstrap}}
			if made.hasJoined() {
				shown["status"] = tree.Map{"nodeRef": tree.Map{"name": made.name()}}
			}
			machines = append(machines, shown)
		}
	}
	return machines, nil
}

func userDataName(pool, hash string) string { return "user-data-" + pool + "-" + hash }

func (m management) MachinesOwner(_ context.Context, object *fleet.Object) (tree.Map, error) {
	p := m.in(clusterOf(object.ID.Name)).pool(object.ID.Name)
	if p == nil || p.hash == "" {
		return nil, nil
	}
	kind, metadata := "MachineDeployment", tree.Map{"name": p.name, "generation": p.generation}
	if p.inPlace {
		kind, metadata["annotations"] = "MachineSet", tree.Map{
			groupKey + "nodePoolTargetConfigVersion": p.hash, groupKey + "nodePoolCurrentConfigVersion": p.updatedTo,
		}
	}
	return tree.Map{
		"apiVersion": "cluster.x-k8s.io/v1beta1", "kind": kind, "metadata": metadata,
		"spec": tree.Map{"replicas": int64(p.replicas), "template": tree.Map{"spec": tree.Map{
			"bootstrap":         tree.Map{"dataSecretName": userDataName(p.name, p.hash)},
			"infrastructureRef": tree.Map{"name": p.template},
		}}},
		"status": tree.Map{
			"observedGeneration": p.counted.generation, "replicas": int64(p.counted.existing),
			"updatedReplicas": int64(p.counted.updated), "availableReplicas": int64(p.counted.ready),
		},
	}, nil
}
