package plan_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
	"github.com/gitsync-hcp/gitsync/test/fixtures"
)

const (
	kv       = "HostedCluster/kv"
	appsRule = "{source: registry.example.com/apps, mirrors: [mirror.example.com/apps]}"
	toolRule = "{source: registry.example.com/tools, mirrors: [mirror.example.com/tools]}"
)

var firstCA, secondCA = fixtures.CA(), fixtures.CA()

func mirrorSet(rules ...string) string {
	return "apiVersion: config.openshift.io/v1\nkind: ImageDigestMirrorSet\nmetadata: {name: m}\nspec: {imageDigestMirrors: [" + strings.Join(rules, ", ") + "]}\n"
}

// useCA adds a ConfigMap of CAs and names it at path.
func useCA(path, name, bundle string) edits {
	key := hypershift.BundleKey
	if path == hypershift.RegistryCAPath {
		key = "registry.example.com"
	}
	return edits{put("ConfigMap/"+name, key, bundle), set(kv, path, name)}
}

func usePullSecret(cluster, name string) edits {
	return edits{fixtures.PullSecret(name, name), set(cluster, hypershift.PullSecretPath, name)}
}

func useSSHKey(key string) edits {
	return edits{put("Secret/ssh", hypershift.SSHKeyKey, key), set(kv, hypershift.SSHKeyPath, "ssh")}
}

func useMirrors(rules ...string) edits {
	return edits{put("ConfigMap/mirrors", "config", mirrorSet(rules...)), set(kvWeb, "spec.config", "[{name: mirrors}]")}
}

// The cluster here is KubeVirt with one Replace pool, so HyperShift delivers nothing but registry CAs by itself.
func TestDeliveryWithAndWithoutTheAgent(t *testing.T) {
	const patch, spared, replace = "kv-web:patch", "kv-web:patch!", "kv-web:replace"
	const trust, proxyCA, registryCA = hypershift.TrustBundlePath, hypershift.ProxyCAPath, hypershift.RegistryCAPath
	mirrors := func(rules ...string) edits {
		return edits{set(kv, hypershift.MirrorsPath, "["+strings.Join(rules, ", ")+"]")}
	}
	image := func(path, value string) edits { return edits{set(kv, "spec.configuration.image."+path, value)} }
	for name, test := range map[string]struct {
		before, after edits
		off, on       string
		// warning is given with the agent on if it is PartlyDelivered, and otherwise with the agent off.
		warning string
	}{
		"pull secret content": {nil, edits{fixtures.PullSecret("pull-secret", "new")}, patch, patch, code.NotDeliveredToNodes},
		"pull secret name":    {nil, usePullSecret(kv, "pull-2"), replace, spared, ""},
		"trust content":       {useCA(trust, "a", firstCA), useCA(trust, "a", secondCA), patch, patch, code.NotDeliveredToNodes},
		"trust name":          {useCA(trust, "a", firstCA), useCA(trust, "b", secondCA), replace, spared, ""},
		"proxy CA content":    {useCA(proxyCA, "a", firstCA), useCA(proxyCA, "a", secondCA), patch, patch, code.NotDeliveredToNodes},
		"proxy CA name":       {useCA(proxyCA, "a", firstCA), useCA(proxyCA, "b", secondCA), replace, spared, ""},
		"registry CA content": {useCA(registryCA, "a", firstCA), useCA(registryCA, "a", secondCA), patch, patch, ""},
		"registry CA name":    {useCA(registryCA, "a", firstCA), useCA(registryCA, "b", secondCA), spared, spared, ""},
		"registry CA name without node-ca": {append(useCA(registryCA, "a", firstCA), set(kv, "spec.capabilities.disabled", "[ImageRegistry]")),
			useCA(registryCA, "b", secondCA), replace, spared, ""},

		"first trust bundle":       {nil, useCA(trust, "a", firstCA), replace, spared, code.PartlyDelivered},
		"first registry CA":        {nil, useCA(registryCA, "a", firstCA), replace, spared, code.PartlyDelivered},
		"added cluster mirror":     {mirrors(appsRule), mirrors(appsRule, toolRule), replace, spared, code.PartlyDelivered},
		"added mirror in a config": {useMirrors(appsRule), useMirrors(appsRule, toolRule), replace, spared, code.PartlyDelivered},
		"added config of mirrors":  {nil, useMirrors(appsRule), replace, spared, code.PartlyDelivered},
		"SSH key":                  {useSSHKey(fixtures.SSHKey()), useSSHKey(fixtures.SSHKey()), replace, spared, code.PartlyDelivered},
		"first SSH key":            {nil, useSSHKey(fixtures.SSHKey()), replace, spared, code.PartlyDelivered},

		"first proxy CA":              {nil, useCA(proxyCA, "a", firstCA), replace, replace, ""},
		"removed trust bundle":        {useCA(trust, "a", firstCA), edits{set(kv, "spec.additionalTrustBundle", "null")}, replace, replace, ""},
		"CA of the release registry":  {nil, append(image("additionalTrustedCA.name", "a"), put("ConfigMap/a", "quay.io", firstCA)), replace, replace, ""},
		"mirror of the release":       {nil, mirrors("{source: quay.io/openshift-release-dev, mirrors: [m.example.com/ocp]}"), replace, replace, ""},
		"mirror of the agent":         {nil, useMirrors("{source: agents.example.com, mirrors: [m.example.com]}"), replace, replace, ""},
		"removed mirror":              {mirrors(appsRule, toolRule), mirrors(appsRule), replace, replace, ""},
		"removed mirror in a config":  {useMirrors(appsRule, toolRule), useMirrors(appsRule), replace, replace, ""},
		"mirror that blocks a source": {nil, useMirrors("{source: a.example.com, mirrors: [b.example.com], mirrorSourcePolicy: NeverContactSource}"), replace, replace, ""},
		"allow list":                  {nil, image("registrySources.allowedRegistries", "[quay.io]"), replace, replace, ""},
		"block list":                  {nil, image("registrySources.blockedRegistries", "[docker.io]"), replace, replace, ""},
		"insecure list":               {nil, image("registrySources.insecureRegistries", "[a.example.com]"), replace, replace, ""},
		"proxy URL":                   {nil, edits{set(kv, "spec.configuration.proxy.httpProxy", "http://p:3128")}, replace, replace, ""},
		"mirror with other config": {useMirrors(appsRule), edits{put("ConfigMap/mirrors", "config", mirrorSet(appsRule, toolRule)+"---\n"+machineConfig("{name: a}"))},
			replace, replace, ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run := func(want, warning string, setup ...fixtures.Edit) {
				t.Helper()
				p := change{base: "kubevirt", before: slices.Concat(edits{drop("NodePool/kv-db")}, test.before, setup), after: test.after}.plan()
				expect(t, p, "pools", verdicts(p), want)
				expect(t, p, "errors", p.Summary.Errors, 0)
				for _, possible := range []string{code.NotDeliveredToNodes, code.PartlyDelivered} {
					expect(t, p, possible, len(problemsOf(p, possible)) > 0, possible == warning)
				}
			}
			whenOff, whenOn := test.warning, ""
			if test.warning == code.PartlyDelivered {
				whenOff, whenOn = "", test.warning
			}
			run(test.off, whenOff)
			run(test.on, whenOn, agentOn)
			run(test.off, whenOff, agentOn, annotate(kv, "gitsync.hcp/agent", "false"))
			if test.on == spared {
				run(replace, "", agentOn, annotate(kv, "gitsync.hcp/delivery", "rollout"))
			}
		})
	}
}

