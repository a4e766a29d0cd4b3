package rotation

import (
	"slices"
)

// This file checks promise 5: a key that etcd's data needs is neither deleted nor revoked.

type keyWatch struct {
	// keysHad lists, by cluster, every key that has been its live active one.
	keysHad     map[string][]string
	revokedKeys []string
}

func (k *keyWatch) isRevokedKey(name string) bool { return slices.Contains(k.revokedKeys, name) }

func (o *oracle) noteEtcdKey(c *cluster) {
	if key := keysOf(o.server.Content(hostedCluster, c.name)).active; !slices.Contains(o.keysHad[c.name], key) {
		o.keysHad[c.name] = append(o.keysHad[c.name], key)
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
	for _, c := range o.model.clusters {
		if keysOf(o.server.Content(hostedCluster, c.name)).active != key {
			continue
		}
		for _, earlier := range o.keysHad[c.name] {
			if earlier != key && slices.Contains(c.encryptedWith, earlier) {
				o.fail(5, "a key that etcd needs is called revocable", "%s says yes, and %s needs %s", key, c.name, earlier)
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
	for _, c := range o.model.clusters {
		for _, key := range c.encryptedWith {
			switch {
			case o.isRevokedKey(key):
				o.fail(5, "etcd needs a key that is revoked", "%s needs %s", c.name, key)
			case o.server.Content(secret, key) == nil:
				o.fail(5, "etcd needs a key that is deleted", "%s needs %s", c.name, key)
			}
		}
		for _, key := range o.keysHad[c.name] {
			if o.server.Content(secret, key) == nil {
				o.reached["the deletion of an etcd key"] = true
			}
		}
		if len(c.encryptedWith) > 1 && !o.model.reportsEncryption {
			o.reached["two keys in an etcd that tracks none"] = true
		}
	}
}

// canReachYes reports whether good order is enough for a yes. Under an operator that never encrypts etcd anew it is
// not for a key, which stays in use.
func (w *world) canReachYes(source string) bool {
	return w.model.reportsEncryption || !isEtcdKey(source)
}
