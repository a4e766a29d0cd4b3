package host

import "path"

// Files that ignition writes, and that the agent overwrites on Replace pools only.
const (
	pullSecretPath          = "/var/lib/kubelet/config.json"
	ignitionTrustBundlePath = anchorsDir + "/openshift-config-user-ca-bundle.crt"
	ignitionSSHKeysPath     = sshKeysDir + "/ignition"
)

// Extra files, which are the agent's own.
const (
	extraTrustBundlePath = anchorsDir + "/gitsync.crt"
	extraSSHKeysPath     = sshKeysDir + "/gitsync"
	mirrorsPath          = registriesDir + "/99-gitsync.conf"
	// registryCAName leaves ca.crt to whoever else configures the registry. Every *.crt is read.
	registryCAName = "gitsync.crt"

	journalPath = "/var/lib/gitsync/journal.json"
	lockPath    = "/run/gitsync-agent.lock"
)

const (
	anchorsDir     = "/etc/pki/ca-trust/source/anchors"
	sshKeysDir     = "/home/core/.ssh/authorized_keys.d"
	registriesPath = "/etc/containers/registries.conf"
	registriesDir  = "/etc/containers/registries.conf.d"
	certsDir       = "/etc/containers/certs.d"
	dockerCertsDir = "/etc/docker/certs.d"
	passwdPath     = "/etc/passwd"
	selinuxPath    = "/sys/fs/selinux/enforce"
)

func isIgnitionFile(p string) bool {
	return p == pullSecretPath || p == ignitionTrustBundlePath || p == ignitionSSHKeysPath
}

func isRegistryCA(p string) bool {
	return path.Dir(path.Dir(p)) == certsDir
}
