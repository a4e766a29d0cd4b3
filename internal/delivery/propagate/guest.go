package propagate

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

const guestTimeout = 10 * time.Second

var errNoKubeconfig = errors.New("the hosted cluster has no admin kubeconfig yet")

// guest is a connection to a hosted cluster.
type guest struct {
	kubernetes.Interface
	kubeconfig string
	http       *http.Client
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

// throughService points a hosted cluster's configuration at the Service of its API server, as the operator does.
// The kubeconfig's own address may be private, or closed to the management cluster.
func throughService(config *rest.Config, cluster tree.Map) {
	config.Host, config.ServerName = hypershift.APIServerService(cluster), ""
	config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
}

// runsInside reports whether gitsync is a pod of the cluster at this address, and so can reach its Services.
func runsInside(host string) bool {
	own := net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT"))
	return host == "https://"+own
}

// Guest makes the connection anew whenever the kubeconfig changes.
func (m *management) Guest(ctx context.Context, id fleet.ID) (kubernetes.Interface, error) {
	cluster := m.cluster.Objects.Content(id)
	secret := fleet.NewID(hypershift.Secret, id.Namespace, hypershift.AdminKubeconfig(cluster))
	if err := m.Follow(ctx, secret); err != nil {
		return nil, err
	}
	kubeconfig, found := hypershift.Value(m.cluster.Objects.Content(secret), hypershift.KubeconfigKey)
	if !found {
		return nil, errNoKubeconfig
	}
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if known := m.guests[id]; known != nil && known.kubeconfig == kubeconfig {
		return known, nil
	}
	config, err := guestConfig(kubeconfig)
	if err != nil {
		return nil, err
	}
	if runsInside(m.cluster.Config.Host) {
		throughService(config, cluster)
	}
	config.Wrap(m.cluster.Fence.Wrap)
	connection := &guest{kubeconfig: kubeconfig}
	if connection.http, err = rest.HTTPClientFor(config); err != nil {
		return nil, errors.New("the certificates in its admin kubeconfig are not usable")
	}
	if connection.Interface, err = kubernetes.NewForConfigAndClient(config, connection.http); err != nil {
		return nil, err
	}
	m.guests[id] = connection
	return connection, nil
}

func (m *management) ForgetGuest(id fleet.ID) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if known := m.guests[id]; known != nil {
		known.http.CloseIdleConnections()
		delete(m.guests, id)
	}
}
