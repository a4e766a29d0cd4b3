package plan_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/output/report"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
	"github.com/gitsync-hcp/gitsync/test/fixtures"
)

const (
	allOfProd = "prod-batch:replace prod-db:reboot prod-web:replace"
	kvWeb     = "NodePool/kv-web"
	vmPatch   = "hypershift.openshift.io/kubevirt-vm-jsonpatch"
	oneOp     = `[{"op": "add", "path": "/spec/template/spec/priorityClassName", "value": "high"}]`
)

func machineConfig(metadata string) string {
	return "apiVersion: machineconfiguration.openshift.io/v1\nkind: MachineConfig\nmetadata: " + metadata + "\nspec: {kernelArguments: [quiet]}\n"
}

func tuned(data string) fixtures.Edit {
	return put("ConfigMap/tuning", "tuning", "{apiVersion: tuned.openshift.io/v1, kind: Tuned, metadata: {name: t}, spec: {profile: "+
		`[{name: common, data: "[sysctl]\na=1"}, {name: t, data: "`+data+`"}]}}`)
}

// These rules are read from HyperShift's source, and add to those that the conformance cases measure.
func TestRolloutRules(t *testing.T) {
	useTuning := set(web, "spec.tuningConfig", "[{name: tuning}]")
	proxy := set(prod, "spec.configuration.proxy.httpsProxy", "http://proxy.example.com:3128")
	for name, test := range map[string]struct {
		change
		want, reason string
	}{
		"release":          {change{after: edits{release(web, "4.19.1")}}, "prod-web:replace", code.ReleaseChanged},
		"release digest":   {change{after: edits{set(web, "spec.release.image", "quay.io/r@sha256:"+strings.Repeat("0", 64))}}, "prod-web:replace?", code.ReleaseChanged},
		"config removed":   {change{after: edits{set(web, "spec.config", "null")}}, "prod-web:replace", code.NodeConfigChanged},
		"config twice":     {change{after: edits{set(web, "spec.config", "[{name: chrony}, {name: chrony}]")}}, "prod-web:replace", code.NodeConfigChanged},
		"config other key": {change{after: edits{set("ConfigMap/chrony", "data.note", "hello")}}, "", ""},
		"config unknown metadata": {change{before: edits{put("ConfigMap/chrony", "config", machineConfig("{name: a}"))},
			after: edits{put("ConfigMap/chrony", "config", machineConfig("{name: a, owner: me, creationTimestamp: null}"))}}, "", ""},
		"config renamed inside": {change{before: edits{put("ConfigMap/mirrors", "config", machineConfig("{name: a}"))},
			after: edits{put("ConfigMap/mirrors", "config", machineConfig("{name: b}"))}}, "prod-batch:replace", code.NodeConfigChanged},

		"kernel argument":     {change{before: edits{tuned("[sysctl]"), useTuning}, after: edits{tuned(`[bootloader]\ncmdline=x`)}}, "prod-web:replace?", code.TuningChanged},
		"unknown include":     {change{before: edits{tuned("[sysctl]"), useTuning}, after: edits{tuned(`[main]\ninclude=openshift-node,realtime`)}}, "prod-web:replace?", code.TuningChanged},
		"include of a sysctl": {change{before: edits{tuned("[sysctl]"), useTuning}, after: edits{tuned(`[main]\ninclude=openshift-node, common`)}}, "", ""},
		"tuning disabled": {change{before: edits{set(prod, "spec.capabilities.disabled", "[NodeTuning]"), tuned("[sysctl]"), useTuning},
			after: edits{put("ConfigMap/tuning", "tuning", "never read")}}, "", ""},

		"SSH key":                   {change{after: edits{put("Secret/prod-ssh", "id_rsa.pub", fixtures.SSHKey())}}, allOfProd, code.SSHKeyChanged},
		"proxy":                     {change{after: edits{proxy}}, allOfProd, code.ProxyChanged},
		"proxy mode":                {change{before: edits{proxy}, after: edits{annotate(prod, "hypershift.openshift.io/control-plane-operator-image", "example.com/cpo:1")}}, strings.ReplaceAll(allOfProd, " ", "? ") + "?", code.ProxyModeImageChanged},
		"proxy for none":            {change{before: edits{proxy, set(prod, "spec.configuration.proxy.noProxy", "'*'")}, after: edits{release(prod, "4.19.4")}}, "", ""},
		"machine network, no proxy": {change{after: edits{set(prod, "spec.networking.machineNetwork", "[{cidr: 10.0.0.0/16}]")}}, "", ""},
		"private endpoint":          {change{after: edits{set(prod, "spec.platform.aws.endpointAccess", "PublicAndPrivate")}}, allOfProd, code.NodeAPIProxyChanged},
		"private stays private": {change{before: edits{set(prod, "spec.platform.aws.endpointAccess", "PublicAndPrivate")},
			after: edits{set(prod, "spec.platform.aws.endpointAccess", "Private")}}, "", ""},
		"default address": {change{after: edits{set(prod, "spec.networking.apiServer.advertiseAddress", "172.20.0.1")}}, "", ""},
		"image settings":  {change{after: edits{set(prod, "spec.configuration.image.registrySources.insecureRegistries", "[a.example.com]")}}, allOfProd, code.ImageConfigChanged},
		"insecure false": {change{before: edits{set(prod, "spec.configuration.image.allowedRegistriesForImport", "[{domainName: a.example.com}]")},
			after: edits{set(prod, "spec.configuration.image.allowedRegistriesForImport", "[{domainName: a.example.com, insecure: false}]")}}, "", ""},
		"explicit TLS profile": {change{before: edits{release(stage, "5.0.1"), release("NodePool/stage-web", "5.0.1")},
			after: edits{set(stage, "spec.configuration.apiServer.tlsSecurityProfile", "{type: Intermediate, intermediate: {}}")}}, "stage-web:replace", code.TLSProfileChanged},
		"OS stream": {change{before: edits{release(stage, "5.0.1"), release("NodePool/stage-web", "5.0.1")},
			after: edits{set("NodePool/stage-web", "spec.osImageStream.name", "rhel-9")}}, "stage-web:replace", code.OSStreamChanged},

		"instance type":       {change{after: edits{set(web, "spec.platform.aws.instanceType", "m6i.xlarge")}}, "prod-web:replace", code.MachineTemplateChanged},
		"InPlace template":    {change{after: edits{set(db, "spec.platform.aws.instanceType", "m6i.xlarge")}}, "prod-db:patch", code.NewMachinesOnly},
		"AMI":                 {change{after: edits{set(batch, "spec.platform.aws.ami", "ami-2")}}, "prod-batch:replace", code.BootImageChanged},
		"encrypted false":     {change{after: edits{set(batch, "spec.platform.aws.rootVolume.encrypted", "false")}}, "prod-batch:replace", code.MachineTemplateChanged},
		"explicit 16 GiB gp3": {change{after: edits{set(web, "spec.platform.aws.rootVolume", "{size: 16, type: gp3}")}}, "prod-web:replace", code.MachineTemplateChanged},
		"security group order": {change{after: edits{set(batch, "spec.platform.aws.securityGroups", "[{id: sg-0aaaaaaaaaaaaaaa2}, {id: sg-0aaaaaaaaaaaaaaa1}]")}},
			"prod-batch:replace", code.MachineTemplateChanged},
		"Linux image":   {change{after: edits{set(web, "spec.platform.aws.imageType", "Linux")}}, "prod-web:patch", ""},
		"spot and IMDS": {change{after: edits{annotate(web, "hypershift.openshift.io/enable-spot", "true"), annotate(web, "hypershift.openshift.io/ec2-instance-metadata-http-tokens", "optional")}}, "", ""},
		"future field":  {change{after: edits{set(web, "spec.platform.aws.enclave", "true")}}, "prod-web:replace?", code.UnknownPlatformField},

		"Azure registry": {change{base: "azure", after: edits{set("HostedCluster/az", "spec.platform.azure.containerRegistry.credentials", "{type: ManagedIdentity, managedIdentity: {resourceID: /id}}")}},
			"az-web:replace", code.MachineTemplateChanged},
		"VM patch moves": {change{base: "kubevirt", before: edits{annotate("HostedCluster/kv", vmPatch, oneOp)},
			after: edits{set("HostedCluster/kv", "metadata.annotations", "null"), annotate(kvWeb, vmPatch, oneOp)}}, "", ""},
		"empty storage class": {change{base: "kubevirt", after: edits{set(kvWeb, "spec.platform.kubevirt.rootVolume.persistent.storageClass", `""`)}},
			"kv-web:replace", code.MachineTemplateChanged},
		"empty selector values": {change{base: "agent",
			before: edits{set("NodePool/metal-b", "spec.platform.agent.agentLabelSelector.matchExpressions", "[{key: a, operator: Exists}]")},
			after:  edits{set("NodePool/metal-b", "spec.platform.agent.agentLabelSelector.matchExpressions", "[{key: a, operator: Exists, values: []}]")}}, "metal-b:patch", ""},
		"zone dropped": {change{base: "openstack", after: edits{set("NodePool/osp-web", "spec.platform.openstack.availabilityZone", "null")}}, "osp-web:replace", code.FailureDomainChanged},

		"scale":   {change{after: edits{set(web, "spec.replicas", "5")}}, "prod-web:patch", code.PoolScaled},
		"labels":  {change{after: edits{set(web, "spec.nodeLabels.tier", "web")}}, "prod-web:patch", code.NodeLabelsChanged},
		"timeout": {change{after: edits{set(web, "spec.nodeDrainTimeout", "5m")}}, "prod-web:patch", code.PoolSettingChanged},
		"unpause": {change{before: edits{set(web, "spec.pausedUntil", "'true'")}, after: edits{set(web, "spec.pausedUntil", "null")}}, "prod-web:patch?", code.EarlierChangesReleased},
		"unpause with a change": {change{before: edits{set(web, "spec.pausedUntil", "'true'")},
			after: edits{set(web, "spec.pausedUntil", "null"), release(web, "4.19.1")}}, "prod-web:replace", code.ReleaseChanged},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := test.plan()
			expect(t, p, "pools", verdicts(p), test.want)
			expect(t, p, "errors", p.Summary.Errors, 0)
			for _, pool := range p.Pools {
				if test.reason != "" && !slices.ContainsFunc(pool.Reasons, func(r plan.Reason) bool { return r.Code == test.reason && r.Object != "" && r.Path != "" }) {
					t.Errorf("%s has no reason %s with an object and a field:\n%s", pool.Name, test.reason, text(p))
				}
			}
		})
	}
}

