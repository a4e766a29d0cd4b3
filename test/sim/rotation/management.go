package rotation

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"slices"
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
	"github.com/gitsync-hcp/gitsync/test/standin"
)

// management is the propagate.Server: it gives the model's objects the types that gitsync reads.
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

func (s passServer) Syncers(ctx context.Context, clusters []fleet.ID) map[fleet.ID]observed.Presence {
	answers := map[fleet.ID]observed.Presence{}
	for _, cluster := range clusters {
		answers[cluster] = s.management.propagator.Syncer(ctx, cluster)
	}
	return answers
}

const controlPlanePrefix = sim.MemoryNamespace + "-"

// in returns the cluster of a control-plane namespace, which is empty if the operator has not seen that.
func (m management) in(namespace string) *standin.Cluster {
	m.beforeRequest()
	return cmp.Or(m.model.Cluster(strings.TrimPrefix(namespace, controlPlanePrefix)), &standin.Cluster{})
}

// planes begins a request to the control-plane namespaces.
func (m management) planes() *standin.Memory {
	m.beforeRequest()
	return m.server.ControlPlanes()
}

func (m management) Get(id fleet.ID) *fleet.Object {
	if id.Namespace == sim.MemoryNamespace {
		return m.server.Objects().Get(id)
	}
	if content := m.planes().Get(id.Kind, id.Namespace, id.Name); content != nil {
		return fleet.NewObject(content)
	}
	return nil
}

func (m management) Follow(context.Context, ...fleet.ID) error { return nil }

func (m management) Annotate(_ context.Context, id fleet.ID, key, value string) error {
	return m.server.Request("annotate "+id.Name, func() error {
		m.server.Patch(id, "gitsync", tree.With(nil, value, "metadata", "annotations", key))
		return nil
	})
}

func (m management) OperatorReports() []hypershift.VersionReport {
	return m.server.Objects().OperatorReports()
}

func (m management) HasNamespace(_ context.Context, namespace string) (bool, error) {
	return m.planes().Get("Namespace", "", namespace) != nil, nil
}

func resourceVersion(object tree.Map) string {
	return tree.String(object, "metadata", "resourceVersion")
}

func stringsIn(object tree.Map) map[string]string {
	all := make(map[string]string, len(object))
	for key, value := range object {
		all[key] = value.(string)
	}
	return all
}

func (m management) Tokens(_ context.Context, namespace string) (tokens []hypershift.Token, _ error) {
	for _, t := range m.model.Tokens(m.in(namespace)) {
		shown := hypershift.Token{
			Name: t.Name(), ResourceVersion: resourceVersion(t), Data: map[string][]byte{},
			Annotations: stringsIn(tree.Object(t["metadata"], "annotations")),
		}
		for key, value := range tree.Object(t["data"]) {
			decoded, err := base64.StdEncoding.DecodeString(value.(string))
			must(err)
			shown.Data[key] = decoded
		}
		tokens = append(tokens, shown)
	}
	return tokens, nil
}

func (m management) PatchToken(_ context.Context, namespace string, read hypershift.Token, data tree.Map) error {
	planes := m.planes()
	return m.server.Request(fmt.Sprint("patch ", read.Name, tree.Keys(data)), func() error {
		old := planes.Get(secret, namespace, read.Name)
		if old == nil {
			return nil
		}
		if resourceVersion(old) != read.ResourceVersion {
			return propagate.ErrTokenChanged
		}
		patched := old
		for key, value := range data {
			if text, isSet := value.([]byte); isSet {
				value = base64.StdEncoding.EncodeToString(text)
			}
			patched = tree.With(patched, value, "data", key)
		}
		planes.Write(old, patched)
		return nil
	})
}

func (m management) Pods(_ context.Context, namespace, selector string) (pods []corev1.Pod, _ error) {
	for _, object := range m.planes().List("Pod", namespace) {
		if selector == "" || selector == "app="+tree.String(object, "metadata", "labels", "app") {
			pods = append(pods, typedPod(object))
		}
	}
	return pods, nil
}

// typedPod converts the few fields that the model writes, since the general way would take much of a history's time.
func typedPod(object tree.Map) (pod corev1.Pod) {
	metadata := tree.Object(object, "metadata")
	timeAt := func(key string) *metav1.Time {
		if at, err := time.Parse(time.RFC3339, tree.String(metadata, key)); err == nil {
			return &metav1.Time{Time: at}
		}
		return nil
	}
	pod.Name, pod.Namespace = tree.String(metadata, "name"), tree.String(metadata, "namespace")
	pod.UID, pod.Labels = types.UID(tree.String(metadata, "uid")), stringsIn(tree.Object(metadata, "labels"))
	pod.CreationTimestamp, pod.DeletionTimestamp = *timeAt("creationTimestamp"), timeAt("deletionTimestamp")
	for _, condition := range tree.List(object, "status", "conditions") {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{
			Type: corev1.PodConditionType(tree.String(condition, "type")), Status: corev1.ConditionStatus(tree.String(condition, "status")),
		})
	}
	for _, mounted := range tree.List(object, "spec", "volumes") {
		var volume corev1.Volume
		if name := tree.String(mounted, "secret", "secretName"); name != "" {
			volume.Secret = &corev1.SecretVolumeSource{SecretName: name}
		} else {
			volume.ConfigMap = &corev1.ConfigMapVolumeSource{}
			volume.ConfigMap.Name = tree.String(mounted, "configMap", "name")
		}
		pod.Spec.Volumes = append(pod.Spec.Volumes, volume)
	}
	return pod
}

func (m management) DeletePod(_ context.Context, shown corev1.Pod) error {
	c := m.in(shown.Namespace)
	return m.server.Request("delete "+shown.Name, func() error {
		i := slices.IndexFunc(c.Pods, func(p standin.Pod) bool { return p.Name == shown.Name && !p.Leaving })
		if i >= 0 {
			m.oracle.sawRestart(c, &c.Pods[i])
			m.model.DeletePod(c, &c.Pods[i])
		}
		return nil
	})
}

func (m management) Machines(_ context.Context, namespace string) ([]tree.Map, error) {
	return m.planes().List("Machine", namespace), nil
}

func (m management) MachinesOwner(ctx context.Context, pool *fleet.Object) (tree.Map, error) {
	m.beforeRequest()
	return m.server.Objects().Machines(ctx, pool)
}
