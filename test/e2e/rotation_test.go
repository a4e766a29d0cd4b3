package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/output/status"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
	"github.com/gitsync-hcp/gitsync/test/standin"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

const pullSecretKey = "data[.dockerconfigjson]"

func withBothOperators(t *testing.T, test func(t *testing.T, options standin.Options)) {
	t.Parallel()
	for _, old := range []bool{true, false} {
		t.Run(fmt.Sprint("old=", old), func(t *testing.T) { test(t, standin.Options{Old: old}) })
	}
}

func (w *world) expectPayload(cluster, pool, want string) {
	w.Helper()
	w.eventually("both ignition-server pods to serve the new content", func() bool { return slices.Equal(w.operator.Payloads(cluster, pool), []string{want, want}) })
}

// expectStages checks the latest rotation of cluster a: its source, copy, boot payload and running nodes.
func (w *world) expectStages(want ...status.StageState) status.Rotation {
	w.Helper()
	rotations := w.status("a").Rotations
	last := rotations[len(rotations)-1]
	got := []status.StageState{last.Source.State, last.Copy.State, last.BootPayload.State, last.Nodes.State}
	if !slices.Equal(got, want) {
		w.Fatalf("the stages are %v, want %v: %+v", got, want, rotations)
	}
	return last
}

// nextSecond parts what came before from what follows, since objects have their times in whole seconds.
func nextSecond() { time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second))) }

// tokens returns the boot tokens of cluster a.
func (w *world) tokens() string {
	out, err := w.kubectl("get", "secrets", "-n", w.name+"-a", "-o", `jsonpath={range .items[?(@.data.token)]}{.metadata.name} {.data}{end}`).Output()
	w.must(err)
	return string(out)
}

func TestRotationReachesNewNodesAndRollsNone(t *testing.T) {
	withBothOperators(t, func(t *testing.T, options standin.Options) {
		w := newWorld(t, "a")
		identity, recipient := testenv.NewAgeKey(t)
		w.secret = append(w.secret, identity)
		oldCA, newCA := string(testenv.NewCA(t)), string(testenv.NewCA(t))
		write := func(generation, bundle string) {
			w.Write("clusters/a/pull-secret.yaml", testenv.EncryptYAML(t, recipient, w.pullSecret("a-pull-secret", generation)))
			w.Write("clusters/a/trust.yaml", w.manifest("ConfigMap", "a-trust", "ca-bundle.crt", bundle))
		}
		write("first", oldCA)
		w.addToSpec("clusters/a/cluster.yaml", "additionalTrustBundle: {name: a-trust}")
		w.commitAndSync(2).expectProblem("DecryptionFailed", "never applied")
		if w.exists(secrets, "a-pull-secret") {
			t.Fatal("ciphertext was applied")
		}

		write("first", oldCA)
		if pool := w.plan(0, "plan").pool("a-web"); pool.Certain || pool.Action != plan.Patch {
			t.Fatalf("without keys, encrypting again gives %+v", pool)
		}
		w.environment = append(w.environment, "SOPS_AGE_KEY="+identity)
		if changes := w.plan(0, "plan").Changes; len(changes) > 0 {
			t.Fatalf("with keys, encrypting again gives %+v", changes)
		}
		w.bringUp(options)

		write("second", oldCA+newCA)
		planned := w.commitAndSync(0, "--wait")
		planned.expectPool("a-web", plan.Patch, "")
		planned.expectProblem("NotDeliveredToNodes", "running nodes")
		for _, pool := range []string{"a-web", "a-batch"} {
			w.expectPayload("a", pool, w.credential("second")+oldCA+newCA)
		}
		if rotation := w.expectStages(status.Done, status.Done, status.Done, status.NotReachable); rotation.Revocable {
			t.Error("the old content counts as revocable, though running nodes have it")
		}
		w.expectIdle()
		w.expectRollouts(map[string]int{"a-web": 0, "a-batch": 0})
		if restarts := w.operator.Restarts("a"); restarts != 2 {
			t.Errorf("%d ignition-server pods were replaced, want each of two once", restarts)
		}
	})
}

