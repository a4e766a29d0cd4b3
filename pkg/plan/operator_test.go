package plan_test

import (
	"strings"
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/observed"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/output/describe"
	"github.com/gitsync-hcp/gitsync/internal/output/report"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
	"github.com/gitsync-hcp/gitsync/test/fixtures"
)

// The expectations in this file are read from HyperShift's source at each release.

func operator(version string) fixtures.Edit { return profile("operator: {version: '" + version + "'}") }

func (c change) on(version string) change {
	c.before = append(edits{operator(version)}, c.before...)
	return c
}

const (
	maybeAllOfProd = "prod-batch:replace? prod-db:reboot? prod-web:replace?"
	ospWeb         = "NodePool/osp-web"
	azWeb          = "NodePool/az-web"
)

func behindProxy(url, noProxy string) fixtures.Edit {
	return set(prod, "spec.configuration.proxy", "{httpsProxy: '"+url+"', noProxy: '"+noProxy+"'}")
}

func withPort(security string) fixtures.Edit {
	return set(ospWeb, "spec.platform.openstack.additionalPorts", "[{network: {id: a}, "+security+"}]")
}

var (
	clusterTag  = set(prod, "spec.platform.aws.resourceTags", "[{key: team, value: a}]")
	noBundle    = set(prod, "spec.additionalTrustBundle", "null")
	webOn423    = edits{release(prod, "4.23.0"), release(web, "4.23.0")}
	pinHAProxy  = annotate(web, "hypershift.openshift.io/haproxy-image", "images.example.com/haproxy:1")
	publicIPs   = annotate(prod, "hypershift.openshift.io/aws-machine-public-ips", "true")
	hasIdentity = set(azWeb, "spec.platform.azure.machineIdentityID", "identity")
)

