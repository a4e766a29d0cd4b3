// Package systemd tests the node agent under a real systemd, in a Debian system that systemd-nspawn boots.
//
// The agent, the API server, systemctl, p11-kit's trust extraction, podman and the TLS registry are real.
// CRI-O, crictl, kubelet and the agent's pod are stand-ins, which testdata/node holds and describes.
//
// The tests need Linux, root, systemd-nspawn and mmdebstrap. Without those they are skipped, unless
// GITSYNC_TEST_SYSTEMD is "required".
package systemd