func TestALaterRolloutCompletesARotation(t *testing.T) {
	w := newWorld(t, "a")
	w.bringUpHosted(standin.Options{})
	w.Write("clusters/a/trust.yaml", w.manifest("ConfigMap", "a-trust", "ca-bundle.crt", string(testenv.NewCA(t))))
	w.addToSpec("clusters/a/cluster.yaml", "additionalTrustBundle: {name: a-trust}")
	w.commitAndSync(0, "--wait")
	nextSecond()
	w.Write("clusters/a/trust.yaml", w.manifest("ConfigMap", "a-trust", "ca-bundle.crt", string(testenv.NewCA(t))))
	w.commitAndSync(0, "--wait")
	w.expectStages(status.Done, status.Done, status.Done, status.NotReachable)

	w.operator.Hold("a-web", true)
	w.Replace("clusters/a/web.yaml", "m6i.large", "m7i.large")
	w.commitAndSync(0)
	w.expectText(w.expectStages(status.Done, status.Done, status.Done, status.Pending).Nodes.Message, "a-web: waits for its rollout")
	w.operator.Hold("a-web", false)
	w.sync(0, "--wait")
	w.expectText(w.expectStages(status.Done, status.Done, status.Done, status.NotReachable).Nodes.Message, "pool a-batch")

	w.Replace("clusters/a/batch.yaml", "c6i.xlarge", "c7i.xlarge")
	w.commitAndSync(0, "--wait")
	if !w.expectStages(status.Done, status.Done, status.Done, status.Done).Revocable {
		t.Error("the old CA does not count as revocable, though every node is newer")
	}
}

func TestACorrectedKeyReachesTheCopy(t *testing.T) {
	withBothOperators(t, func(t *testing.T, options standin.Options) {
		w := newWorld(t, "a")
		ca := string(testenv.NewCA(t))
		w.addToSpec("clusters/a/cluster.yaml", `configuration: {oauth: {identityProviders: [{name: sso, type: OpenID,
  openID: {clientID: a, clientSecret: {name: sso}, issuer: "https://sso.example.com", ca: {name: sso-ca}}}]}}`)
		w.Write("clusters/a/sso.yaml", w.manifest("Secret", "sso", "clientSecret", "secret"))
		w.startOperator(options)
		w.apply(w.manifest("ConfigMap", "sso-ca", "wrong-key", ca), w.Read("clusters/a/sso.yaml"), w.Read("clusters/a/cluster.yaml"),
			w.Read("clusters/a/pull-secret.yaml"), w.Read("clusters/a/ssh-key.yaml"))
		w.await(configMaps, w.name+"-a/sso-ca", "data[wrong-key]", ca)

		w.Write("clusters/a/sso-ca.yaml", w.manifest("ConfigMap", "sso-ca", "ca.crt", ca))
		w.commitAndSync(0, "--wait")
		for _, name := range []string{"sso-ca", w.name + "-a/sso-ca"} {
			w.expect(configMaps, name, "data", fmt.Sprintf(`{"ca.crt":%q}`, ca))
		}
	})
}

func TestTokensAreLeftAloneWhileTheCopyIsStale(t *testing.T) {
	w := newWorld(t, "a")
	w.bringUp(standin.Options{Old: true})
	before := w.tokens()
	w.edit(clusters, "a", `{"spec":{"pausedUntil":"true"}}`)
	w.Write("clusters/a/pull-secret.yaml", w.pullSecret("a-pull-secret", "second"))
	w.commitAndSync(0)
	w.expectText(w.expectStages(status.Done, status.Pending, status.Pending, status.NotReachable).Copy.Message, "paused")

	w.operator.Fail("a", "ValidConfiguration")
	w.edit(clusters, "a", `{"spec":{"pausedUntil":null}}`)
	w.eventually("the condition", func() bool { return strings.Contains(w.field(clusters, "a", "status.conditions"), "ValidationFailed") })
	w.sync(0)
	w.expectText(w.gitsync(0, "status"), "configuration is invalid")
	if w.tokens() != before || w.operator.Restarts("a") != 0 {
		t.Fatal("a token was patched, or a pod restarted, while the copy was stale")
	}

	w.operator.Fail("a", "")
	w.sync(0, "--wait")
	w.expectPayload("a", "a-web", w.credential("second"))
}