func TestInputsThatDifferByRelease(t *testing.T) {
	// want gives the verdicts for each list of releases.
	type want map[string]string
	upgradeProd := edits{release(prod, "4.19.9")}
	for name, test := range map[string]struct {
		change
		want
	}{
		"1: a cluster's AWS tag": {change{after: edits{clusterTag}}, want{
			"4.17 4.19 v0.1.63": "prod-batch:replace prod-web:replace", "4.20 v0.1.64 main": "",
		}},
		"1: a pool's AWS tag": {
			change{after: edits{set(web, "spec.platform.aws.resourceTags", "[{key: team, value: a}]")}},
			want{"4.19": "prod-web:replace", "4.20": "prod-web:patch"},
		},
		"1: a pool's tag that the cluster overrides": {
			change{before: edits{clusterTag},
				after: edits{set(web, "spec.platform.aws.resourceTags", "[{key: team, value: b}]")}},
			want{"4.19": "prod-web:patch"},
		},
		"1: the ownership tag": {
			change{before: edits{set(prod, "spec.infraID", "p1")},
				after: edits{set(prod, "spec.platform.aws.resourceTags", "[{key: kubernetes.io/cluster/p1, value: owned}]")}},
			want{"4.19": ""},
		},
		"2: a wider CIDR in noProxy": {
			change{before: edits{behindProxy("http://proxy:3128", "172.16.0.0/12")}, after: upgradeProd},
			want{"4.17 4.22 v0.1.75": maybeAllOfProd, "4.23 v0.1.76 main": ""},
		},
		"2: an address that merely contains the advertised one": {
			change{before: edits{behindProxy("http://proxy:3128", "172.20.0.10")}, after: upgradeProd},
			want{"4.22": "", "4.23": maybeAllOfProd},
		},
		"3: the trust bundle's name": {change{after: edits{noBundle}},
			want{"4.17": "", "4.18 v0.1.44": allOfProd}},
		"4: the TLS profile": {
			change{before: webOn423, after: edits{set(prod, "spec.configuration.apiServer.tlsSecurityProfile.type", "Old")}},
			want{"v0.1.76 v0.1.81": "", "4.23 5.0 main": "prod-web:replace"},
		},
		"5: the rest of apiServer": {
			change{before: webOn423, after: edits{set(prod, "spec.configuration.apiServer.audit.profile", "AllRequestBodies")}},
			want{"1e6d2f04df": "prod-web:replace", "v0.1.81 4.23 main": ""},
		},
		"6: pinning haproxy": {change{after: edits{pinHAProxy}},
			want{"4.20 v0.1.70": "", "4.21 v0.1.71": "prod-web:replace?"}},
		"6: another payload of one version, with haproxy pinned": {
			change{before: edits{pinHAProxy}, after: edits{set(web, "spec.release.image", "mirror.example.com/r:4.19.3-multi")}},
			want{"4.20": "prod-web:replace?", "4.21": "prod-web:patch"},
		},
		"7: public IPs": {change{after: edits{publicIPs}},
			want{"4.18 v0.1.52": "", "4.19 v0.1.53": "prod-batch:replace prod-web:replace"}},
		"8: canonical images": {
			change{before: edits{annotate(web, "hypershift.openshift.io/canonical-data-plane-images", "true")},
				after: edits{annotate(web, "hypershift.openshift.io/canonical-data-plane-images", "false")}},
			want{"4.22 v0.1.77": "", "4.23 v0.1.78": "prod-web:replace?"},
		},
		"9: the proxy's default port spelled out": {
			change{before: edits{behindProxy("https://proxy", "")}, after: edits{behindProxy("https://proxy:443", "")}},
			want{"4.17 v0.1.45 v0.1.46 main": allOfProd},
		},
		"10: tuning, where the capability cannot be disabled": {
			change{before: edits{tuned("[main]"), set(web, "spec.tuningConfig", "[{name: tuning}]")},
				after: edits{tuned(`[bootloader]\ncmdline=quiet`)}},
			want{"4.19 v0.1.65 4.20 main": "prod-web:replace?"},
		},
		"12: Azure's machine identity": {change{base: "azure", after: edits{hasIdentity}},
			want{"4.18 v0.1.53": "az-web:replace", "4.19 v0.1.54": "az-web:replace?"}},
		"13: default port security spelled out": {
			change{base: "openstack", before: edits{withPort("")}, after: edits{withPort("portSecurityPolicy: Enabled")}},
			want{"4.18 v0.1.57": "osp-web:patch", "4.19 v0.1.58": "osp-web:replace"},
		},
		"14: a patch that removes a VM's annotation": {
			change{base: "kubevirt", after: edits{
				annotate(kvWeb, vmPatch, `[{"op": "remove", "path": "/spec/template/metadata/annotations/a"}]`),
			}},
			want{"4.18 v0.1.65": "", "4.19 v0.1.66": "kv-web:replace"},
		},
	} {
		for versions, wanted := range test.want {
			for version := range strings.FieldsSeq(versions) {
				t.Run(name+" on "+version, func(t *testing.T) {
					t.Parallel()
					p := test.on(version).plan()
					expect(t, p, "pools", verdicts(p), wanted)
					expect(t, p, "basis", p.Operator.Basis, "profile")
				})
			}
		}
	}
}

func TestOn417ARenamedTrustBundleDoesNotReachRunningNodes(t *testing.T) {
	rename := edits{put("ConfigMap/new", "ca-bundle.crt", fixtures.CA()), set(prod, "spec.additionalTrustBundle.name", "new")}
	p := change{after: rename}.on("4.17").plan()
	expect(t, p, "pools", verdicts(p), "prod-batch:patch prod-db:patch prod-web:patch")
	expectText(t, p, "running nodes of HostedCluster/clusters/prod keep the old content")
}

func TestWhatOnlyOlderOperatorsStallOn(t *testing.T) {
	policy := "{apiVersion: config.openshift.io/v1, kind: ClusterImagePolicy, metadata: {name: p}, spec: {}}"
	for name, test := range map[string]struct {
		change
		stalls, accepts string
	}{
		"11: an Azure pool without an image": {
			change{base: "azure", after: edits{set(azWeb, "spec.platform.azure.image.azureMarketplace", "null")}},
			"4.20 v0.1.69", "4.21 v0.1.70",
		},
		"15: a ClusterImagePolicy of v1": {
			change{after: edits{put("ConfigMap/policy", "config", policy), set(web, "spec.config", "[{name: policy}]")}},
			"4.22 v0.1.75", "4.23 v0.1.76",
		},
	} {
		check := func(version string, want ...fleet.Severity) {
			p := test.on(version).plan()
			var got []fleet.Severity
			for _, problem := range problemsOf(p, code.InvalidPoolSpec) {
				got = append(got, problem.Severity)
			}
			expect(t, p, name+" on "+version, got, want)
		}
		for version := range strings.FieldsSeq(test.stalls) {
			check(version, fleet.Error)
		}
		for version := range strings.FieldsSeq(test.accepts) {
			check(version)
		}
		check("", fleet.Warning)
	}
}

