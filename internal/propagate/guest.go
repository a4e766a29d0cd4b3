package propagate

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/live"
	"github.com/gitsync-hcp/gitsync/internal/planner/observed"
	"github.com/gitsync-hcp/gitsync/internal/state"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

const (
	guestTimeout = 10 * time.Second
	// The planner waits for the answer about the syncer, so it gets less time, and is remembered.
	syncerTimeout    = 2 * time.Second
	syncerRemembered = 30 * time.Second
)

var errNoKubeconfig = errors.New("the hosted cluster has no admin kubeconfig yet")

// guest is a connection to a hosted cluster.
type guest struct {
	kubernetes.Interface
	kubeconfig string
	http       *http.Client

	syncer   observed.Presence
	syncerAt time.Time
}

// guestConfig takes the server, the CA and a credential from a kubeconfig, and nothing else:
// whoever can write that Secret must not be able to run a program or read a file as gitsync.
func guestConfig(kubeconfig string) (*rest.Config, error) {
	parsed, err := clientcmd.Load([]byte(kubeconfig))
	if err != nil {
		return nil, errors.New("its admin kubeconfig does not parse")
	}
	current := parsed.Contexts[parsed.CurrentContext]
	if current == nil || parsed.Clusters[current.Cluster] == nil || parsed.AuthInfos[current.AuthInfo] == nil {
		return nil, errors.New("its admin kubeconfig has no complete current context")
	}
	server, user := parsed.Clusters[current.Cluster], parsed.AuthInfos[current.AuthInfo]
	namesPlugin := user.Exec != nil || user.AuthProvider != nil
	namesFile := user.TokenFile+user.ClientCertificate+user.ClientKey+server.CertificateAuthority != ""
	if namesPlugin || namesFile || !strings.HasPrefix(server.Server, "https://") {
		return nil, errors.New("its admin kubeconfig names a plugin, a file or a server without TLS, which gitsync refuses")
	}
	return &rest.Config{
		Host: server.Server, BearerToken: user.Token, Timeout: guestTimeout, QPS: 100, Burst: 200,
		UserAgent: state.FieldManager,
		TLSClientConfig: rest.TLSClientConfig{
			ServerName: server.TLSServerName, CAData: server.CertificateAuthorityData,
			CertData: user.ClientCertificateData, KeyData: user.ClientKeyData,
		},
		WarningHandler: rest.NoWarnings{},
	}, nil
}

// guest returns the connection to a hosted cluster, made anew whenever its kubeconfig changes.
func (p *Propagator) guest(ctx context.Context, id fleet.ID) (*guest, error) {
	name := hypershift.AdminKubeconfig(p.live.Objects.Content(id))
	secret := fleet.NewID(hypershift.Secret, id.Namespace, name)
	if _, err := p.live.Objects.Follow(ctx, secret); err != nil {
		return nil, err
	}
	kubeconfig, found := hypershift.Value(p.live.Objects.Content(secret), hypershift.KubeconfigKey)
	if !found {
		return nil, errNoKubeconfig
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if known := p.guests[id]; known != nil && known.kubeconfig == kubeconfig {
		return known, nil
	}
	config, err := guestConfig(kubeconfig)
	if err != nil {
		return nil, err
	}
	config.Wrap(p.live.Fence.Wrap)
	connection := &guest{kubeconfig: kubeconfig}
	if connection.http, err = rest.HTTPClientFor(config); err != nil {
		return nil, errors.New("the certificates in its admin kubeconfig are not usable")
	}
	if connection.Interface, err = kubernetes.NewForConfigAndClient(config, connection.http); err != nil {
		return nil, err
	}
	p.guests[id] = connection
	return connection, nil
}

func (p *Propagator) forgetGuest(id fleet.ID) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if known := p.guests[id]; known != nil {
		known.http.CloseIdleConnections()
		delete(p.guests, id)
	}
}

// Syncer says whether HyperShift's pull secret syncer runs in a hosted cluster, on every Node of its Replace pools.
func (p *Propagator) Syncer(ctx context.Context, id fleet.ID) observed.Presence {
	connection, err := p.guest(ctx, id)
	if errors.Is(err, errNoKubeconfig) {
		return observed.Absent
	} else if err != nil {
		return observed.NoAnswer
	}
	p.mutex.Lock()
	presence, fresh := connection.syncer, time.Since(connection.syncerAt) < syncerRemembered
	p.mutex.Unlock()
	if fresh {
		return presence
	}

	ctx, cancel := context.WithTimeout(ctx, syncerTimeout)
	defer cancel()
	_, err = connection.AppsV1().DaemonSets(hypershift.SyncerNamespace).
		Get(ctx, hypershift.SyncerName, metav1.GetOptions{})
	presence = observed.Absent
	if err == nil {
		inReplacePool := func(node corev1.Node) bool {
			pool := fleet.NewID(hypershift.NodePool, id.Namespace, node.Labels[hypershift.PoolKey])
			return !hypershift.UpdatesInPlace(p.live.Objects.Content(pool))
		}
		var uncovered *corev1.NodeList
		uncovered, err = connection.CoreV1().Nodes().
			List(ctx, metav1.ListOptions{LabelSelector: hypershift.WithoutSyncerSelector})
		if err == nil && !slices.ContainsFunc(uncovered.Items, inReplacePool) {
			presence = observed.Present
		}
	}
	if err != nil && !apierrors.IsNotFound(err) {
		presence = observed.NoAnswer
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	connection.syncer, connection.syncerAt = presence, time.Now()
	return presence
}

// nodeSet is a hosted cluster's Nodes.
type nodeSet struct {
	guest  *guest
	byPool map[string][]*corev1.Node
	// unmanaged counts the Nodes that belong to no Machine.
	unmanaged int
}

// machines lists the Machines of the cluster, or none if Cluster API is not installed.
func (s *step) machines(ctx context.Context) ([]tree.Map, error) {
	kind := fleet.ID{Group: hypershift.ClusterAPIGroup, Kind: hypershift.MachineKind, Namespace: s.namespace}
	client, err := s.live.Client(kind, "")
	if errors.Is(err, live.ErrKindNotServed) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	list, err := client.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	machines := make([]tree.Map, len(list.Items))
	for i, item := range list.Items {
		machines[i] = item.Object
	}
	return machines, nil
}

// listNodes assigns Nodes to pools by their Machines, since a tenant can edit a Node's labels.
// Without Machines, the label has to do.
func (s *step) listNodes(ctx context.Context) (*nodeSet, error) {
	connection, err := s.guest(ctx, s.id)
	if err != nil {
		return nil, err
	}
	nodes, err := connection.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("the hosted cluster cannot be reached: %w", err)
	}
	machines, err := s.machines(ctx)
	if err != nil {
		return nil, err
	}
	pools := map[string]string{}
	for _, machine := range machines {
		pools[hypershift.NodeOfMachine(machine)] = hypershift.PoolOfMachine(machine)
	}
	set := &nodeSet{guest: connection, byPool: map[string][]*corev1.Node{}}
	for i := range nodes.Items {
		node := &nodes.Items[i]
		pool := pools[node.Name]
		if len(machines) == 0 {
			pool = node.Labels[hypershift.PoolKey]
		}
		if pool == "" {
			set.unmanaged++
		} else if node.DeletionTimestamp == nil {
			set.byPool[pool] = append(set.byPool[pool], node)
		}
	}
	return set, nil
}
