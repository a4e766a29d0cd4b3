package standin_test

import (
	"encoding/base64"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/test/fixtures"
	"github.com/gitsync-hcp/gitsync/test/standin"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

// These tests keep the stand-in awkward, in the ways that no test of gitsync would miss if it ceased to be.

// bench is a stand-in in a namespace of its own, with the cluster "a" and its pool "web".
type bench struct {
	*testing.T
	operator *standin.Operator
	client   dynamic.Interface
}

func newBench(t *testing.T, server *testenv.APIServer, options standin.Options, clusterSpec, poolSpec string) bench {
	options.Namespace = strings.ToLower(t.Name()[strings.LastIndex(t.Name(), "/")+1:])
	operator, stop := standin.Start(server.Config, options)
	t.Cleanup(stop)
	b := bench{t, operator, dynamic.NewForConfigOrDie(server.Config)}
	const common = "pullSecret: {name: pull}, release: {image: 'release:4.18.9-multi'}, "
	b.create(standin.Namespaces, "Namespace", "", options.Namespace, "{}")
	b.create(standin.Secrets, "Secret", options.Namespace, "pull", "{stringData: {.dockerconfigjson: pull.}}")
	b.create(standin.ConfigMaps, "ConfigMap", options.Namespace, "ca1", "{data: {ca-bundle.crt: first}}")
	b.create(standin.ConfigMaps, "ConfigMap", options.Namespace, "ca2", "{data: {ca-bundle.crt: second}}")
	b.create(standin.HostedClusters, "HostedCluster", options.Namespace, "a", "{spec: {"+common+clusterSpec+"}}")
	b.create(standin.NodePools, "NodePool", options.Namespace, "web",
		"{spec: {clusterName: a, replicas: 1, "+common+poolSpec+"}}")
	b.await("the pool", func() bool {
		hasPayloads := !slices.Contains(operator.Payloads("a", "web"), "")
		return hasPayloads && b.condition("UpdatingVersion")["status"] == "False"
	})
	return b
}

func (b bench) must(_ any, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b bench) create(resource schema.GroupVersionResource, kind, namespace, name, content string) {
	object := &unstructured.Unstructured{Object: fixtures.Decode(content)}
	object.SetGroupVersionKind(resource.GroupVersion().WithKind(kind))
	object.SetName(name)
	b.must(b.client.Resource(resource).Namespace(namespace).Create(b.Context(), object, metav1.CreateOptions{}))
}

func (b bench) editSpec(resource schema.GroupVersionResource, name, spec string) {
	patch := []byte(tree.JSON(fixtures.Decode("spec: " + spec)))
	client := b.client.Resource(resource).Namespace(b.operator.Namespace)
	b.must(client.Patch(b.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{}))
}

func (b bench) get(resource schema.GroupVersionResource, namespace, name, path string) any {
	object, err := b.client.Resource(resource).Namespace(namespace).Get(b.Context(), name, metav1.GetOptions{})
	b.must(nil, err)
	return tree.Get(object.Object, tree.ParsePath(path)...)
}

func (b bench) expect(resource schema.GroupVersionResource, name, path string, want any) {
	b.Helper()
	if got := b.get(resource, b.operator.Namespace, name, path); got != want {
		b.Errorf("%s of %s is %v, want %v", path, name, got, want)
	}
}

func (b bench) condition(name string) tree.Map {
	for _, condition := range tree.List(b.get(standin.NodePools, b.operator.Namespace, "web", "status.conditions")) {
		if tree.String(condition, "type") == name {
			return tree.Object(condition)
		}
	}
	return nil
}

func (b bench) await(what string, done func() bool) {
	b.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.Fatal("timed out waiting for " + what)
		}
	}
}

func TestTheStandIn(t *testing.T) {
	server := testenv.NewAPIServer(t)
	crds := envtest.CRDInstallOptions{CRDs: append(standin.AnyPlatformCRDs(), standin.CRDsOf("4.21")...)}
	if _, err := envtest.InstallCRDs(server.Config, crds); err != nil {
		t.Fatal(err)
	}
	for name, test := range map[string]func(*testing.T, *testenv.APIServer){
		"respelling": testRespelling, "releases": testReleases, "writes": testOrderOfWrites,
		"mirrors": testMirrors, "late-cas": testLateCAs, "pause": testPause,
	} {
		t.Run(name, func(t *testing.T) { test(t, server) })
	}
}

func testRespelling(t *testing.T, server *testenv.APIServer) {
	b := newBench(t, server, standin.Options{}, "platform: {type: KubeVirt}, configuration: {image: {}}",
		"nodeDrainTimeout: 5m, nodeLabels: {}, platform: {kubevirt: {compute: {memory: 16384Mi}}}")
	b.expect(standin.NodePools, "web", "spec.nodeDrainTimeout", "5m0s")
	b.expect(standin.NodePools, "web", "spec.nodeLabels", nil)
	b.expect(standin.NodePools, "web", "spec.platform.kubevirt.compute.memory", "16Gi")
	b.expect(standin.HostedClusters, "a", "spec.configuration.image.additionalTrustedCA.name", "")
	b.expect(standin.HostedClusters, "a", "spec.secretEncryption.aescbc.activeKey.name", "a-etcd-encryption-key")
	encoded := b.get(standin.Secrets, b.operator.Namespace, "a-etcd-encryption-key", "data.key")
	if key, _ := base64.StdEncoding.DecodeString(tree.String(encoded)); len(key) != 32 {
		t.Errorf("the etcd key has %d bytes", len(key))
	}

	// A spelling that is put back stays, and rolls nothing.
	b.editSpec(standin.NodePools, "web", "{replicas: 2, platform: {kubevirt: {compute: {memory: 16384Mi}}}}")
	b.await("two machines", func() bool { return b.operator.Census("web").New == 2 })
	b.expect(standin.NodePools, "web", "spec.platform.kubevirt.compute.memory", "16384Mi")
	if rollouts := b.operator.Rollouts("web"); rollouts != 0 {
		t.Errorf("the pool rolled %d times", rollouts)
	}
}