func TestHeldPools(t *testing.T) {
	for held, before := range map[string]edits{
		"paused":      {set(web, "spec.pausedUntil", "'2027-03-02T00:00:00Z'")},
		"OnDelete":    {set(web, "spec.management.replace.strategy", "OnDelete")},
		"empty":       {set(web, "spec.replicas", "0")},
		"stalled":     {set(web, "spec.management.replace.strategy", "RollingUpdate")},
		"no-machines": {set(web, "spec.platform", "{type: None, aws: null}")},
	} {
		p := change{before: before, after: edits{release(web, "4.19.1")}}.plan()
		expect(t, p, "pools", verdicts(p), "prod-web:patch")
		expect(t, p, "held", p.Pools[0].Held, held)
	}
}

func TestCost(t *testing.T) {
	type cost struct{ Least, Nodes, AtATime, Waves int }
	rolling := func(parameters string) fixtures.Edit {
		return set(web, "spec.management.replace", "{strategy: RollingUpdate, rollingUpdate: "+parameters+"}")
	}
	ten := set(web, "spec.replicas", "10")
	for name, test := range map[string]struct {
		change
		want    cost
		verdict string
	}{
		"one at a time": {change{after: edits{release(web, "4.19.1")}}, cost{3, 3, 1, 3}, "replaces 3 nodes in 1 pool"},
		"surge rounds up, unavailable down": {change{before: edits{ten, rolling("{maxSurge: 25%, maxUnavailable: 15%}")}, after: edits{release(web, "4.19.1")}},
			cost{10, 10, 4, 3}, "replaces 10 nodes"},
		"both zero":   {change{before: edits{rolling("{maxSurge: 0, maxUnavailable: 0}")}, after: edits{release(web, "4.19.1")}}, cost{3, 3, 1, 3}, "replaces 3 nodes"},
		"in place":    {change{before: edits{set(db, "spec.management.inPlace.maxUnavailable", "5")}, after: edits{release(db, "4.19.1")}}, cost{2, 2, 2, 1}, "reboots 2 nodes in 1 pool"},
		"scaled up":   {change{after: edits{ten, release(web, "4.19.1")}}, cost{3, 3, 1, 3}, "replaces 3 nodes"},
		"scaled down": {change{after: edits{set(web, "spec.replicas", "1"), release(web, "4.19.1")}}, cost{1, 1, 1, 1}, "replaces 1 node in"},
		"autoscaled": {change{before: edits{set(web, "spec", "{replicas: null, autoScaling: {min: 2, max: 8}}")}, after: edits{release(web, "4.19.1")}},
			cost{2, 8, 1, 8}, "replaces up to 8 nodes"},
	} {
		t.Run(name, func(t *testing.T) {
			p := test.plan()
			pool := p.Pools[0]
			got := cost{pool.Nodes, pool.Nodes, pool.AtATime, pool.Waves}
			if pool.MinNodes != nil {
				got.Least = *pool.MinNodes
			}
			expect(t, p, "cost", got, test.want)
			expectText(t, p, test.verdict)
		})
	}
}

