package propagate

import (
	"context"
	"errors"
	"net"
	"testing"

	"k8s.io/client-go/kubernetes"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

func TestAPrivateClusterIsReachedThroughItsService(t *testing.T) {
	const kubeconfig = `{"current-context":"c","contexts":[{"name":"c","context":{"cluster":"c","user":"u"}}],
		"clusters":[{"name":"c","cluster":{"server":"https://api.prod.hypershift.local:6443"}}],
		"users":[{"name":"u","user":{"token":"t"}}]}`
	t.Setenv("HTTPS_PROXY", "http://127.0.0.1:1")
	for platform, want := range map[string]string{
		"AWS": "kube-apiserver.clusters-prod.svc:6443", "IBMCloud": "kube-apiserver.clusters-prod.svc:2040",
	} {
		config, err := guestConfig(kubeconfig)
		if err != nil {
			t.Fatal(err)
		}
		cluster := tree.Map{"metadata": tree.Map{"namespace": "clusters", "name": "prod"}}
		throughService(config, tree.With(cluster, platform, "spec", "platform", "type"))
		var dialled string
		config.Dial = func(_ context.Context, _, address string) (net.Conn, error) {
			dialled = address
			return nil, errors.New("the test goes no further")
		}
		if _, err := kubernetes.NewForConfigOrDie(config).ServerVersion(); err == nil || dialled != want {
			t.Errorf("on %s it dialled %q, want %q", platform, dialled, want)
		}
	}
}

func TestOnlyAPodOfTheManagementClusterUsesItsServices(t *testing.T) {
	for _, c := range []struct {
		serviceHost, server string
		want                bool
	}{
		{"172.30.0.1", "https://172.30.0.1:443", true},
		{"fd02::1", "https://[fd02::1]:443", true},
		{"172.30.0.1", "https://api.other.example.com:6443", false},
		{"", "https://172.30.0.1:443", false},
	} {
		t.Setenv("KUBERNETES_SERVICE_HOST", c.serviceHost)
		t.Setenv("KUBERNETES_SERVICE_PORT", "443")
		if got := runsInside(c.server); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}