func TestASecretThatChangesOutsideGitIsFollowed(t *testing.T) {
	w := newWorld(t, "a")
	w.Remove("clusters/a/pull-secret.yaml")
	w.apply(w.pullSecret("a-pull-secret", "first"))
	w.bringUp(standin.Options{Old: true})
	w.run().awaitText("/readyz", "ok")
	w.apply(w.pullSecret("a-pull-secret", "second"))
	w.expectPayload("a", "a-web", w.credential("second"))
	w.expect(secrets, "a-pull-secret", "metadata.labels", "")
}

func TestTheRemedyResumesAfterAKillAtEveryStep(t *testing.T) {
	w := newWorld(t, "a")
	w.bringUp(standin.Options{})
	w.Write("clusters/a/pull-secret.yaml", w.pullSecret("a-pull-secret", "second"))
	w.Commit("rotate")

	// Each process gets as far as one write.
	for finished, attempts := false, 0; !finished; attempts++ {
		if attempts > 50 {
			t.Fatal("the remedy repeats a write, and never gets past it")
		}
		process := w.command(t.Context(), "sync", "--wait", "--timeout", "1m")
		var written atomic.Bool
		started := make(chan struct{})
		w.proxy.SetHook(func(request testenv.Request, answered bool) bool {
			if <-started; request.Writes() && answered {
				_ = process.Process.Kill()
			}
			return request.Writes() && !answered && written.Swap(true)
		})
		w.must(process.Start())
		close(started)
		finished = process.Wait() == nil
	}
	w.proxy.SetHook(nil)
	w.expectPayload("a", "a-web", w.credential("second"))
	if restarts := w.operator.Restarts("a"); restarts != 2 {
		t.Errorf("%d pods were replaced, want 2", restarts)
	}
}

func TestTheRemedyCanStandDown(t *testing.T) {
	w := newWorld(t, "a")
	w.bringUp(standin.Options{})
	w.profile("inPlace: {preflight: false, refreshBootPayload: false}")
	w.Write("clusters/a/pull-secret.yaml", w.pullSecret("a-pull-secret", "second"))
	before := w.tokens()
	w.commitAndSync(0, "--wait").expectProblem("BootPayloadStale", "new nodes")
	w.expectStages(status.Done, status.Done, status.NotReachable, status.NotReachable)

	w.apply(`{apiVersion: v1, kind: Secret, metadata: {name: next-generation, namespace: ` + w.name + `-a,
  annotations: {hypershift.openshift.io/ignition-config: "true", hypershift.openshift.io/ignition-token-expiration-timestamp: never}}, stringData: {digest: other}}`)
	w.profile("")
	w.commitAndSync(0, "--wait")
	w.expectText(w.expectStages(status.Done, status.Done, status.Unverified, status.NotReachable).BootPayload.Message, "layout")
	if w.tokens() != before || w.operator.Restarts("a") != 0 {
		t.Fatal("a token was patched, or a pod restarted")
	}
}

func TestEditsThatMeanNothingRollNothing(t *testing.T) {
	w := newWorld(t, "a")
	const mirrors = "apiVersion: config.openshift.io/v1\nkind: ImageDigestMirrorSet\nmetadata: {name: m}\nspec: {imageDigestMirrors: [{source: a.example.com, mirrors: [b.example.com]}]}\n"
	w.Write("clusters/a/kubelet.yaml", w.manifest("ConfigMap", "a-kubelet", "config", mirrors))
	w.bringUp(standin.Options{})
	key := w.field(secrets, "a-ssh-key", "data[id_rsa.pub]")

	w.Write("clusters/a/kubelet.yaml", w.manifest("ConfigMap", "a-kubelet", "config", "# a comment\n"+mirrors))
	w.Write("clusters/a/ssh-key.yaml", w.manifest("Secret", "a-ssh-key", "id_rsa.pub", key+"\n"))
	if pool := w.commitAndSync(0).expectPool("a-web", plan.None, ""); !pool.StockRollout {
		t.Fatalf("the pool is %+v", pool)
	}
	w.expect(configMaps, "a-kubelet", "data[config]", mirrors)
	w.expect(secrets, "a-ssh-key", "data[id_rsa.pub]", key)
	w.gitsync(0, "drift")
	w.expectIdle()

	// An edit of the kept bytes is drift, so putting Git's in their place needs approval.
	w.edit(secrets, "a-ssh-key", `{"stringData":{"id_rsa.pub":"ssh-ed25519 another"}}`)
	w.sync(0).expectPool("a-web", plan.Replace, plan.Approval)
}