func TestRestarts(t *testing.T) {
	for name, test := range map[string]struct {
		edit fixtures.Edit
		want map[string]string
	}{
		"release":     {release(prod, "4.19.4"), map[string]string{"prod": "all"}},
		"OAuth":       {set(prod, "spec.configuration.oauth.tokenConfig.accessTokenMaxAgeSeconds", "60"), map[string]string{"prod": "oauth-openshift"}},
		"pull secret": {fixtures.PullSecret("pull-secret", "new"), map[string]string{"prod": "ignition-server openshift-apiserver", "stage": "ignition-server openshift-apiserver"}},
		"channel":     {set(prod, "spec.channel", "stable-4.19"), map[string]string{}},
		"mirrors":     {set(prod, "spec.imageContentSources", "[{source: a.example.com, mirrors: [b.example.com]}]"), map[string]string{}},
	} {
		p := change{after: edits{test.edit}}.plan()
		got := map[string]string{}
		for _, cluster := range p.Clusters {
			got[cluster.Name] = strings.Join(cluster.Restarts, " ")
		}
		expect(t, p, name, got, test.want)
	}
}

func TestOneObjectLandsInBothHalves(t *testing.T) {
	p := change{after: edits{set(web, "spec", "{replicas: 5, platform: {aws: {instanceType: m6i.xlarge, resourceTags: [{key: a, value: b}]}}}")}}.plan()
	expect(t, p, "effects", effects(p), map[string]plan.Effect{
		web + " spec.replicas":                  plan.InPlace,
		web + " spec.platform.aws.resourceTags": plan.InPlace,
		web + " spec.platform.aws.instanceType": plan.Rolling,
	})
}

