package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

func TestPreflight(t *testing.T) {
	w := newWorld(t, "direct", "mirrored")
	registry, gone := testenv.NewRegistry(t, "robot", "first-password"), testenv.NewRegistry(t, "robot", "unused")
	gone.Close()
	registry.Push(t, "ocp/release:4.20.2-multi")
	w.secret = append(w.secret, encode("robot:wrong-password"), encode("robot:second-password"))
	rotate := func(password string) {
		for _, name := range []string{"direct", "mirrored"} {
			w.Write("clusters/"+name+"/pull-secret.yaml", w.manifest("Secret", name+"-pull-secret", ".dockerconfigjson", string(registry.PullSecret("robot", password))))
		}
	}
	for name, host := range map[string]string{"direct": registry.Host, "mirrored": gone.Host} {
		for _, file := range []string{"cluster", "web", "batch"} {
			w.Replace("clusters/"+name+"/"+file+".yaml", "quay.io/openshift-release-dev/ocp-release", host+"/ocp/release")
		}
		w.addToSpec("clusters/"+name+"/cluster.yaml", "additionalTrustBundle: {name: trust}")
	}
	w.addToSpec("clusters/mirrored/cluster.yaml", fmt.Sprintf("imageContentSources: [{source: '%s/ocp', mirrors: ['%s/ocp']}]", gone.Host, registry.Host))
	w.Write("clusters/trust.yaml", w.manifest("ConfigMap", "trust", "ca-bundle.crt", string(registry.CA)))
	w.profile("inPlace: {preflight: true}\nwaivers: [{code: PlaintextSecret, object: Secret/*/*}, {code: CertificateExpiring, object: ConfigMap/*/*}]")
	rotate("first-password")
	if problems := w.commitAndSync(0).Problems; len(problems) > 0 {
		t.Fatalf("an accepted pull secret gave %v", problems)
	}

	rotate("wrong-password")
	w.Commit("a typo")
	if problems := w.plan(0, "plan", "--live").Problems; slices.ContainsFunc(problems, func(p fleet.Problem) bool { return p.Code == "PullSecretRefused" }) {
		t.Fatal("plan asked the registry")
	}
	planned := w.sync(2)
	for _, name := range []string{"direct", "mirrored"} {
		planned.expectProblem("PullSecretRefused", name+"-pull-secret")
		w.expect(secrets, name+"-pull-secret", pullSecretKey, string(registry.PullSecret("robot", "first-password")))
	}

	registry.Close()
	rotate("second-password")
	w.commitAndSync(0).expectProblem("RegistryUnreachable", "cannot be reached")
	w.expect(secrets, "direct-pull-secret", pullSecretKey, string(registry.PullSecret("robot", "second-password")))
}

// As with OpenShift's own, anyone may pull the release image, and only its components need a credential.
func TestPreflightTriesWhatNodesMustPull(t *testing.T) {
	w := newWorld(t, "a")
	registry := testenv.NewRegistry(t, "robot", "first-password")
	component := registry.Host + "/ocp/components@" + registry.Push(t, "ocp/components:operator")
	registry.PushImage(t, "ocp/release:4.20.2-multi",
		testenv.ReleaseImage(t, map[string]string{"machine-config-operator": component}))
	registry.MakePublic("ocp/release")
	for _, file := range []string{"cluster", "web", "batch"} {
		w.Replace("clusters/a/"+file+".yaml", "quay.io/openshift-release-dev/ocp-release", registry.Host+"/ocp/release")
	}
	w.addToSpec("clusters/a/cluster.yaml", "additionalTrustBundle: {name: trust}")
	w.Write("clusters/trust.yaml", w.manifest("ConfigMap", "trust", "ca-bundle.crt", string(registry.CA)))
	w.profile("inPlace: {preflight: true}\n" +
		"waivers: [{code: PlaintextSecret, object: Secret/*/*}, {code: CertificateExpiring, object: ConfigMap/*/*}]")
	w.secret = append(w.secret, encode("robot:first-password"), encode("robot:wrong-password"))
	rotate := func(content string) {
		w.Write("clusters/a/pull-secret.yaml", w.manifest("Secret", "a-pull-secret", ".dockerconfigjson", content))
	}
	good, wrong := string(registry.PullSecret("robot", "first-password")), string(registry.PullSecret("robot", "wrong-password"))

	rotate(good)
	if problems := w.commitAndSync(0).Problems; len(problems) > 0 {
		t.Fatalf("an accepted pull secret gave %v", problems)
	}
	for says, content := range map[string]string{"ocp/components": wrong, "no entry": w.credential("of another registry")} {
		rotate(content)
		w.commitAndSync(2).expectProblem("PullSecretRefused", says)
		w.expect(secrets, "a-pull-secret", pullSecretKey, good)
	}

	registry.MakePublic("ocp/components")
	rotate(wrong)
	w.commitAndSync(0).expectProblem("PullSecretUnverified", "serves ocp/components to anyone")
	w.expect(secrets, "a-pull-secret", pullSecretKey, wrong)
}
