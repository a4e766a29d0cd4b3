package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gitsync-hcp/gitsync/test/testenv"
)

// moduleFile returns the path of a file in a Go module that hack/schemas.sh has downloaded.
func moduleFile(t *testing.T, module, file string) string {
	find := exec.Command("go", "mod", "download", "-json", module)
	find.Dir, find.Env = t.TempDir(), append(os.Environ(), "GOPROXY=off", "GONOSUMDB=*", "GOFLAGS=")
	out, _ := find.Output() // The error is in the output.
	var found struct{ Dir, Error string }
	if err := json.Unmarshal(out, &found); err != nil || found.Dir == "" {
		t.Skipf("left out: run hack/schemas.sh to get %s (%s)", module, found.Error)
	}
	return filepath.Join(found.Dir, file)
}

// The schemas are the real ones. No router, OAuth server or Prometheus acts on the objects here.
func TestTheOpenShiftComponentFitsItsSchemas(t *testing.T) {
	t.Parallel()
	var modules []string
	for line := range strings.Lines(string(readProjectFile(t, "hack/schemas.sh"))) {
		if module := strings.Trim(line, " \\\n"); strings.HasPrefix(module, "github.com/") {
			modules = append(modules, module)
		}
	}
	crds := []string{
		moduleFile(t, modules[0], "route/v1/zz_generated.crd-manifests/routes.crd.yaml"),
		moduleFile(t, modules[1], "example/prometheus-operator-crd/monitoring.coreos.com_servicemonitors.yaml"),
		moduleFile(t, modules[1], "example/prometheus-operator-crd/monitoring.coreos.com_prometheusrules.yaml"),
	}
	w := newWorldIn(t, newManagement(t))
	kubectl := func(arguments ...string) string {
		out, err := w.kubectl(arguments...).CombinedOutput()
		if err != nil {
			t.Fatalf("kubectl %v: %v\n%s", arguments, err, out)
		}
		return string(out)
	}
	kubectl("apply", "--server-side", "-f", strings.Join(crds, ","))
	kubectl("wait", "--for=condition=Established", "crd", "--all")

	w.must(os.CopyFS(filepath.Join(w.Dir, "deploy"), os.DirFS(filepath.Join(testenv.Top(), "deploy"))))
	w.Write("mine/kustomization.yaml", "resources: [../deploy]\ncomponents: [../deploy/openshift]\n")
	applied := kubectl("apply", "--validate=strict", "--warnings-as-errors", "-k", filepath.Join(w.Dir, "mine"))
	w.expectText(applied, "route.route.openshift.io/gitsync created", "servicemonitor.monitoring.coreos.com/gitsync created",
		"prometheusrule.monitoring.coreos.com/gitsync created", "networkpolicy.networking.k8s.io/gitsync created")
	w.expectText(kubectl("get", "deployment/gitsync", "-n", "gitsync", "-o", "yaml"), "SSL_CERT_FILE", "HTTPS_PROXY", "gitsync-settings", "/cache")
	w.expectText(kubectl("get", "services", "-n", "gitsync", "-l", "app.kubernetes.io/name=gitsync", "-o", "name"), "service/gitsync\n")
}
