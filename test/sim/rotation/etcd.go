package rotation

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/test/sim"
)

// This file is the AES key of etcd: the commits that change it, and what a control plane encrypts its data with.
// Each key has a Secret of its own, so the name of that stands for the key.

const (
	keyPrefix = "etcd-"
	firstKey  = keyPrefix + "0"
)

func isEtcdKey(source string) bool { return strings.HasPrefix(source, keyPrefix) }

func keyBytes(name string) []byte { return fmt.Appendf(nil, "%32s", name) }

func keyData(name string) tree.Map {
	return tree.Map{"key": base64.StdEncoding.EncodeToString(keyBytes(name))}
}

// etcdKeys are those that a HostedCluster names. The backup may be empty.
type etcdKeys struct{ active, backup string }

func (k etcdKeys) names() []string {
	return slices.DeleteFunc([]string{k.active, k.backup}, func(name string) bool { return name == "" })
}

func (k etcdKeys) spec() tree.Map {
	keys := tree.Map{"activeKey": tree.Map{"name": k.active}}
	if k.backup != "" {
		keys["backupKey"] = tree.Map{"name": k.backup}
	}
	return tree.Map{"type": "aescbc", "aescbc": keys}
}

func keysOf(cluster tree.Map) etcdKeys {
	keys := tree.Object(cluster, "spec", "secretEncryption", "aescbc")
	return etcdKeys{tree.String(keys, "activeKey", "name"), tree.String(keys, "backupKey", "name")}
}

// The variants of a new key, which are the bits of Step.N.
const (
	withoutBackup = 1 << iota
	forOneCluster
	newKeys
)

// rotateEtcdKey gives the clusters a new key. Without a backup, that is what a generator's rename does.
func rotateEtcdKey(_ *world, next *commit, step sim.Step) {
	for name, file := range next.clusters {
		if name != "a" && step.N&forOneCluster != 0 {
			continue
		}
		file.keys = etcdKeys{active: keyPrefix + strconv.Itoa(next.number), backup: file.keys.active}
		if step.N&withoutBackup != 0 {
			file.keys.backup = ""
		}
		next.clusters[name] = file
	}
}

// revertEtcdKey takes back the last commit that changed cluster a's active key, unless the earlier one is revoked.
func revertEtcdKey(w *world, next *commit, _ sim.Step) {
	present := next.clusters["a"].keys.active
	for _, old := range slices.Backward(w.commits) {
		keys := old.clusters["a"].keys
		if keys.active == present {
			continue
		}
		for name, file := range next.clusters {
			if file.keys.active == present && !slices.ContainsFunc(keys.names(), w.oracle.isRevokedKey) {
				file.keys = keys
				next.clusters[name] = file
			}
		}
		return
	}
}

func dropBackupKeys(_ *world, next *commit, _ sim.Step) {
	for name, file := range next.clusters {
		file.keys.backup = ""
		next.clusters[name] = file
	}
}

// mendEtcdKeys drops the backups where the operator needs none, and elsewhere names the live key as one.
func mendEtcdKeys(w *world, next *commit, step sim.Step) {
	if w.model.reportsEncryption {
		dropBackupKeys(w, next, step)
		return
	}
	for name, file := range next.clusters {
		if live := keysOf(w.server.Content(hostedCluster, name)).active; live != "" && live != file.keys.active {
			file.keys.backup = live
			next.clusters[name] = file
		}
	}
}

// etcd is the encryption of one control plane's data.
type etcd struct {
	// handedOn is what the control plane has been told. copiedKeys are in its namespace. Neither list is edited in place.
	handedOn   etcdKeys
	copiedKeys []string
	// encryptedWith lists the keys that some data needs.
	encryptedWith []string
	// tracked is the control plane's status, and shown what the HostedCluster has of that.
	tracked, shown encryptionStatus
}

type encryptionStatus struct {
	active, target string
	// migrations counts those that have begun.
	migrations int
}

// copyEtcdKey copies one key. found is false if the Secret of one is missing.
func (h *hyperShift) copyEtcdKey(c *cluster, keys etcdKeys) (acted, found bool) {
	for _, name := range keys.names() {
		if h.server.Content(secret, name) == nil {
			return false, false
		}
		if !slices.Contains(c.copiedKeys, name) {
			c.copiedKeys = append(slices.Clip(c.copiedKeys), name)
			return true, true
		}
	}
	return false, true
}

// handOnKeys gives the control plane the keys of the spec. One that does not track its key writes with the new one
// from now on, and never writes its old data again.
func (h *hyperShift) handOnKeys(c *cluster, keys etcdKeys) {
	c.handedOn = keys
	if c.tracked.active == "" {
		c.writeWith(keys.active)
	}
}

func (e *etcd) writeWith(key string) {
	if !slices.Contains(e.encryptedWith, key) {
		e.encryptedWith = append(slices.Clip(e.encryptedWith), key)
	}
}

// reencrypt takes one step of a control plane that tracks its key. It ends one migration before it begins the next.
func (h *hyperShift) reencrypt(c *cluster) bool {
	switch status := &c.tracked; {
	case !h.reportsEncryption || c.handedOn.active == "":
		return false
	case status.active == "":
		status.active = c.handedOn.active
	case status.target == "" && status.active == c.handedOn.active:
		return false
	case status.target == "":
		status.target = c.handedOn.active
		status.migrations++
	case !slices.Contains(c.encryptedWith, status.target):
		c.writeWith(status.target)
	default:
		c.encryptedWith = []string{status.target}
		status.active, status.target = status.target, ""
	}
	return true
}

// addTo returns the status of a HostedCluster with that of its encryption, if there is any.
func (s encryptionStatus) addTo(status tree.Map, generation int64) tree.Map {
	if s.active == "" {
		return status
	}
	describe := func(name string) tree.Map {
		key := tree.Map{"secret": tree.Map{"name": name}, "dataHash": fmt.Sprintf("%x", sha256.Sum256(keyBytes(name)))}
		return tree.Map{"provider": "AESCBC", "aescbc": key}
	}
	encryption, latest := tree.Map{"activeKey": describe(s.active)}, "Completed"
	if s.target != "" {
		encryption["targetKey"], latest = describe(s.target), "Migrating"
	}
	if s.migrations > 0 {
		encryption["history"] = []any{tree.Map{"state": latest}}
	}
	status["secretEncryption"] = encryption
	status["conditions"] = append(tree.List(status, "conditions"),
		condition("EtcdDataEncryptionUpToDate", s.target == "", generation))
	return status
}
