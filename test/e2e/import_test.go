package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gitsync-hcp/gitsync/test/standin"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

// runByHand applies the world's files with kubectl, lets the stand-in build the pools, and empties the repository.
func (w *world) runByHand() {
	var manifests []string
	for _, text := range w.files() {
		if !strings.Contains(text, "kind: Profile") {
			manifests = append(manifests, text)
		}
	}
	w.startOperator(standin.Options{})
	w.apply(manifests...)
	w.awaitPools()
	w.must(os.RemoveAll(filepath.Join(w.Dir, "clusters")))
	w.must(os.Remove(filepath.Join(w.Dir, "gitsync.yaml")))
}

// files returns the text of each YAML file in the working tree.
func (w *world) files() map[string]string {
	texts, tree := map[string]string{}, os.DirFS(w.Dir)
	w.must(fs.WalkDir(tree, ".", func(file string, _ fs.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(file, ".yaml") {
			var text []byte
			text, err = fs.ReadFile(tree, file)
			texts[file] = string(text)
		}
		return err
	}))
	return texts
}

func TestImportedClustersAreTakenOverWithoutAChange(t *testing.T) {
	testenv.NeedCurrentCRDs(t, "fields of the bases")
	t.Parallel()
	server := testenv.NewAPIServer(t)
	if err := server.InstallFeatureSet("TechPreviewNoUpgrade", standin.CRDs()...); err != nil { // GCP and OpenStack are in it.
		t.Fatal(err)
	}
	m, err := deploy(server, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	for _, base := range []string{"agent", "aws", "azure", "gcp", "kubevirt", "openstack", "powervs"} {
		t.Run(base, func(t *testing.T) {
			w := newWorldIn(t, m)
			w.addBase(base)
			w.runByHand()
			identity, recipient := testenv.NewAgeKey(t)
			w.environment = append(w.environment, "SOPS_AGE_KEY="+identity)
			w.proxy.Take()
			w.gitsync(0, "import", "--from-namespace", w.name, "--age-recipient", recipient)
			if writes := w.writes(); len(writes) > 0 {
				t.Errorf("import wrote to the cluster: %v", writes)
			}
			for file, text := range w.files() {
				w.expectNoSecret(text)
				for _, unwanted := range []string{"status:", "resourceVersion", "last-applied", "CurrentConfig", "finalizers", "arch: amd64", "kubernetes.io/cluster/"} {
					if strings.Contains(text, unwanted) {
						t.Errorf("%s has %s:\n%s", file, unwanted, text)
					}
				}
				if strings.Contains(text, "kind: Secret") && !strings.Contains(text, "ENC[AES256_GCM") {
					t.Errorf("%s is not encrypted", file)
				}
			}
			w.Replace("gitsync.yaml", "rollouts:", "inPlace: {preflight: false}\nrollouts:")
			planned := w.plan(0, "plan", "--live")
			for _, change := range planned.Changes {
				for _, field := range change.Fields {
					if !strings.Contains(field.Path, "gitsync.hcp/instance") {
						t.Errorf("%s: %s would change from %v to %v", change.Object, field.Path, field.Before, field.After)
					}
				}
			}
			w.commitAndSync(0, "--wait")
			checked := 0
			for file := range w.files() {
				if pool, isPool := strings.CutPrefix(filepath.Base(file), "nodepool-"); isPool {
					w.expectRollouts(map[string]int{strings.TrimSuffix(pool, ".yaml"): 0})
					checked++
				}
			}
			if checked == 0 || len(planned.Changes) <= checked {
				t.Errorf("only %d pools and %d objects were imported", checked, len(planned.Changes))
			}
			w.expectIdle()
		})
	}
}

func TestImportSharesSourcesListsSecretsAndOverwritesNothing(t *testing.T) {
	w := newWorld(t, "a", "b")
	w.Replace("clusters/b/web.yaml", "name: b-kubelet", "name: a-kubelet")
	w.runByHand()
	w.Write("clusters/b/nodepool-b-web.yaml", "mine")
	_, refusal := w.execute(1, "import", "--from-namespace", w.name)
	w.expectText(refusal, "nodepool-b-web.yaml exists")
	if files := w.files(); len(files) != 1 || files["clusters/b/nodepool-b-web.yaml"] != "mine" {
		t.Fatalf("a refused import left %v", files)
	}
	w.must(os.RemoveAll(filepath.Join(w.Dir, "clusters")))

	identity, _ := testenv.NewAgeKey(t)
	w.secret = append(w.secret, identity)
	w.execute(1, "import", "--age-recipient", identity)
	w.expectText(w.gitsync(2, "import", "--from-namespace", "empty"), "no HostedCluster")

	w.expectText(w.gitsync(0, "import", "--from-namespace", w.name), "2 clusters, 4 pools", "Secret/"+w.name+"/a-pull-secret", "--age-recipient")
	files := w.files()
	if files["shared/"+w.name+"/configmap-a-kubelet.yaml"] == "" || files["clusters/a/configmap-a-kubelet.yaml"] != "" {
		t.Errorf("the shared ConfigMap is not in shared alone: %v", files)
	}
	for file, text := range files {
		if strings.Contains(text, "kind: Secret") {
			t.Errorf("%s is a Secret, though there is no recipient", file)
		}
	}
	w.expectText(files["gitsync.yaml"], `platforms: ["AWS"]`, "managementCluster: {id: ")
	w.gitsync(0, "validate")
}
