package testenv

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	_ "github.com/openshift/hypershift/api/util/ipnet" // Keeps the module, whose files CRDs reads, in go.mod.
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/gitsync-hcp/gitsync/pkg/source"
)

// CurrentCRDs reports whether GITSYNC_TEST_CRDS names HyperShift's current CRDs, of every platform and feature set.
// Otherwise CRDs has only the API module's older HostedCluster and NodePool.
func CurrentCRDs() bool {
	return os.Getenv("GITSYNC_TEST_CRDS") != ""
}

// NeedCurrentCRDs skips a test that the older CRDs cannot serve. what says what they lack.
func NeedCurrentCRDs(t testing.TB, what string) {
	t.Helper()
	if !CurrentCRDs() {
		t.Skip("the API module's CRDs lack " + what + "; set GITSYNC_TEST_CRDS, and run make test-crds")
	}
}

// CRDs returns a directory of HyperShift's CRDs.
var CRDs = sync.OnceValues(func() (string, error) {
	if CurrentCRDs() {
		return filepath.Abs(os.Getenv("GITSYNC_TEST_CRDS"))
	}
	list := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/openshift/hypershift/api")
	list.Dir, list.Stderr = Top(), os.Stderr
	module, err := list.Output()
	if err != nil {
		return "", fmt.Errorf("finding HyperShift's API module: %w", err)
	}
	directory := filepath.Join(Top(), "bin", "test", "crds")
	if err := os.MkdirAll(directory, 0o755); err != nil {
		return "", err
	}
	// The files ship with an annotation key that the API server rejects.
	invalidKey := regexp.MustCompile(`(?m)^ +feature-gate\.release\.openshift\.io/: .*\n`)
	for _, plural := range []string{"hostedclusters", "nodepools"} {
		text, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(module)), "hypershift", "v1beta1",
			"zz_generated.featuregated-crd-manifests", plural+".hypershift.openshift.io", "AAA_ungated.yaml"))
		if err != nil {
			return "", err
		}
		file, text := filepath.Join(directory, plural+".yaml"), invalidKey.ReplaceAll(text, nil)
		if old, _ := os.ReadFile(file); bytes.Equal(old, text) {
			continue
		}
		// Several test binaries may get here at once.
		temporary := fmt.Sprintf("%s.%d", file, os.Getpid())
		if err := os.WriteFile(temporary, text, 0o644); err != nil {
			return "", err
		}
		if err := os.Rename(temporary, file); err != nil {
			return "", err
		}
	}
	return directory, nil
})

// InstallHyperShiftCRDs installs the Default HostedCluster and NodePool CRDs, and any others given.
func (s *APIServer) InstallHyperShiftCRDs(others ...*apiextensionsv1.CustomResourceDefinition) error {
	return s.InstallFeatureSet("Default", others...)
}

// InstallFeatureSet is InstallHyperShiftCRDs for any feature set.
func (s *APIServer) InstallFeatureSet(featureSet string, others ...*apiextensionsv1.CustomResourceDefinition) error {
	directory, err := CRDs()
	if err != nil {
		return err
	}
	available, err := source.ReadCRDs(directory)
	if err != nil {
		return err
	}
	for _, crd := range available {
		isClusterOrPool := strings.HasPrefix(crd.Name, "hostedclusters.") || strings.HasPrefix(crd.Name, "nodepools.")
		if !isClusterOrPool || !crd.In(featureSet) {
			continue
		}
		content, err := crd.Decode()
		if err != nil {
			return err
		}
		typed := &apiextensionsv1.CustomResourceDefinition{}
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(content, typed); err != nil {
			return err
		}
		others = append(others, typed)
	}
	_, err = envtest.InstallCRDs(s.Config, envtest.CRDInstallOptions{CRDs: others, MaxTime: 2 * time.Minute})
	return err
}
