package hypershift_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/test/fixtures"
)

// references has a line for each place that names a source: the field below spec, the kind, the keys, and the copy's name.
// A copy of "=" has the source's name, and "-" is none that could be compared.
const references = `
pullSecret Secret .dockerconfigjson pull-secret
sshKey Secret id_rsa.pub ssh-key
additionalTrustBundle ConfigMap ca-bundle.crt user-ca-bundle
serviceAccountSigningKey Secret key -
auditWebhook Secret webhook-kubeconfig =
secretEncryption.aescbc.activeKey Secret key =
secretEncryption.aescbc.backupKey Secret key =
secretEncryption.kms.ibmcloud.auth.unmanaged.credentials Secret iam_apikey =
etcd.unmanaged.tls.clientSecret Secret etcd-client-ca.crt,etcd-client.crt,etcd-client.key =
platform.kubevirt.credentials.infraKubeConfigSecret Secret kubeconfig kubevirt-infra-credentials
platform.openstack.identityRef Secret clouds.yaml =
platform.powervs.kubeCloudControllerCreds Secret ibm-credentials.env,ibmcloud_api_key =
platform.powervs.ingressOperatorCloudCreds Secret ibm-credentials.env,ibmcloud_api_key =
platform.powervs.storageOperatorCloudCreds Secret ibm-credentials.env,ibmcloud_api_key =
platform.powervs.imageRegistryOperatorCloudCreds Secret ibm-credentials.env,ibmcloud_api_key =
platform.powervs.nodePoolManagementCreds Secret ibm-credentials.env =
configuration.apiServer.servingCerts.namedCertificates[0].servingCertificate Secret tls.crt,tls.key =
configuration.apiServer.clientCA ConfigMap ca-bundle.crt =
configuration.authentication.oauthMetadata ConfigMap oauthMetadata =
configuration.authentication.webhookTokenAuthenticator.kubeConfig Secret kubeConfig =
configuration.authentication.webhookTokenAuthenticators[0].kubeConfig Secret kubeConfig =
configuration.authentication.oidcProviders[0].issuer.issuerCertificateAuthority ConfigMap ca-bundle.crt =
configuration.authentication.oidcProviders[0].oidcClients[0].clientSecret Secret clientSecret =
configuration.image.additionalTrustedCA ConfigMap * =
configuration.proxy.trustedCA ConfigMap ca-bundle.crt =
configuration.scheduler.policy ConfigMap policy.cfg =
configuration.ingress.componentRoutes[0].servingCertKeyPairSecret Secret tls.crt,tls.key -
configuration.oauth.templates.login Secret login.html =
configuration.oauth.templates.providerSelection Secret providers.html =
configuration.oauth.templates.error Secret errors.html =
IDP.basicAuth.ca ConfigMap ca.crt =
IDP.github.ca ConfigMap ca.crt =
IDP.gitlab.ca ConfigMap ca.crt =
IDP.keystone.ca ConfigMap ca.crt =
IDP.ldap.ca ConfigMap ca.crt =
IDP.openID.ca ConfigMap ca.crt =
IDP.requestHeader.ca ConfigMap ca.crt =
IDP.github.clientSecret Secret clientSecret =
IDP.gitlab.clientSecret Secret clientSecret =
IDP.google.clientSecret Secret clientSecret =
IDP.openID.clientSecret Secret clientSecret =
IDP.basicAuth.tlsClientCert Secret tls.crt =
IDP.keystone.tlsClientCert Secret tls.crt =
IDP.basicAuth.tlsClientKey Secret tls.key =
IDP.keystone.tlsClientKey Secret tls.key =
IDP.htpasswd.fileData Secret htpasswd =
IDP.ldap.bindPassword Secret bindPassword =
config[0] ConfigMap config -
tuningConfig[0] ConfigMap tuning -
`

func nest(path tree.Path, value any) any {
	if len(path) == 0 {
		return value
	}
	if _, isIndex := tree.Index(path[0]); isIndex {
		return []any{nest(path[1:], value)}
	}
	return tree.Map{path[0]: nest(path[1:], value)}
}

func describe(found []hypershift.Reference) string {
	var lines []string
	for _, reference := range found {
		copyName := strings.Replace(reference.CopyName(), "source", "=", 1)
		if reference.Copy == hypershift.NotCopied {
			copyName = "-"
		}
		lines = append(lines, strings.Join([]string{reference.Path, reference.Kind, strings.Join(slices.Sorted(maps.Keys(reference.Keys)), ","), copyName}, " "))
	}
	return strings.Join(lines, "\n")
}