func testReleases(t *testing.T, server *testenv.APIServer) {
	for name, c := range map[string]struct {
		release  standin.Release
		newest   string
		rollouts int
	}{"old": {"4.18", "4.18", 1}, "recent": {"4.21", "4.21", 0}, "main": {standin.Main, "5.1", 0}} {
		t.Run(name, func(t *testing.T) {
			options := standin.Options{Release: c.release}
			b := newBench(t, server, options, "platform: {type: AWS}", "platform: {aws: {}}")
			published := b.get(standin.ConfigMaps, "hypershift", "supported-versions", "data.supported-versions")
			if !strings.HasPrefix(tree.String(published), `{"versions":["`+c.newest+`",`) {
				t.Errorf("it publishes %v", published)
			}
			b.editSpec(standin.NodePools, "web", "{replicas: 2, platform: {aws: {resourceTags: [{key: a, value: b}]}}}")
			b.await("two machines", func() bool { return b.operator.Census("web").New == 2 })
			if rollouts := b.operator.Rollouts("web"); rollouts != c.rollouts {
				t.Errorf("a tag rolled the pool %d times, want %d", rollouts, c.rollouts)
			}
		})
	}
}

func testOrderOfWrites(t *testing.T, server *testenv.APIServer) {
	b := newBench(t, server, standin.Options{}, "", "")
	namespace := b.operator.Namespace
	watch, err := b.client.Resource(standin.NodePools).Namespace(namespace).Watch(t.Context(), metav1.ListOptions{})
	b.must(nil, err)
	defer watch.Stop()
	const hash = "metadata.annotations[hypershift.openshift.io/nodePoolCurrentConfigVersion]"
	oldHash := b.get(standin.NodePools, namespace, "web", hash)
	b.editSpec(standin.NodePools, "web", "{release: {image: 'release:4.18.10-approved'}}")

	var seen []string
	for event := range watch.ResultChan() {
		pool := event.Object.(*unstructured.Unstructured).Object
		moment := tree.String(pool, "status", "version")
		if tree.Get(pool, tree.ParsePath(hash)...) != oldHash {
			moment += " new hash"
		}
		if strings.Contains(tree.JSON(pool["status"]), `"status":"True","type":"UpdatingVersion"`) {
			moment += " updating"
		}
		if seen = slices.Compact(append(seen, moment)); moment == "4.18.10 new hash" {
			break
		}
	}
	want := []string{
		"4.18.9", "4.18.9 updating", "4.18.9 new hash updating", "4.18.10 new hash updating", "4.18.10 new hash",
	}
	if !slices.Equal(seen, want) {
		t.Errorf("the pool went through %q, want %q", seen, want)
	}
}

func testMirrors(t *testing.T, server *testenv.APIServer) {
	b := newBench(t, server, standin.Options{}, "", "")
	b.editSpec(standin.HostedClusters, "a", `{pausedUntil: "true", imageContentSources: [{source: example.com}]}`)
	b.await("a missing ConfigMap", func() bool { return b.condition("ValidMachineConfig")["status"] == "False" })
	b.editSpec(standin.HostedClusters, "a", "{pausedUntil: null}")
	b.await("the rollout", func() bool { return b.operator.Rollouts("web") == 1 })
}

func testLateCAs(t *testing.T, server *testenv.APIServer) {
	b := newBench(t, server, standin.Options{LateCAs: time.Minute}, "additionalTrustBundle: {name: ca1}", "")
	b.editSpec(standin.HostedClusters, "a", "{additionalTrustBundle: {name: ca2}}")
	b.await("a new token whose payload has the old CA", func() bool {
		payloads := b.operator.Payloads("a", "web")
		return b.operator.Rollouts("web") == 1 && slices.Equal(payloads, []string{"pull.first", "pull.first"})
	})
}

func testPause(t *testing.T, server *testenv.APIServer) {
	b := newBench(t, server, standin.Options{ConfigurationHash: true}, "", "")
	b.editSpec(standin.NodePools, "web", `{pausedUntil: "true"}`)
	b.await("the pause", func() bool { return b.condition("ReconciliationActive")["status"] == "False" })
	config, template := b.condition("UpdatingConfig"), b.condition("UpdatingPlatformMachineTemplate")
	if tree.Int(template, "observedGeneration") >= tree.Int(config, "observedGeneration") {
		t.Errorf("the template's condition keeps up in a pause: %v, beside %v", template, config)
	}

	controlPlane := b.operator.Namespace + "-a"
	hash := func() any {
		return b.get(standin.ConfigMaps, controlPlane, "machine-config-server", "data.configuration-hash")
	}
	before := hash()
	b.editSpec(standin.HostedClusters, "a", "{configuration: {scheduler: {profile: NoScoring}}}")
	b.await("the control plane", func() bool { return hash() != before })
	pods := b.client.Resource(standin.Pods).Namespace(controlPlane)
	b.must(nil, pods.Delete(t.Context(), "ignition-server-0", metav1.DeleteOptions{}))
	b.await("a failure", func() bool { return b.condition("ValidGeneratedPayload")["reason"] == "InvalidConfig" })
	b.editSpec(standin.NodePools, "web", "{pausedUntil: null}")
	b.await("the payload to heal", func() bool { return b.condition("ValidGeneratedPayload")["status"] == "True" })
}
