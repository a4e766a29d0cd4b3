package e2e

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gitsync-hcp/gitsync/internal/output/status"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
	"github.com/gitsync-hcp/gitsync/test/standin"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

var agentProfile = "inPlace: {preflight: false, agent: {image: 'registry.example.com/agent@sha256:" + strings.Repeat("a", 64) + "', soak: 0s}}"

// agentFleet is a KubeVirt cluster "kv" whose Nodes each run a real agent on a host root of their own.
type agentFleet struct {
	*world
	guest   *hosted
	service *service
	hosts   []*testenv.NodeHost
}

// newAgentFleet brings the cluster up, and then turns the agent on unless the profile has already.
func newAgentFleet(t *testing.T, nodes int, profile string) *agentFleet {
	f := &agentFleet{world: newWorld(t)}
	f.guest = f.startHosted()
	f.addKubeVirtCluster()
	f.Replace("clusters/kv/workers.yaml", "replicas: 2", fmt.Sprint("replicas: ", nodes))
	f.profile(profile)
	f.bringUp(standin.Options{Kubeconfig: f.guest.Kubeconfig})
	f.profile(agentProfile)
	f.Commit("turn the agent on")
	f.service = f.run()
	for range nodes {
		f.addNode()
	}
	f.awaitAgents()
	return f
}

func (f *agentFleet) addNode(edits ...func(*corev1.Node)) {
	name, host := fmt.Sprint("node-", len(f.hosts)), testenv.NewNodeHost(f.T)
	host.Write(f.T, testenv.NodePullSecret, []byte(f.credential("first")))
	f.guest.join("kv", "kv-workers", name, edits...)
	testenv.StartAgent(f.T, f.guest.APIServer, name, host)
	f.hosts = append(f.hosts, host)
}

func (f *agentFleet) awaitAgents() {
	f.Helper()
	f.service.awaitText("/metrics", fmt.Sprintf(`gitsync_agent_nodes{cluster="%s/kv",pool="kv-workers",state="done"} %d`+"\n", f.name, len(f.hosts)))
}

func (f *agentFleet) awaitFile(path, content string) {
	f.Helper()
	f.eventually(path+" on every node", func() bool {
		return !slices.ContainsFunc(f.hosts, func(host *testenv.NodeHost) bool { return !bytes.Contains(host.Read(f.T, path), []byte(content)) })
	})
}

// GITSYNC_TEST_NODES sets the size of the pool.
func TestTheAgentDeliversAFirstCAWithoutARollout(t *testing.T) {
	nodes, err := strconv.Atoi(cmp.Or(os.Getenv("GITSYNC_TEST_NODES"), "10"))
	if err != nil {
		t.Fatal(err)
	}
	f := newAgentFleet(t, nodes, "")
	ca := string(testenv.NewCA(t))
	f.Write("clusters/kv/trust.yaml", f.manifest("ConfigMap", "kv-trust", "ca-bundle.crt", ca))
	f.addToSpec("clusters/kv/cluster.yaml", "additionalTrustBundle: {name: kv-trust}")
	if pool := f.plan(0, "plan", "--live").expectPool("kv-workers", plan.Patch, ""); !pool.StockRollout || pool.Nodes != nodes {
		t.Fatalf("the pool is %+v", pool)
	}
	f.Commit("add a CA")
	began := time.Now()
	f.awaitFile(testenv.NodeTrustBundle, ca)
	f.awaitAgents()
	t.Logf("%d of %d nodes had the CA %s after the commit", nodes, nodes, time.Since(began).Round(100*time.Millisecond))
	f.expect(clusters, "kv", "spec.additionalTrustBundle", "")
	f.expectText(f.service.awaitState("kv", status.Partial).PartlyDelivered[0].Lacking, "control plane")

	restarts := len(f.hosts[0].Restarts(t))
	f.addNode()
	f.awaitFile(testenv.NodeTrustBundle, ca)
	f.expectRollouts(map[string]int{"kv-workers": 0})
	list, err := f.guest.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{FieldSelector: "spec.unschedulable=true"})
	if f.must(err); len(list.Items) > 0 {
		t.Errorf("%d Nodes were cordoned", len(list.Items))
	}

	// The nodes keep the CA for as long as the field is not live: through an empty revision, and while a requested rollout waits.
	f.Remove("clusters")
	f.service.awaitCommit(f.Commit("nothing"))
	f.service.awaitText("/status.json", "partlyDelivered")
	f.Git("revert", "--no-edit", "HEAD")
	f.profile(agentProfile + "\nrollouts: {approval: required}")
	f.Replace("clusters/kv/cluster.yaml", "metadata:\n", "metadata:\n  annotations: {gitsync.hcp/delivery: rollout}\n")
	f.Commit("ask for the rollout")
	if cluster := f.service.awaitState("kv", status.Waiting); len(cluster.PartlyDelivered) != 1 || len(f.hosts[0].Restarts(t)) != restarts {
		t.Fatalf("the cluster is %+v, and a node had %v", cluster, f.hosts[0].Restarts(t))
	}
	f.Git("revert", "--no-edit", "HEAD")
	f.service.awaitState("kv", status.Partial)

	// Without the agent, the withheld field needs its rollout.
	f.profile("")
	f.plan(0, "plan", "--live").expectPool("kv-workers", plan.Replace, plan.Now)
	f.Commit("turn the agent off")
	f.await(clusters, "kv", "spec.additionalTrustBundle.name", "kv-trust")
	f.service.awaitState("kv", status.InSync)
	f.eventually("the agent to be removed", func() bool {
		sets, err := f.guest.AppsV1().DaemonSets("gitsync-agent").List(t.Context(), metav1.ListOptions{})
		return err == nil && len(sets.Items) == 0
	})
	f.expectRollouts(map[string]int{"kv-workers": 1})
}