func TestPoolsThatOneWriteRollsGoTogether(t *testing.T) {
	resize := func(pool string) fixtures.Edit { return set(pool, "spec.platform.aws.instanceType", "m6i.4xlarge") }
	kubelet := put("ConfigMap/kubelet", "config", machineConfig("{name: a}"))
	for name, test := range map[string]struct {
		after edits
		want  []string
	}{
		"two pools":            {edits{resize(web), resize(batch)}, []string{"prod-batch", "prod-web"}},
		"a shared ConfigMap":   {edits{kubelet, resize(web)}, []string{"prod-batch prod-db", "prod-web"}},
		"a chain of two":       {edits{kubelet, put("ConfigMap/chrony", "config", machineConfig("{name: b}"))}, []string{"prod-batch prod-db prod-web stage-web"}},
		"a field of a cluster": {edits{set(prod, "spec.sshKey", "null"), resize("NodePool/stage-web")}, []string{"prod-batch prod-db prod-web", "stage-web"}},
	} {
		p := change{after: test.after}.plan()
		var got []string
		for _, rollout := range p.Rollouts {
			got = append(got, strings.ReplaceAll(strings.Join(rollout.Pools, " "), "clusters/", ""))
		}
		expect(t, p, name, got, test.want)
	}
}

func TestWhenARolloutStarts(t *testing.T) {
	for want, c := range map[plan.When]change{
		plan.Now:          {after: edits{release(web, "4.19.1")}},
		plan.Approval:     {before: edits{profile("rollouts: {approval: required}")}, after: edits{release(web, "4.19.1")}},
		plan.Window:       {before: edits{profile("rollouts: {windows: [{schedule: '0 2 * * 6', duration: 4h}]}")}, after: edits{release(web, "4.19.1")}},
		plan.ControlPlane: {after: edits{release(prod, "4.20.1"), release(web, "4.20.1")}},
		plan.Blocked:      {after: edits{release(web, "4.19.1"), annotate(prod, "gitsync.hcp/suspend", "true")}},
	} {
		p := c.plan()
		expect(t, p, "when", p.Pools[0].When, want)
	}
}

