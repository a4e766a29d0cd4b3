package check

import (
	"github.com/gitsync-hcp/gitsync/internal/code"
	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/planner/draft"
	"github.com/gitsync-hcp/gitsync/internal/tree"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// etcdStaysReadable finds the change that takes away a key which etcd's data is encrypted with. A control plane that
// does not track its key knows only the two in the spec, and never writes its data again by itself.
func etcdStaysReadable(d *draft.Draft, cluster *draft.Object) draft.Findings {
	before, plain, isTracked := cluster.Before, cluster.Plain, hypershift.TracksEtcdKey(cluster.Before)
	if d.Observed.Unknown.Status {
		before, plain = hypershift.WithGeneratedKey(before), hypershift.WithGeneratedKey(plain)
		isTracked = d.Observed.Rules.TracksEtcdKey(before)
	}
	was, is := hypershift.EtcdKeysOf(before), hypershift.EtcdKeysOf(plain)
	isLost := func(key any) bool {
		return key != nil && !hasEncryptedNothing(d, cluster, key) &&
			!isSameKey(d, cluster, key, is.Active) && !isSameKey(d, cluster, key, is.Backup)
	}
	report := func(severity fleet.Severity, path, format string, arguments ...any) draft.Findings {
		return ofCluster(d, cluster.ID, cluster.Problem(severity, code.EncryptionKeyDropped, path, format, arguments...))
	}
	switch {
	case was.At != is.At && isLost(was.Active):
		return report(fleet.Error, "spec.secretEncryption",
			"etcd is encrypted with the key in %s, and cannot be read without it; undo the edit", was.At)
	case isTracked:
	case isLost(was.Active):
		return report(fleet.Error, is.At+".activeKey",
			"etcd is encrypted with the key that this replaces, and the cluster is not known to remember it; "+
				"write backupKey: %s beside activeKey, and keep that key", tree.JSON(was.Active))
	case isLost(was.Backup):
		return report(fleet.Warning, is.At+".backupKey",
			"whatever is still encrypted with %s becomes unreadable; "+
				"make sure that every Secret of the hosted cluster has been written since it became the backup",
			tree.JSON(was.Backup))
	}
	return nil
}

// secretOf returns the Secret that an AES key names. For a key in a KMS, it has no name.
func secretOf(cluster *draft.Object, key any) fleet.ID {
	return fleet.NewID(hypershift.Secret, cluster.ID.Namespace, tree.String(key, "name"))
}

// isSameKey reports whether a key of the live cluster is one of those in Git, under its own name or another.
func isSameKey(d *draft.Draft, cluster *draft.Object, live, inGit any) bool {
	was, had := hypershift.Value(d.Before(secretOf(cluster, live)), hypershift.AESKeyKey)
	is, _ := hypershift.Value(d.Plain(secretOf(cluster, inGit)), hypershift.AESKeyKey)
	isRemade := d.StepTo(secretOf(cluster, inGit), d.Plain).Remakes(hypershift.AESKeyKey)
	return tree.Equal(live, inGit) || had && was == is && !isRemade
}

// hasEncryptedNothing reports whether a key is only a wrong name, for want of which the cluster has never come up.
func hasEncryptedNothing(d *draft.Draft, cluster *draft.Object, key any) bool {
	secret := secretOf(cluster, key)
	return !d.Observed.Unknown.Status && secret.Name != "" && d.Before(secret) == nil &&
		!hypershift.HasBeenAvailable(cluster.Before)
}
