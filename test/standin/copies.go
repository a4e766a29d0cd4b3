package standin

import (
	"cmp"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// The copies that have a name of their own in a control-plane namespace. The others have that of their source.
const (
	PullSecretCopy = "pull-secret"
	BundleCopy     = "user-ca-bundle"
	sshKeyCopy     = "ssh-key"
)

// The keys at which sources have their content.
const (
	pullSecretKey = ".dockerconfigjson"
	bundleKey     = "ca-bundle.crt"
	sshKeyKey     = "id_rsa.pub"
)

// Content is what a payload, a pod or a machine has of the cluster's credentials.
type Content struct {
	// PullSecret is in base64, as in a Secret. CAs holds bundles one after the other.
	PullSecret, CAs string
}

// Text returns all of it in plain text.
func (c Content) Text() string { return decode(c.PullSecret) + c.CAs }

// Copy returns the content of the pull secret's copy, or of a ConfigMap with CAs, in a control-plane namespace.
func (m *Model) Copy(c *Cluster, name string) Content {
	switch name {
	case PullSecretCopy:
		return Content{PullSecret: tree.String(m.Server.Get(secret, c.Namespace, name), "data", pullSecretKey)}
	case ServerConfig:
		return Content{CAs: c.serverCAs}
	}
	return Content{CAs: tree.String(m.Server.Get(configMap, c.Namespace, name), "data", bundleKey)}
}

// ProxyCA returns the name of the proxy CA that the control plane uses, or "".
func (c *Cluster) ProxyCA() string { return proxyCAOf(c.HandedOn["spec"]) }

func proxyCAOf(spec any) string {
	return tree.String(spec, "configuration", "proxy", "trustedCA", "name")
}

// source is a Secret or ConfigMap that a HostedCluster can name.
type source struct{ kind, name, copy string }

// sourcesOf lists what the operator copies, in its order.
func sourcesOf(spec any) []source {
	sources := []source{
		{secret, tree.String(spec, "pullSecret", "name"), PullSecretCopy},
		{secret, tree.String(spec, "sshKey", "name"), sshKeyCopy},
		{configMap, tree.String(spec, "additionalTrustBundle", "name"), BundleCopy},
		{configMap, tree.String(spec, "configuration", "image", "additionalTrustedCA", "name"), ""},
		{configMap, proxyCAOf(spec), ""},
		{secret, tree.String(spec, "secretEncryption", "aescbc", "activeKey", "name"), ""},
		{secret, tree.String(spec, "secretEncryption", "aescbc", "backupKey", "name"), ""},
		{secret, tree.String(spec, "platform", "openstack", "identityRef", "name"), ""},
	}
	for _, provider := range tree.List(spec, "configuration", "oauth", "identityProviders") {
		sources = append(sources,
			source{configMap, tree.String(provider, "openID", "ca", "name"), ""},
			source{secret, tree.String(provider, "openID", "clientSecret", "name"), ""},
		)
	}
	return sources
}

// copyOneSource brings the first stale copy up to date. Like the real loop, it stops at a source that is not found.
func (m *Model) copyOneSource(c *Cluster, cluster tree.Map) (wrote, found bool) {
	for _, s := range sourcesOf(cluster["spec"]) {
		if s.name == "" {
			if s.copy != "" && m.remove(m.Server.Get(s.kind, c.Namespace, s.copy)) {
				return true, true
			}
			continue
		}
		original := m.Server.Get(s.kind, m.Namespace, s.name)
		if original == nil {
			return false, false
		}
		if !m.needsNudge() && !m.NoDefaults {
			// The annotation is how the operator's watch finds the cluster.
			wrote = m.save(original, withAnnotation(original, "referenced-resource."+prefix+c.Name, "true"))
		}
		wrote = m.ensure(s.kind, c.Namespace, cmp.Or(s.copy, s.name), func(copied tree.Map) tree.Map {
			if s.copy == "" {
				copied = with(copied, tree.Get(original, "metadata", "labels"), "metadata", "labels")
			}
			return with(copied, original["data"], "data")
		}) || wrote
		if wrote {
			return true, true
		}
	}
	return false, true
}

// CopyAtOnce brings every copy up to date, and does nothing else. It is for a caller that cannot take turns.
func (m *Model) CopyAtOnce() {
	m.Notice()
	for _, c := range m.Clusters {
		for cluster, wrote := m.hostedCluster(c), true; wrote && cluster != nil; {
			wrote, _ = m.copyOneSource(c, cluster)
		}
	}
}
