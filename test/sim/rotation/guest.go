package rotation

import (
	"context"
	"errors"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	appsclient "k8s.io/client-go/kubernetes/typed/apps/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/test/standin"
)

// This file is a stand-in for a hosted cluster's API server. The embedded interfaces are nil,
// so a request that it does not know is a panic, and fails the history.

func (m management) Guest(_ context.Context, id fleet.ID) (kubernetes.Interface, error) {
	return guest{at: place{management: m, cluster: id.Name}}, nil
}

func (m management) ForgetGuest(fleet.ID) {}

// place is a namespace of a hosted cluster.
type place struct {
	management
	cluster, namespace string
}

func (p place) within(namespace string) place { return place{p.management, p.cluster, namespace} }

var errUnreachable = errors.New("the simulation does not let this request through")

func (p place) reach() (*standin.Cluster, error) {
	c := p.in(p.cluster)
	if p.unreachable[p.cluster] || c.HandedOn == nil {
		return nil, errUnreachable
	}
	return c, nil
}

func (p place) read(name string) (metav1.ObjectMeta, standin.Content, error) {
	c, err := p.reach()
	if err != nil {
		return metav1.ObjectMeta{}, standin.Content{}, err
	}
	copied, exists := c.Copies[p.namespace+"/"+name]
	if !exists {
		return metav1.ObjectMeta{}, standin.Content{}, apierrors.NewNotFound(schema.GroupResource{}, name)
	}
	return metav1.ObjectMeta{Name: name, ManagedFields: dataManagers(copied.WrittenAt)}, copied.Content, nil
}

// apiTime is in whole seconds, as on an API server.
func apiTime(at time.Time) metav1.Time { return metav1.NewTime(at.Truncate(time.Second)) }

func dataManagers(at time.Time) []metav1.ManagedFieldsEntry {
	return []metav1.ManagedFieldsEntry{{
		Manager: "operator", Operation: metav1.ManagedFieldsOperationUpdate, Time: new(apiTime(at)),
		FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1(`{"f:data":{}}`),
	}}
}

type (
	guest struct {
		kubernetes.Interface
		at place
	}
	guestCore struct {
		coreclient.CoreV1Interface
		at place
	}
	guestApps struct {
		appsclient.AppsV1Interface
		at place
	}
	guestNodes struct {
		coreclient.NodeInterface
		at place
	}
	guestSecrets struct {
		coreclient.SecretInterface
		at place
	}
	guestConfigMaps struct {
		coreclient.ConfigMapInterface
		at place
	}
	guestDaemonSets struct {
		appsclient.DaemonSetInterface
		at place
	}
)

func (g guest) CoreV1() coreclient.CoreV1Interface { return guestCore{at: g.at} }
func (g guest) AppsV1() appsclient.AppsV1Interface { return guestApps{at: g.at} }

func (g guestCore) Nodes() coreclient.NodeInterface { return guestNodes{at: g.at} }

func (g guestCore) Secrets(namespace string) coreclient.SecretInterface {
	return guestSecrets{at: g.at.within(namespace)}
}

func (g guestCore) ConfigMaps(namespace string) coreclient.ConfigMapInterface {
	return guestConfigMaps{at: g.at.within(namespace)}
}

func (g guestApps) DaemonSets(namespace string) appsclient.DaemonSetInterface {
	return guestDaemonSets{at: g.at.within(namespace)}
}

func (g guestNodes) List(_ context.Context, options metav1.ListOptions) (*corev1.NodeList, error) {
	c, err := g.at.reach()
	if err != nil {
		return nil, err
	}
	selector, err := labels.Parse(options.LabelSelector)
	must(err)
	list := &corev1.NodeList{}
	for _, p := range c.Pools {
		for i := range p.Machines {
			m := &p.Machines[i]
			metadata := metav1.ObjectMeta{Name: m.Name, CreationTimestamp: apiTime(m.JoinedAt)}
			metadata.Labels, metadata.Annotations = g.at.model.NodeMetadata(p, m)
			if m.HasJoined() && selector.Matches(labels.Set(metadata.Labels)) {
				list.Items = append(list.Items, corev1.Node{ObjectMeta: metadata})
			}
		}
	}
	return list, nil
}

func (g guestSecrets) Get(_ context.Context, name string, _ metav1.GetOptions) (*corev1.Secret, error) {
	metadata, value, err := g.at.read(name)
	return &corev1.Secret{
		ObjectMeta: metadata,
		Data:       map[string][]byte{pullSecret.key(): []byte(value.Text())},
	}, err
}

// Patch changes no data: all that gitsync writes to a hosted Secret is an annotation, to wake its controller.
func (g guestSecrets) Patch(
	ctx context.Context, name string, _ types.PatchType, _ []byte, _ metav1.PatchOptions, _ ...string,
) (patched *corev1.Secret, err error) {
	err = g.at.server.Request("patch "+name, func() error {
		c, err := g.at.reach()
		if err == nil {
			g.at.model.Touch(c, g.at.namespace+"/"+name)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return g.Get(ctx, name, metav1.GetOptions{})
}

func (g guestConfigMaps) Get(_ context.Context, name string, _ metav1.GetOptions) (*corev1.ConfigMap, error) {
	metadata, value, err := g.at.read(name)
	return &corev1.ConfigMap{ObjectMeta: metadata, Data: map[string]string{trustBundle.key(): value.CAs}}, err
}

func (g guestDaemonSets) Get(_ context.Context, name string, _ metav1.GetOptions) (*appsv1.DaemonSet, error) {
	if _, err := g.at.reach(); err != nil {
		return nil, err
	}
	if !g.at.model.Syncer || g.at.namespace+"/"+name != standin.SyncerDaemonSet {
		return nil, apierrors.NewNotFound(schema.GroupResource{}, name)
	}
	return &appsv1.DaemonSet{}, nil
}
