package standin

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// Etcd is the truth about the encryption of a control plane's data. The name of a Secret stands for its key.
type Etcd struct {
	// EncryptedWith lists the keys that some data needs. It is never edited in place.
	EncryptedWith []string
	// tracked is the control plane's own status, which the HostedCluster's follows.
	tracked encryptionStatus
}

type encryptionStatus struct {
	active, target string
	// migrations counts those that have begun.
	migrations int
}

func (c *Cluster) activeKey() string {
	return tree.String(c.HandedOn, "spec", "secretEncryption", "aescbc", "activeKey", "name")
}

// takeKey has a control plane that does not track its key write with that of the spec from now on.
// It never writes its old data again.
func (c *Cluster) takeKey() {
	if c.tracked.active == "" && c.activeKey() != "" {
		c.writeWith(c.activeKey())
	}
}

func (e *Etcd) writeWith(key string) {
	if !slices.Contains(e.EncryptedWith, key) {
		e.EncryptedWith = append(slices.Clip(e.EncryptedWith), key)
	}
}

// reencrypt takes one step of a control plane that tracks its key. It ends one migration before it begins the next.
func (m *Model) reencrypt(c *Cluster) bool {
	switch status, wanted := &c.tracked, c.activeKey(); {
	case !m.ReportsEncryption || wanted == "":
		return false
	case status.active == "":
		status.active = wanted
	case status.target == "" && status.active == wanted || !m.mayPass(c.Name, Reencrypting):
		return false
	case status.target == "":
		status.target = wanted
		status.migrations++
	case !slices.Contains(c.EncryptedWith, status.target):
		c.writeWith(status.target)
	default:
		c.EncryptedWith = []string{status.target}
		status.active, status.target = status.target, ""
	}
	return true
}

// withEncryption returns a HostedCluster with the status of its encryption, if the control plane has any.
func (m *Model) withEncryption(c *Cluster, cluster tree.Map) tree.Map {
	if c.tracked.active == "" {
		return cluster
	}
	describe := func(name string) tree.Map {
		key := decode(tree.String(m.Server.Get(secret, c.Namespace, name), "data", "key"))
		return tree.Map{"provider": "AESCBC", "aescbc": tree.Map{
			"secret": tree.Map{"name": name}, "dataHash": fmt.Sprintf("%x", sha256.Sum256([]byte(key))),
		}}
	}
	encryption, latest := tree.Map{"activeKey": describe(c.tracked.active)}, "Completed"
	if c.tracked.target != "" {
		encryption["targetKey"], latest = describe(c.tracked.target), "Migrating"
	}
	if m.OnlyKeys {
		return tree.With(cluster, encryption, "status", "secretEncryption")
	}
	if c.tracked.migrations > 0 {
		encryption["history"] = []any{tree.Map{"state": latest}}
	}
	return m.withConditions(tree.With(cluster, encryption, "status", "secretEncryption"), generationOf(c.HandedOn),
		conditions{"EtcdDataEncryptionUpToDate": is(c.tracked.target == "")})
}