func TestWithoutAVersionTheNewestVerdictStandsWithADoubt(t *testing.T) {
	p := change{after: edits{clusterTag}}.on("").plan()
	expect(t, p, "a tag", verdicts(p), "prod-batch:none? prod-web:none?")
	expectText(t, p, "on HyperShift 4.17 to 4.19, or v0.1.44 to v0.1.63 this rolls the pool; set operator.version")
	expect(t, p, "operator", p.Operator, plan.Operator{Rules: "main", Basis: "default"})

	p = change{after: edits{publicIPs}}.on("").plan()
	expect(t, p, "public IPs", verdicts(p), "prod-batch:replace? prod-web:replace?")
	expectText(t, p, "on HyperShift 4.17 to 4.18, or v0.1.44 to v0.1.52 this does not roll the pool")

	p = change{after: edits{clusterTag, set(web, "spec.platform.aws.instanceType", "m7i.large")}}.on("").plan()
	expect(t, p, "a pool that rolls on every release", verdicts(p), "prod-batch:none? prod-web:replace")

	p = change{after: edits{clusterTag}, schemas: true}.on("").plan()
	expect(t, p, "with CRDs that only newer operators have", verdicts(p), "")
	expect(t, p, "basis", p.Operator.Basis, "crds")
}

func TestAPinnedBootImageMayBeThePayloadsOwn(t *testing.T) {
	pin := func(ami string) edits { return edits{set(web, "spec.platform.aws.ami", ami)} }
	for want, c := range map[string]change{
		"pinned: prod-web:replace?":   {after: pin("ami-1")},
		"unpinned: prod-web:replace?": {before: pin("ami-1"), after: pin("null")},
		"changed: prod-web:replace":   {before: pin("ami-1"), after: pin("ami-2")},
		"retagged: prod-web:replace?": {after: edits{release(web, "4.19.3-approved")}},
	} {
		name, want, _ := strings.Cut(want, ": ")
		p := c.plan()
		expect(t, p, name, verdicts(p), want)
	}
}