func TestWithheldFieldsRideAlong(t *testing.T) {
	trust := useCA(hypershift.TrustBundlePath, "a", firstCA)
	const field = kv + " spec.additionalTrustBundle"

	p := change{base: "kubevirt", before: edits{agentOn}, after: append(trust, release(kvWeb, "4.19.1"))}.plan()
	expect(t, p, "when one of two pools rolls", verdicts(p), "kv-db:patch! kv-web:replace")
	expect(t, p, "its effect", effects(p)[field], plan.Withheld)
	expectText(t, p, "does not reach the control plane")

	p = change{base: "kubevirt", before: edits{agentOn}, after: append(trust, release(kvWeb, "4.19.1"), release("NodePool/kv-db", "4.19.1"))}.plan()
	expect(t, p, "when both roll", verdicts(p), "kv-db:reboot kv-web:replace")
	expect(t, p, "its effect", effects(p)[field], plan.Rolling)
	expect(t, p, "warnings of a partial delivery", len(problemsOf(p, code.PartlyDelivered)), 0)
	if strings.Contains(text(p), "withhold") {
		t.Errorf("the plan speaks of withholding a field that it writes:\n%s", text(p))
	}
}

func TestInPlacePoolsGetOnlyAdditions(t *testing.T) {
	const rolls, spared = "kv-db:reboot kv-web:replace", "kv-db:patch! kv-web:patch!"
	key, trust := fixtures.SSHKey(), useCA(hypershift.TrustBundlePath, "a", firstCA)
	for name, test := range map[string]struct {
		before, after edits
		want          string
	}{
		"added CA":     {trust, useCA(hypershift.TrustBundlePath, "b", firstCA+secondCA), spared},
		"replaced CA":  {trust, useCA(hypershift.TrustBundlePath, "b", secondCA), rolls},
		"added key":    {useSSHKey(key), useSSHKey(key + fixtures.SSHKey()), spared},
		"replaced key": {useSSHKey(key), useSSHKey(fixtures.SSHKey()), rolls},
		"pull secret":  {nil, usePullSecret(kv, "pull-2"), rolls},
	} {
		p := change{base: "kubevirt", before: slices.Concat(test.before, edits{agentOn}), after: test.after}.plan()
		expect(t, p, name, verdicts(p), test.want)
	}
}