func TestAPlainApplyAvoidsNothingAndWaitsForNothing(t *testing.T) {
	gated := edits{release(stage, "4.20.2"), release("NodePool/stage-web", "4.20.2"), profile("rollouts: {approval: required}")}
	from, to := change{before: append(usePullSecret(stage, "stage-1"), gated...), after: usePullSecret(stage, "stage-2")}.repos()
	own := plan.Between(from.Snapshot(), to.Snapshot(), plan.Options{Now: fixtures.Now})
	if got := report.Verdict(own); own.Summary.PoolsReplaced > 0 || !strings.Contains(got, "a plain apply would roll") {
		t.Errorf("gitsync's own verdict is %q", got)
	}
	plain := plan.Between(from.Snapshot(), to.Snapshot(), plan.Options{Now: fixtures.Now, PlainApply: true})
	expect(t, plain, "pools", len(plain.Pools), len(own.Pools))
	for _, pool := range plain.Pools {
		expect(t, plain, "rolls", pool.Action.Rolls(), true)
		expect(t, plain, "when", pool.When, plan.Now)
	}
}

func TestAStageCountsItsRestartsAndRemovals(t *testing.T) {
	p := change{
		before: edits{profile("rollouts: {stages: [{name: all}]}")},
		after:  edits{set(prod, "spec.nodeSelector", "{zone: a}"), set(web, "spec.replicas", "1")},
	}.plan()
	expect(t, p, "the stage's line", strings.Contains(text(p), "(restarts 1 control plane; shrinks 1 pool"), true)
}

func TestARolloutThatWaitsCountsTheNodesThatComeMeanwhile(t *testing.T) {
	grownAndChanged := edits{set(web, "spec.replicas", "8"), set(web, "spec.platform.aws.instanceType", "m7i.large")}
	for approval, want := range map[string]int{"automatic": 3, "required": 8} {
		p := change{before: edits{profile("rollouts: {approval: " + approval + "}")}, after: grownAndChanged}.plan()
		expect(t, p, "nodes", []int{p.Summary.NodesReplaced, p.Pools[0].Waves, p.Rollouts[0].Nodes}, []int{want, want, want})
	}
}

func TestAPlainApplyDeletesWithoutConsent(t *testing.T) {
	from, to := change{after: edits{drop(web)}}.repos()
	p := plan.Between(from.Snapshot(), to.Snapshot(), plan.Options{Now: fixtures.Now, PlainApply: true})
	expect(t, p, "errors and lost nodes", []int{p.Summary.Errors, p.Summary.NodesRemoved}, []int{0, 3})
}