func TestOperatorUpgrades(t *testing.T) {
	published := set(prod, "spec.services", "[{service: APIServer, servicePublishingStrategy: "+
		"{type: LoadBalancer, loadBalancer: {hostname: api.prod.example.com}}}]")
	devices := set(kvWeb, "spec.platform.kubevirt.hostDevices", "[{deviceName: a}, {deviceName: b}]")
	onIBMCloud := edits{set(stage, "spec.platform.type", "IBMCloud"), set("NodePool/stage-web", "spec.platform.type", "IBMCloud")}
	aro := set("HostedCluster/az", "spec.platform.azure.azureAuthenticationConfig.azureAuthenticationConfigType",
		"ManagedIdentities")
	for _, test := range []struct {
		from, to, base string
		with           edits
		want, cause    string
	}{
		{"4.17", "4.18", "aws", nil, allOfProd, "trust bundle's name"},
		{"4.17", "4.18", "aws", edits{noBundle, behindProxy("https://proxy", "")}, allOfProd, "default port"},
		{"4.17", "4.18", "aws", edits{noBundle, behindProxy("https://proxy:3128", "")}, "", ""},
		{"v0.1.47", "v0.1.48", "aws", edits{published, behindProxy("http://proxy:3128", "api.prod.example.com")},
			allOfProd, "noProxy is read differently"},
		{"v0.1.53", "v0.1.54", "azure", edits{hasIdentity}, "az-web:replace", "machineIdentityID"},
		{"v0.1.54", "v0.1.55", "kubevirt", edits{devices}, "kv-web:replace", "host devices"},
		{"4.18", "4.19", "kubevirt", edits{devices}, "", ""}, // Both branches have that change.
		{"4.18", "4.19", "openstack", edits{withPort("")}, "osp-web:replace", "additionalPorts"},
		{"4.18", "4.19", "openstack", edits{withPort("portSecurityPolicy: Enabled")}, "", ""},
		{"v0.1.62", "v0.1.63", "aws", onIBMCloud, "stage-web:none", "held: no-machines"},
		{"4.19", "4.20", "azure", nil, "az-web:replace", "placeholder SSH key"},
		{"4.19", "4.20", "powervs", nil, "power-web:replace?", "hyphens"},
		{"4.21", "4.22", "kubevirt", nil, "kv-web:replace", "eviction strategy"},
		{"4.22", "4.23", "aws", edits{behindProxy("http://proxy:3128", "172.16.0.0/12")}, allOfProd, "noProxy"},
		{"4.22", "4.23", "aws", edits{behindProxy("http://proxy:3128", ".example.com")}, maybeAllOfProd, "host name"},
		{"4.22", "4.23", "aws", edits{behindProxy("http://proxy:3128", "192.168.0.0/16")}, maybeAllOfProd, "host name"},
		{"v0.1.81", "main", "aws", webOn423, "prod-web:replace", "TLS profile"},
		{"4.21", "4.22", "azure", edits{aro}, "az-db:reboot? az-web:replace?", "shared ingress"},

		// An annotation that was ignored takes effect.
		{"4.18", "4.19", "aws", edits{publicIPs}, "prod-batch:replace prod-web:replace", "public-ips"},
		{"4.20", "4.21", "aws", edits{pinHAProxy}, "prod-web:replace", "haproxy-image"},
		// Tags leave the hash with a guard, which a step back does not have.
		{"4.19", "main", "aws", edits{clusterTag}, "", ""},
		{"4.20", "4.19", "aws", nil, "prod-batch:replace? prod-web:replace? stage-web:replace?", "AWS tags"},
		{"4.22", "4.21", "kubevirt", nil, "kv-web:replace", "no longer so"},
		{"4.21", "4.22", "kubevirt", edits{set(kvWeb, "spec.pausedUntil", `"true"`)}, "kv-web:none", "held: paused"},
	} {
		t.Run(test.base+" from "+test.from+" to "+test.to, func(t *testing.T) {
			t.Parallel()
			byProfile := change{base: test.base, before: test.with, after: edits{operator(test.to)}}.on(test.from)
			p := byProfile.plan()
			expect(t, p, "pools", verdicts(p), test.want)
			expectText(t, p, test.cause)

			repo, _ := byProfile.repos()
			byFlag := plan.Between(repo.Snapshot(), repo.Snapshot(), plan.Options{Now: fixtures.Now, OperatorUpgrade: test.to})
			expect(t, byFlag, "pools when asked for", byFlag.Pools, p.Pools)
		})
	}
}

func TestAPullRequestThatUpgradesTheOperatorSaysWhatRolls(t *testing.T) {
	p := change{base: "kubevirt", after: edits{operator("4.22")}}.on("4.21").plan()
	comment := report.Markdown(p, "default", 0)
	for _, want := range []string{"replaces 2 nodes in 1 pool", "with the operator's upgrade", "its upgrade to 4.22"} {
		if !strings.Contains(comment, want) {
			t.Errorf("the comment does not say %q:\n%s", want, comment)
		}
	}
	// The rest of it may land under either operator.
	p = change{after: edits{operator("4.20"), clusterTag}}.on("4.19").plan()
	expect(t, p, "a tag beside the upgrade", verdicts(p), "prod-batch:replace? prod-web:replace?")
}

func TestAnUpgradeWithinWhatTheOperatorMayBe(t *testing.T) {
	running := observed.Hints{Operator: []hypershift.VersionReport{{Supported: `{"versions": ["4.20"]}`}}}
	for _, test := range []struct{ was, is, flag, want string }{
		{"", "", "4.20", "az-web:replace?"},
		{"v0.1.63", "v0.1.64", "", "az-web:replace"},
		{"4.19", "4.20", "", ""}, // It has been upgraded already.
	} {
		from, to := change{base: "azure", after: edits{operator(test.is)}}.on(test.was).repos()
		options := plan.Options{Now: fixtures.Now, OperatorUpgrade: test.flag}
		p := describe.Between(from.Snapshot(), to.Snapshot(), running, describe.Options(options))
		expect(t, p, test.was+" to "+test.is+test.flag, verdicts(p), test.want)
	}
}

func TestAnUpgradeFromAnUnknownReleaseIsNoGoodNews(t *testing.T) {
	repo := fixtures.Base("kubevirt").Snapshot()
	for _, to := range []string{"4.22", "latest"} {
		p := plan.Between(repo, repo, plan.Options{OperatorUpgrade: to})
		expect(t, p, "errors for "+to, problemsOf(p, code.OperatorVersion).Errors(), 1)
	}
}