func TestReferences(t *testing.T) {
	for line := range strings.SplitSeq(strings.TrimSpace(references), "\n") {
		field, rest, _ := strings.Cut(strings.Replace(line, "IDP", "configuration.oauth.identityProviders[0]", 1), " ")
		path, kind := "spec."+field+".name", hypershift.HostedCluster
		if strings.HasSuffix(field, "onfig[0]") {
			kind = hypershift.NodePool
		}
		naming := func(name string) tree.Map {
			object := tree.With(tree.Object(nest(tree.ParsePath(path), name)), kind, "kind")
			return tree.With(object, "OIDC", "spec", "configuration", "authentication", "type")
		}
		if got, want := describe(hypershift.References(naming("source"))), path+" "+rest; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		if got := hypershift.KindOfReference(path); kind == hypershift.HostedCluster && !strings.HasPrefix(rest, got+" ") {
			t.Errorf("%s is said to name a %s", path, got)
		}
		if got := hypershift.References(naming("")); len(got) > 0 {
			t.Errorf("an empty %s is taken for a reference", path)
		}
	}
}

func TestConditionalReferences(t *testing.T) {
	for spec, want := range map[string]string{
		"{configuration: {authentication: {oidcProviders: [{issuer: {issuerCertificateAuthority: {name: source}}}]}}}": "",
		"{platform: {aws: {rolesRef: {nodePoolManagementARN: 'arn:aws:iam::1:role/a'}}}}":                              "",
		"{platform: {aws: {rolesRef: {nodePoolManagementARN: 'arn-from-secret::source'}}}}":                            "spec.platform.aws.rolesRef.nodePoolManagementARN Secret credentials -",
		"{secretEncryption: {kms: {aws: {auth: {awsKms: 'arn-from-secret::source'}}}}}":                                "spec.secretEncryption.kms.aws.auth.awsKms Secret credentials -",
	} {
		if got := describe(hypershift.References(fixtures.Decode("{kind: HostedCluster, spec: " + spec + "}"))); got != want {
			t.Errorf("%s: got %q, want %q", spec, got, want)
		}
	}
}

func TestCopyMatches(t *testing.T) {
	cluster := fixtures.Decode("{kind: HostedCluster, spec: {additionalTrustBundle: {name: a}, configuration: {proxy: {trustedCA: {name: a}}}}}")
	found := hypershift.References(cluster)
	source, withLeftover := fixtures.Decode("data: {ca-bundle.crt: x}"), fixtures.Decode("data: {ca-bundle.crt: x, wrong-key: x}")
	if byKey := found[0]; !byKey.CopyMatches(source, withLeftover) || byKey.CopyMatches(source, nil) {
		t.Error("a copy of keys must be judged by those keys alone")
	}
	if verbatim := found[1]; verbatim.CopyMatches(source, withLeftover) || !verbatim.CopyMatches(source, source) {
		t.Error("a verbatim copy must be judged by all of its keys")
	}
}

func TestTheCAOfAnOpenStackIdentity(t *testing.T) {
	cluster := fixtures.Decode("{kind: HostedCluster, spec: {platform: {openstack: {identityRef: {name: a}}}}}")
	identity := hypershift.References(cluster)[0]
	without := fixtures.Decode("data: {clouds.yaml: x, unread: x}")
	first, second := tree.With(without, "one", "data", "cacert"), tree.With(without, "two", "data", "cacert")

	if identity.CopyMatches(second, first) || identity.CopyMatches(first, without) {
		t.Error("a copy with another cacert, or none, passes for current")
	}
	if !identity.CopyMatches(without, first) || !slices.Equal(identity.LeftInCopy(without, first), []string{"cacert"}) {
		t.Error("a dropped cacert, which the operator leaves in the copy, must be named and not waited for")
	}

	// Records hold digests of this very text.
	const recorded = `{"clouds.yaml":"x"}`
	seen := []string{recorded}
	for _, source := range []tree.Map{without, first, second} {
		if got := tree.JSON(identity.UsedDataInFirstRelease(source)); got != recorded {
			t.Errorf("the first release is said to have recorded %s", got)
		}
		used := tree.JSON(identity.UsedData(source))
		if slices.Contains(seen, used) {
			t.Errorf("%s cannot be told from other content", used)
		}
		seen = append(seen, used)
	}
}
