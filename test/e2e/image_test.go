package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/gitsync-hcp/gitsync/test/testenv"
)

// confine stands in for a container runtime, as deploy/ sets one up on OpenShift: a read-only root, one writable
// volume, and a user whom the image does not know. Its arguments are the root, the volume and the command.
const confine = `set -e
root=$1 volume=$2; shift 2
mkdir -p "$root/proc" "$root/cache" "$root/dev"
touch "$root/dev/null"
mount --bind "$root" "$root"
mount --bind "$volume" "$root/cache"
mount --bind /dev/null "$root/dev/null"
mount -t proc proc "$root/proc"
mount -o remount,bind,ro "$root"
exec /usr/sbin/chroot --userspec=1000680000:0 "$root" "$@"`

func TestTheImagesRunAsAnyUserWithAReadOnlyRoot(t *testing.T) {
	if _, err := exec.LookPath("buildah"); err != nil || exec.Command("unshare", "--mount", "true").Run() != nil {
		t.Skip("left out: this test needs buildah, and to be root")
	}
	w := newWorld(t, "a")
	directory := t.TempDir()
	run := func(program string, arguments ...string) string {
		t.Helper()
		command := exec.Command(program, arguments...)
		command.Dir, command.Env = testenv.Top(), append(os.Environ(), "CGO_ENABLED=0")
		out, err := command.CombinedOutput()
		if err != nil {
			t.Fatalf("%s %v: %v\n%s", program, arguments, err, out)
		}
		return string(out)
	}
	read := func(file string, into any) {
		text, err := os.ReadFile(file)
		w.must(err)
		w.must(json.Unmarshal(text, into))
	}
	run("cp", binary, filepath.Join(directory, "gitsync"))
	run("go", "build", "-ldflags", "-s -w", "-o", directory, "./cmd/gitsync-agent")
	run("hack/images.sh", directory, runtime.GOARCH, "test", directory)

	volume := t.TempDir()
	runImage := func(name string, arguments ...string) string {
		unpacked, root := t.TempDir(), t.TempDir()
		w.must(os.Chmod(root, 0o755))
		run("tar", "-C", unpacked, "-xf", filepath.Join(directory, fmt.Sprintf("%s_test_image_%s.tar.gz", name, runtime.GOARCH)))
		var manifests []struct {
			Config string
			Layers []string
		}
		var image struct {
			Config struct{ Entrypoint, Env []string }
		}
		read(filepath.Join(unpacked, "manifest.json"), &manifests)
		read(filepath.Join(unpacked, manifests[0].Config), &image)
		for _, layer := range manifests[0].Layers {
			run("tar", "-C", root, "-xpf", filepath.Join(unpacked, layer))
		}
		if tmp, err := os.Stat(filepath.Join(root, "tmp")); name == "gitsync" && (err != nil || tmp.Mode().Perm() != 0o777) {
			t.Errorf("where the root is writable, /tmp must be so for any user: %v, %v", tmp, err)
		}
		return run("env", slices.Concat([]string{"-i"}, image.Config.Env,
			[]string{"unshare", "--mount", "--pid", "--fork", "sh", "-c", confine, "sh", root, volume}, image.Config.Entrypoint, arguments)...)
	}
	w.expectText(runImage("gitsync-agent", "-version"), "gitsync-agent ")

	// A chart is rendered by a child process, which has to start in there too.
	w.Write("chart/Chart.yaml", "{apiVersion: v2, name: pool, version: 1.0.0}")
	w.Write("chart/templates/pool.yaml", strings.Replace(w.Read("clusters/a/web.yaml"), "replicas: 3", "replicas: {{ .Values.nodes }}", 1))
	w.Remove("clusters/a/web.yaml")
	w.Write("values/web.yaml", "nodes: 7\n")
	w.profile("charts: [{chart: chart, each: values/*.yaml}]")
	w.Commit("start")
	git := testenv.NewGitServer(t)
	w.Git("push", "-q", git.Dir, "main")
	run("cp", w.proxy.Kubeconfig, filepath.Join(volume, "kubeconfig"))
	run("cp", git.CAFile, filepath.Join(volume, "ca"))
	w.must(os.WriteFile(filepath.Join(volume, "token"), []byte(git.Token), 0o600))
	run("chmod", "-R", "g+rwX", volume)
	runImage("gitsync", "sync", "--repo", git.HTTPSURL, "--git-ca-file", "/cache/ca", "--git-token-file", "/cache/token",
		"--kubeconfig", "/cache/kubeconfig", "--cache-dir", "/cache", "--instance", w.name)
	w.expect(pools, "a-web", "spec.replicas", "7")
}