func TestTheAgentDeliversEveryKindOfChange(t *testing.T) {
	f := newAgentFleet(t, 2, agentProfile)
	// A cluster that was made with the agent on has a placeholder, so its first CA reaches the control plane too.
	f.expect(clusters, "kv", "spec.additionalTrustBundle.name", "kv-gitsync-trust")
	ca, registryCA := string(testenv.NewCA(t)), string(testenv.NewCA(t))
	const key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA new@example.com"
	f.Write("clusters/kv/sources.yaml", strings.Join([]string{
		f.manifest("ConfigMap", "kv-trust", "ca-bundle.crt", ca),
		f.manifest("ConfigMap", "kv-registry-ca", "apps.example.com..5000", registryCA),
		f.manifest("Secret", "kv-ssh", "id_rsa.pub", key),
		f.manifest("ConfigMap", "kv-mirrors", "config", `{"apiVersion":"config.openshift.io/v1","kind":"ImageDigestMirrorSet","metadata":{"name":"m"},`+
			`"spec":{"imageDigestMirrors":[{"source":"pool.example.com","mirrors":["pool-mirror.example.com"]}]}}`),
	}, "---\n"))
	f.addToSpec("clusters/kv/cluster.yaml", `additionalTrustBundle: {name: kv-trust}
sshKey: {name: kv-ssh}
configuration: {image: {additionalTrustedCA: {name: kv-registry-ca}}}
imageContentSources: [{source: apps.example.com, mirrors: [apps-mirror.example.com]}]`)
	f.addToSpec("clusters/kv/workers.yaml", "config: [{name: kv-mirrors}]")
	f.Write("clusters/kv/pull-secret.yaml", f.pullSecret("kv-pull-v2", "second"))
	f.Replace("clusters/kv/cluster.yaml", "kv-pull-secret", "kv-pull-v2")
	f.Commit("everything at once")

	const dropIn = "/etc/containers/registries.conf.d/99-gitsync.conf"
	f.awaitFile(testenv.NodeTrustBundle, ca)
	f.awaitFile(testenv.NodePullSecret, encode("robot:password-second"))
	f.awaitFile(testenv.NodeSSHKeys, key)
	f.awaitFile("/etc/containers/certs.d/apps.example.com:5000/gitsync.crt", registryCA)
	f.awaitFile(dropIn, "apps-mirror.example.com")
	f.awaitFile(dropIn, "pool-mirror.example.com")
	f.expectPayload("kv", "kv-workers", f.credential("second")+ca)
	f.eventually("gitsync to see the payloads", func() bool {
		return !slices.ContainsFunc(f.service.cluster("kv").Rotations, func(r status.Rotation) bool { return !r.Revocable })
	})
	cluster := f.service.awaitState("kv", status.Partial)
	if len(cluster.PartlyDelivered) != 4 || len(cluster.Rotations) != 2 || !cluster.Rotations[0].Revocable || !cluster.Rotations[1].Revocable {
		t.Fatalf("the cluster is %+v", cluster)
	}
	f.gitsync(0, "drift")
	f.expectRollouts(map[string]int{"kv-workers": 0})

	// What is withheld goes live with the next rollout, and costs none of its own.
	f.Replace("clusters/kv/workers.yaml", "cores: 4", "cores: 8")
	f.Commit("more cores")
	f.await(clusters, "kv", "spec.sshKey.name", "kv-ssh")
	f.await(pools, "kv-workers", "spec.config[0].name", "kv-mirrors")
	f.service.awaitState("kv", status.InSync)
	f.expectRollouts(map[string]int{"kv-workers": 1})

	// A new key in the same Secret waits beside the live one.
	f.Replace("clusters/kv/sources.yaml", "new@example.com", "newer@example.com")
	f.Commit("another key")
	f.awaitFile(testenv.NodeSSHKeys, "newer@example.com")
	f.expect(secrets, "kv-ssh", "data[id_rsa.pub]", key)
	f.expectRollouts(map[string]int{"kv-workers": 1})

	f.hosts[0].Break(t, "systemctl restart")
	f.hosts[1].Break(t, "systemctl restart")
	f.Write("clusters/kv/sources.yaml", strings.Replace(f.Read("clusters/kv/sources.yaml"), strconv.Quote(ca), strconv.Quote(ca+registryCA), 1))
	f.Commit("a CA that the canary fails on")
	if pool := f.service.awaitState("kv", status.Failed).Agent[0]; !pool.Halted {
		t.Fatalf("the pool is %+v", pool)
	}
}

