package rotation

import (
	"slices"

	"github.com/gitsync-hcp/gitsync/test/standin"
)

// This file checks promise 5: a key that etcd's data needs is neither deleted nor revoked.

type keyWatch struct {
	// keysHad lists, by cluster, every key that has been its live active one.
	keysHad     map[string][]string
	revokedKeys []string
}

func (k *keyWatch) isRevokedKey(name string) bool { return slices.Contains(k.revokedKeys, name) }

func (o *oracle) noteEtcdKey(c *standin.Cluster) {
	if key := keysOf(o.server.Content(hostedCluster, c.Name)).active; !slices.Contains(o.keysHad[c.Name], key) {
		o.keysHad[c.Name] = append(o.keysHad[c.Name], key)
	}
}

// sawYesToKey revokes every other key that the users of a key have had.
func (o *oracle) sawYesToKey(key string) {
	// Whoever has pushed a key again, in a commit that gitsync has yet to apply, does not revoke it.
	var broughtBack []string
	for _, unseen := range o.commits[o.applied.number+1:] {
		for name, file := range unseen.clusters {
			if file.keys != o.applied.clusters[name].keys {
				broughtBack = append(broughtBack, file.keys.names()...)
			}
		}
	}
	for _, c := range o.model.Clusters {
		if keysOf(o.server.Content(hostedCluster, c.Name)).active != key {
			continue
		}
		for _, earlier := range o.keysHad[c.Name] {
			if earlier != key && slices.Contains(c.EncryptedWith, earlier) {
				o.fail(5, "a key that etcd needs is called revocable", "%s says yes, and %s needs %s", key, c.Name, earlier)
			}
			if earlier != key && !o.isRevokedKey(earlier) && !slices.Contains(broughtBack, earlier) {
				o.tell("    %s says yes, so %s is revoked", key, earlier)
				o.revokedKeys, o.reached["a revocation of an etcd key"] = append(o.revokedKeys, earlier), true
			}
		}
	}
	o.checkEtcdKeys()
}

func (o *oracle) checkEtcdKeys() {
	for _, c := range o.model.Clusters {
		for _, key := range c.EncryptedWith {
			switch {
			case o.isRevokedKey(key):
				o.fail(5, "etcd needs a key that is revoked", "%s needs %s", c.Name, key)
			case o.server.Content(secret, key) == nil:
				o.fail(5, "etcd needs a key that is deleted", "%s needs %s", c.Name, key)
			}
		}
		for _, key := range o.keysHad[c.Name] {
			if o.server.Content(secret, key) == nil {
				o.reached["the deletion of an etcd key"] = true
			}
		}
		if len(c.EncryptedWith) > 1 && !o.model.ReportsEncryption {
			o.reached["two keys in an etcd that tracks none"] = true
		}
	}
}

// canReachYes reports whether good order is enough for a yes. Under an operator that never encrypts etcd anew it is
// not for a key, which stays in use.
func (w *world) canReachYes(source string) bool {
	return w.model.ReportsEncryption || !isEtcdKey(source)
}