func TestPullSecretAliases(t *testing.T) {
	// From 4.20 HyperShift's syncer reaches the nodes of AWS Replace pools. Offline, that is an assumption.
	newer := edits{release(stage, "4.20.2"), release(prod, "4.20.2")}
	own := slices.Clip(slices.Concat(newer, usePullSecret(stage, "stage-1")))
	rename := usePullSecret(stage, "stage-2")
	for name, test := range map[string]struct {
		change
		want, says string
	}{
		"own Secret":       {change{before: own, after: rename}, "stage-web:patch!?", "alias: spec.pullSecret.name stays stage-1, with the content of stage-2"},
		"old one removed":  {change{before: own, after: append(rename, drop("Secret/stage-1"))}, "stage-web:patch!?", "running nodes get it in place"},
		"before 4.20":      {change{before: usePullSecret(stage, "stage-1"), after: rename}, "stage-web:replace", "set inPlace.agent.image"},
		"an InPlace pool":  {change{before: slices.Concat(newer, usePullSecret(prod, "prod-1")), after: usePullSecret(prod, "prod-2")}, allOfProd, "InPlace pool prod-db"},
		"shared Secret":    {change{before: newer, after: rename}, "stage-web:replace", "give each cluster its own Secret"},
		"both users move":  {change{before: append(newer, drop(db)), after: append(rename, set(prod, hypershift.PullSecretPath, "stage-2"), drop("Secret/pull-secret"))}, "prod-batch:patch!? prod-web:patch!? stage-web:patch!?", "stays pull-secret"},
		"the users part":   {change{before: append(newer, drop(db)), after: slices.Concat(rename, usePullSecret(prod, "prod-2"))}, "prod-batch:replace prod-web:replace stage-web:replace", "its own Secret"},
		"rollout asked":    {change{before: own, after: append(rename, annotate(stage, "gitsync.hcp/delivery", "rollout"))}, "stage-web:replace", "asks for this rollout"},
		"immutable Secret": {change{before: append(own, set("Secret/stage-1", "immutable", "true")), after: rename}, "stage-web:replace", "leave out immutable"},
		"not in Git":       {change{before: own, after: edits{set(stage, hypershift.PullSecretPath, "elsewhere")}}, "stage-web:replace", "keep the name"},
		"no boot refresh":  {change{before: append(own, profile("inPlace: {refreshBootPayload: false}")), after: rename}, "stage-web:replace", "refreshBootPayload"},
	} {
		t.Run(name, func(t *testing.T) {
			p := test.plan()
			expect(t, p, "pools", verdicts(p), test.want)
			expect(t, p, "errors", p.Summary.Errors, 0)
			expect(t, p, "deletions", p.Summary.Deletions, 0)
			expectText(t, p, test.says)
		})
	}
}

func TestEditsThatMeanNothing(t *testing.T) {
	key := fixtures.SSHKey()
	for name, c := range map[string]change{
		"comment among mirrors":  {before: useMirrors(appsRule), after: edits{put("ConfigMap/mirrors", "config", "# why\n"+mirrorSet(appsRule))}},
		"the same, renamed":      {before: useMirrors(appsRule), after: edits{put("ConfigMap/new", "config", "# why\n"+mirrorSet(appsRule)), set(kvWeb, "spec.config", "[{name: new}]")}},
		"final newline of a key": {before: useSSHKey(key), after: useSSHKey(strings.TrimSpace(key))},
		"the operator's annotation": {before: edits{annotate(kvWeb, "hypershift.openshift.io/nodepool-supports-kubevirt-topology-spread-constraints", "true")},
			after: edits{set(kvWeb, "metadata.annotations", "null")}},
	} {
		t.Run(name, func(t *testing.T) {
			c.base, c.before = "kubevirt", append(c.before, drop("NodePool/kv-db"))
			p := c.plan()
			expect(t, p, "pools", verdicts(p), "kv-web:none!")
			for field, effect := range effects(p) {
				expect(t, p, field, effect, plan.NoEffect)
			}
			expectText(t, p, "keeps the live value")
		})
	}
}
