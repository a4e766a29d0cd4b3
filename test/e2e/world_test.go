package e2e

import (
	"cmp"
	"encoding/base64"
	"flag"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/test/standin"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

var (
	clusters   = standin.HostedClusters
	pools      = standin.NodePools
	secrets    = standin.Secrets
	configMaps = standin.ConfigMaps

	worlds atomic.Int32
	seed   = flag.Uint64("seed", 0, "the seed of the stand-in's lags; by default each test draws one")
)

// world is one test's repository, namespace and gitsync instance.
type world struct {
	*testing.T
	*testenv.Repo
	*management
	// name is both the namespace and the instance.
	name     string
	admin    dynamic.Interface
	proxy    *testenv.Proxy
	operator *standin.Operator
	// environment is all that gitsync gets: there is no PATH, and so no git.
	environment []string
	// secret holds texts that must appear in no output.
	secret       []string
	stopOperator func()
	// patience is how long a command or a wait may take, where that is longer than usual.
	patience time.Duration
}

func newWorld(t *testing.T, clusterNames ...string) *world {
	t.Parallel()
	return newWorldIn(t, shared, clusterNames...)
}

func newWorldIn(t *testing.T, m *management, clusterNames ...string) *world {
	w := &world{T: t, Repo: testenv.NewRepo(t), management: m, name: fmt.Sprintf("t%d", worlds.Add(1)), admin: dynamic.NewForConfigOrDie(m.Config)}
	w.proxy = testenv.NewProxy(t, m.account)
	w.environment = []string{"HOME=" + t.TempDir(), "GITSYNC_REPO=" + w.Dir, "GITSYNC_INSTANCE=" + w.name, "GITSYNC_KUBECONFIG=" + w.proxy.Kubeconfig}
	w.secret = []string{"not-a-real-password", encode("example:not-a-real-password")}
	w.profile("")
	for _, name := range clusterNames {
		w.addCluster(name)
	}
	return w
}

func encode(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

// profile writes the profile with the given extra lines. The preflight is off unless they say otherwise.
func (w *world) profile(lines string) {
	if !strings.Contains(lines, "inPlace:") {
		lines += "\ninPlace: {preflight: false}"
	}
	w.Write("gitsync.yaml", "apiVersion: gitsync.hcp/v1\nkind: Profile\nroots: [clusters/*]\n"+lines+"\n")
}

func (w *world) example(file string) string {
	text, err := os.ReadFile(filepath.Join(testenv.Top(), "examples", "repo-layout", file))
	w.must(err)
	return string(text)
}

// addCluster adds the example's AWS cluster under another name. Its pools are <name>-web, of 3 nodes, and <name>-batch, of 2.
func (w *world) addCluster(name string) {
	// Worlds share an API server, on which no two clusters may have one infraID.
	rename := strings.NewReplacer("prod-x7k2p", name+"-"+w.name, "prod", name, "namespace: clusters", "namespace: "+w.name)
	for _, file := range []string{"cluster", "web", "batch", "kubelet", "pull-secret", "ssh-key"} {
		w.Write("clusters/"+name+"/"+file+".yaml", rename.Replace(w.example("clusters/prod/"+file+".yaml")))
	}
}

// addKubeVirtCluster adds the KubeVirt cluster kv, with the one pool kv-workers.
func (w *world) addKubeVirtCluster() {
	const name = "kv"
	rename := strings.NewReplacer("  name: cluster\n", "  name: "+name+"\n  namespace: "+w.name+"\n", "  name: workers\n", "  name: "+name+"-workers\n  namespace: "+w.name+"\n",
		"clusterName: cluster", "clusterName: "+name, "name: pull-secret", "name: "+name+"-pull-secret")
	w.Write("clusters/"+name+"/cluster.yaml", rename.Replace(w.example("bases/kubevirt/cluster.yaml")))
	w.Write("clusters/"+name+"/workers.yaml", rename.Replace(w.example("bases/kubevirt/workers.yaml")))
	w.Write("clusters/"+name+"/pull-secret.yaml", w.pullSecret(name+"-pull-secret", "first"))
}

// addBase adds one of the conformance fleets, in the test's namespace.
func (w *world) addBase(name string) {
	text, err := os.ReadFile(filepath.Join(testenv.Top(), "test", "fixtures", "conformance", "bases", name+".yaml"))
	w.must(err)
	w.Write("clusters/"+name+".yaml", strings.NewReplacer("namespace: clusters", "namespace: "+w.name, "-x7k2p", "-"+w.name,
		"clusterID: 00000000", fmt.Sprintf("clusterID: %08x", crc32.ChecksumIEEE([]byte(w.name)))).Replace(string(text)))
}

// manifest returns a Secret or ConfigMap with the given keys and values.
func (w *world) manifest(kind, name string, keysAndValues ...string) string {
	data := tree.Map{}
	for i := 0; i < len(keysAndValues); i += 2 {
		data[keysAndValues[i]] = keysAndValues[i+1]
	}
	section := map[string]string{"Secret": "stringData", "ConfigMap": "data"}[kind]
	return fmt.Sprintf("apiVersion: v1\nkind: %s\nmetadata:\n  name: %s\n  namespace: %s\n%s: %s\n", kind, name, w.name, section, tree.JSON(data))
}

// credential returns a pull secret's content, which differs by generation and must never be shown.
func (w *world) credential(generation string) string {
	auth := encode("robot:password-" + generation)
	content := `{"auths":{"registry.example.com":{"auth":"` + auth + `"}}}`
	if !slices.Contains(w.secret, auth) {
		w.secret = append(w.secret, auth, encode(content))
	}
	return content
}

func (w *world) pullSecret(name, generation string) string {
	return w.manifest("Secret", name, ".dockerconfigjson", w.credential(generation)) + "type: kubernetes.io/dockerconfigjson\n"
}

// addToSpec inserts lines at the top of a manifest's spec.
func (w *world) addToSpec(file, lines string) {
	w.Replace(file, "\nspec:\n", "\nspec:\n  "+strings.ReplaceAll(lines, "\n", "\n  ")+"\n")
}

func (w *world) startOperator(options standin.Options) {
	options.Namespace, options.Seed = w.name, cmp.Or(*seed, rand.Uint64())
	w.Logf("the stand-in has -seed %d", options.Seed)
	w.operator, w.stopOperator = standin.Start(w.Config, options)
	w.Cleanup(w.stopOperator)
}

// bringUp commits, syncs and waits until the stand-in has built every pool.
func (w *world) bringUp(options standin.Options) {
	w.Helper()
	w.startOperator(options)
	w.Commit("start")
	w.sync(0)
	w.awaitPools()
	w.sync(0, "--wait")
}

func (w *world) awaitPools() {
	w.Helper()
	w.eventually("every pool to be up", func() bool {
		list, err := w.admin.Resource(pools).Namespace(w.name).List(w.Context(), metav1.ListOptions{})
		w.must(err)
		for _, pool := range list.Items {
			payloads := w.operator.Payloads(tree.String(pool.Object, "spec", "clusterName"), pool.GetName())
			if !isAtRest(pool.Object) || len(payloads) != 2 || slices.Contains(payloads, "") {
				return false
			}
		}
		return len(list.Items) > 0
	})
}

// isAtRest reports whether the operator has made the last of its writes about a pool's machines.
func isAtRest(pool tree.Map) bool {
	isBusy := func(condition any) bool {
		name, status := tree.String(condition, "type"), tree.String(condition, "status")
		hasMachines := tree.String(condition, "reason") != "NotFound"
		return strings.HasPrefix(name, "Updating") && status == "True" ||
			name == "AllMachinesReady" && hasMachines && status != "True" || name == "ValidGeneratedPayload" && status != "True"
	}
	return tree.String(pool, "status", "version") != "" && !slices.ContainsFunc(tree.List(pool, "status", "conditions"), isBusy)
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// getIn returns a live object, or nil.
func (w *world) getIn(resource schema.GroupVersionResource, namespace, name string) tree.Map {
	w.Helper()
	object, err := w.admin.Resource(resource).Namespace(namespace).Get(w.Context(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	w.must(err)
	return object.Object
}

func (w *world) exists(resource schema.GroupVersionResource, name string) bool {
	return w.getIn(resource, w.name, name) != nil
}

// field returns a field of a live object as text, "" if it is absent. A Secret's values are decoded.
func (w *world) field(resource schema.GroupVersionResource, name, path string) string {
	w.Helper()
	namespace, name, elsewhere := strings.Cut(name, "/")
	if !elsewhere {
		namespace, name = w.name, namespace
	}
	value := tree.Get(w.getIn(resource, namespace, name), tree.ParsePath(path)...)
	text, isString := value.(string)
	if decoded, err := base64.StdEncoding.DecodeString(text); isString && resource == secrets && strings.HasPrefix(path, "data") && err == nil {
		return string(decoded)
	} else if isString {
		return text
	}
	return tree.JSON(value)
}

func (w *world) expect(resource schema.GroupVersionResource, name, path, want string) {
	w.Helper()
	if got := w.field(resource, name, path); got != want {
		w.Fatalf("%s %s is %q, want %q", name, path, got, want)
	}
}

func (w *world) await(resource schema.GroupVersionResource, name, path, want string) {
	w.Helper()
	w.eventually(fmt.Sprintf("%s %s to be %q", name, path, want), func() bool { return w.field(resource, name, path) == want })
}

func (w *world) awaitCondition(resource schema.GroupVersionResource, name, condition, want string) {
	w.Helper()
	w.eventually(fmt.Sprintf("%s of %s to be %s", condition, name, want), func() bool {
		return slices.ContainsFunc(tree.List(w.getIn(resource, w.name, name), "status", "conditions"), func(found any) bool {
			return tree.String(found, "type") == condition && tree.String(found, "status") == want
		})
	})
}

// edit changes a live object as a person with kubectl would.
func (w *world) edit(resource schema.GroupVersionResource, name, patch string) {
	w.Helper()
	namespace, name, elsewhere := strings.Cut(name, "/")
	if !elsewhere {
		namespace, name = w.name, namespace
	}
	_, err := w.admin.Resource(resource).Namespace(namespace).Patch(w.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: "kubectl-patch"})
	w.must(err)
}

func (w *world) delete(resource schema.GroupVersionResource, name string) {
	w.Helper()
	w.must(w.admin.Resource(resource).Namespace(w.name).Delete(w.Context(), name, metav1.DeleteOptions{}))
}

// apply applies manifests with kubectl, client-side, into the test's namespace.
func (w *world) apply(manifests ...string) {
	w.Helper()
	command := w.kubectl("apply", "--validate=false", "-f", "-")
	command.Stdin = strings.NewReader("---\n{apiVersion: v1, kind: Namespace, metadata: {name: " + w.name + "}}\n---\n" + strings.Join(manifests, "\n---\n"))
	if out, err := command.CombinedOutput(); err != nil {
		w.Fatalf("kubectl apply: %v\n%s", err, out)
	}
}

func (w *world) eventually(what string, condition func() bool) {
	w.Helper()
	for deadline := time.Now().Add(max(90*time.Second, w.patience)); !condition(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.Fatalf("timed out waiting for %s; status:\n%s", what, w.gitsync(0, "status"))
		}
	}
}

func (w *world) expectRollouts(want map[string]int) {
	w.Helper()
	for pool, count := range want {
		if got := w.operator.Rollouts(pool); got != count {
			w.Fatalf("%s rolled %d times, want %d", pool, got, count)
		}
	}
}

func (w *world) writes() []testenv.Request {
	return slices.DeleteFunc(w.proxy.Take(), func(request testenv.Request) bool { return !request.Writes() })
}

// expectIdle checks that another sync finds nothing to do, and writes nothing but the news of a stage whose health
// was unknown.
func (w *world) expectIdle() {
	w.Helper()
	instance := w.name + ".instance"
	awaitedOperator := strings.Contains(w.field(configMaps, "gitsync/"+instance, "data[record]"), `"standing":"unknown"`)
	w.proxy.Take()
	planned := w.sync(0)
	writes := slices.DeleteFunc(w.writes(), func(write testenv.Request) bool { return awaitedOperator && strings.HasSuffix(write.Path, instance) })
	if len(planned.Changes)+len(writes) > 0 {
		w.Fatalf("an idle sync planned %+v and wrote %v", planned.Changes, writes)
	}
}
