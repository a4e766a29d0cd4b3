package agent_test

import (
	"fmt"
	"path"
	"strings"
	"testing"

	"go.podman.io/image/v5/docker"
	"go.podman.io/image/v5/pkg/sysregistriesv2"
	"go.podman.io/image/v5/types"

	"github.com/gitsync-hcp/gitsync/internal/delivery/agent/protocol"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

// pull fetches a manifest with containers/image, the library that CRI-O pulls with, configured by
// nothing but the files of node 0. A certDir replaces the per-registry directories.
func (c *cluster) pull(image, certDir string) error {
	c.Helper()
	host := c.hosts[0]
	ref, err := docker.ParseReference("//" + image)
	c.must(err)
	sysregistriesv2.InvalidateCache()
	source, err := ref.NewImageSource(c.Context(), &types.SystemContext{
		RootForImplicitAbsolutePaths: host.Root,
		SystemRegistriesConfPath:     host.Path(c, testenv.NodeRegistries),
		SystemRegistriesConfDirPath:  host.Path(c, testenv.NodeRegistries+".d"),
		AuthFilePath:                 host.Path(c, testenv.NodePullSecret),
		DockerCertPath:               certDir,
	})
	if err != nil {
		return err
	}
	defer source.Close()
	_, _, err = source.GetManifest(c.Context(), nil)
	return err
}

func (c *cluster) wantPullError(image, certDir, text string) {
	c.Helper()
	if err := c.pull(image, certDir); !strings.Contains(fmt.Sprint(err), text) {
		c.Fatalf("pulling %s: got %v, want an error with %q", image, err, text)
	}
}

func TestPullFailsBeforeAndSucceedsAfter(t *testing.T) {
	const untrusted, refused = "certificate signed by unknown authority", "unauthorized"

	t.Run("registry CA", func(t *testing.T) {
		c, registry := newCluster(t, 1), testenv.NewRegistry(t, "user", "password")
		image := registry.Host + "/app@" + registry.Push(t, "app:v1")
		c.hosts[0].Write(t, testenv.NodePullSecret, registry.PullSecret("user", "password"))
		c.wantPullError(image, "", untrusted)

		c.pool.Payload.RegistryCAs = map[string][]byte{registry.Host: registry.CA}
		c.converge()
		c.must(c.pull(image, ""))
	})

	// No update-ca-trust runs here, so the client reads the anchors that it would extract.
	t.Run("trust bundle", func(t *testing.T) {
		c, registry := newCluster(t, 1), testenv.NewRegistry(t, "user", "password")
		image := registry.Host + "/app@" + registry.Push(t, "app:v1")
		c.hosts[0].Write(t, testenv.NodePullSecret, registry.PullSecret("user", "password"))
		anchors := c.hosts[0].Path(t, path.Dir(testenv.NodeTrustBundle))
		c.wantPullError(image, anchors, untrusted)

		c.pool.Payload.TrustBundle = registry.CA
		c.converge()
		c.must(c.pull(image, anchors))
	})

	t.Run("pull secret", func(t *testing.T) {
		c, registry := newCluster(t, 1), testenv.NewRegistry(t, "user", "old")
		image := registry.Host + "/app@" + registry.Push(t, "app:v1")
		c.hosts[0].Write(t, "/etc/docker/certs.d/"+registry.Host+"/ca.crt", registry.CA)
		c.hosts[0].Write(t, testenv.NodePullSecret, registry.PullSecret("user", "old"))
		registry.SetPassword("user", "new")
		c.wantPullError(image, "", refused)

		c.pool.Payload.PullSecret = registry.PullSecret("user", "new")
		if p := c.converge(); p.PullSecretVerified != 1 {
			t.Errorf("got %+v, want the pull secret verified", p)
		}
		c.must(c.pull(image, ""))
	})

	t.Run("mirror", func(t *testing.T) {
		c := newCluster(t, 1)
		source, mirror := testenv.NewRegistry(t, "user", "other"), testenv.NewRegistry(t, "user", "password")
		image := source.Host + "/team/app@" + mirror.Push(t, "copy/app:v1")
		c.hosts[0].Write(t, "/etc/docker/certs.d/"+mirror.Host+"/ca.crt", mirror.CA)
		c.hosts[0].Write(t, testenv.NodePullSecret, mirror.PullSecret("user", "password"))
		c.wantPullError(image, "", untrusted)

		c.pool.Payload.Mirrors = []protocol.Mirror{
			{Source: source.Host + "/team", Mirrors: []string{mirror.Host + "/copy"}},
		}
		c.converge()
		c.must(c.pull(image, ""))
		c.wantPullError(source.Host+"/team/app:v1", "", untrusted)
	})
}