func TestTheAgentWritesThePullSecretWhereTheSyncerDoesNotRun(t *testing.T) {
	f := newAgentFleet(t, 1, "")
	f.guest.installSyncer()
	f.addNode(func(node *corev1.Node) { delete(node.Labels, "hypershift.openshift.io/nodepool-globalps-enabled") })
	f.awaitAgents()
	labelled, older := f.hosts[0], f.hosts[1]

	f.Write("clusters/kv/pull-secret.yaml", f.pullSecret("kv-pull-secret", "second"))
	f.Commit("rotate")
	isRotated := func(host *testenv.NodeHost) bool {
		return bytes.Contains(host.Read(t, testenv.NodePullSecret), []byte(encode("robot:password-second")))
	}
	f.eventually("the pull secret on the Node without the label", func() bool { return isRotated(older) })
	f.service.awaitText("/status.json", "global-pull-secret-syncer to write the pull secret on node node-0")
	if isRotated(labelled) {
		t.Fatal("the agent wrote the file that the syncer owns")
	}
	labelled.Write(t, testenv.NodePullSecret, []byte(f.credential("second")))
	f.awaitAgents()
}

func TestTheAgentRemovesItsFilesOnceTheRolloutHasReplacedThem(t *testing.T) {
	const dropIn = "/etc/containers/registries.conf.d/99-gitsync.conf"
	f := newAgentFleet(t, 2, "")
	f.addToSpec("clusters/kv/cluster.yaml",
		"imageContentSources: [{source: apps.example.com, mirrors: [apps-mirror.example.com]}]")
	f.Commit("add a mirror")
	f.awaitFile(dropIn, "apps-mirror.example.com")
	f.awaitAgents()

	// While the rollout waits, the drop-in is all that the nodes know of the mirror.
	const off = "inPlace: {preflight: false, agent: {soak: 0s, timeout: 20s}}"
	f.profile(off + "\nrollouts: {approval: required}")
	f.Commit("turn the agent off")
	f.service.awaitText("/status.json", "waiting for the rollout that gives the nodes")
	f.awaitFile(dropIn, "apps-mirror.example.com")

	f.guest.join("kv", "kv-workers", "unreachable")
	f.profile(off)
	f.Commit("let the pool roll")
	f.service.awaitText("/status.json", "its files may remain on node unreachable,")
	sets, err := f.guest.AppsV1().DaemonSets("gitsync-agent").List(t.Context(), metav1.ListOptions{})
	if f.must(err); len(sets.Items) > 0 {
		t.Error("the DaemonSet is still there")
	}
	for i, host := range f.hosts {
		if host.Read(t, dropIn) != nil {
			t.Errorf("node %d still has the drop-in", i)
		}
	}
	f.service.awaitState("kv", status.InSync)
	f.expectText(f.gitsync(0, "status"), "its files may remain on node unreachable,")

	f.must(f.guest.CoreV1().Nodes().Delete(t.Context(), "unreachable", metav1.DeleteOptions{}))
	f.addToSpec("clusters/kv/workers.yaml", "nodeLabels: {example.com/tier: gold}")
	f.Commit("any change to the cluster")
	f.eventually("the note to go with the Node", func() bool { return len(f.service.cluster("kv").Agent) == 0 })
}
