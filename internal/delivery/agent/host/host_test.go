package host_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/delivery/agent/protocol"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

func TestApplyWritesEveryFileAndRunsEachFollowUpOnce(t *testing.T) {
	n, payload := newNode(t), fullPayload(t)
	must(t, os.RemoveAll(n.Path(t, "/home/core/.ssh")))
	uid, gid := os.Geteuid(), os.Getegid()
	if uid == 0 {
		uid, gid = 1000, 1001
		n.Write(t, "/etc/passwd", []byte("core:x:1000:1001::/var/home/core:/bin/bash\n"))
	}
	must(t, n.Apply(t.Context(), "one", payload))
	must(t, n.Apply(t.Context(), "one", payload))

	n.wantFile(t, testenv.NodePullSecret, payload.PullSecret)
	n.wantFile(t, testenv.NodeTrustBundle, payload.TrustBundle)
	n.wantFile(t, registryCAPath, payload.RegistryCAs["registry.example.com:5000"])
	n.wantFile(t, "/var"+testenv.NodeSSHKeys, payload.SSHKeys)
	for path, mode := range map[string]os.FileMode{
		testenv.NodePullSecret: 0o600, testenv.NodeTrustBundle: 0o600, testenv.NodeSSHKeys: 0o600,
		"/home/core/.ssh": 0o700,
		registryCAPath:    0o644, filepath.Dir(registryCAPath): 0o755, mirrorsPath: 0o644,
		journalPath: 0o600, filepath.Dir(journalPath): 0o700,
	} {
		n.wantMode(t, path, mode)
	}
	for _, path := range []string{testenv.NodeSSHKeys, filepath.Dir(testenv.NodeSSHKeys), "/home/core/.ssh"} {
		info, err := os.Stat(n.Path(t, path))
		must(t, err)
		if stat := info.Sys().(*syscall.Stat_t); int(stat.Uid) != uid || int(stat.Gid) != gid {
			t.Errorf("%s belongs to %d:%d, want core", path, stat.Uid, stat.Gid)
		}
	}
	want := []string{
		"restorecon " + testenv.NodePullSecret,
		"restorecon " + testenv.NodeTrustBundle,
		"restorecon " + filepath.Dir(registryCAPath) + " " + registryCAPath,
		"restorecon " + mirrorsPath,
		"restorecon /var/home/core/.ssh /var/home/core/.ssh/authorized_keys.d /var" + testenv.NodeSSHKeys,
		updateTrust, resetUnits, restartCRIO, "systemctl start --no-block kubelet.service",
		"systemctl is-active crio.service", askCRIO, "systemctl is-active kubelet.service",
	}
	if got := n.Calls(t); !slices.Equal(got, want) {
		t.Errorf("calls:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestOnlyWhatChangedIsFollowedUp(t *testing.T) {
	full := fullPayload(t)
	for name, test := range map[string]struct {
		payload protocol.Payload
		want    []string
	}{
		"trust bundle": {protocol.Payload{TrustBundle: full.TrustBundle}, []string{updateTrust, restartCRIO}},
		"mirror":       {protocol.Payload{Mirrors: full.Mirrors}, []string{reloadCRIO}},
		"the rest":     {protocol.Payload{PullSecret: full.PullSecret, RegistryCAs: full.RegistryCAs, SSHKeys: full.SSHKeys}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			must(t, n.Apply(t.Context(), "one", test.payload))
			n.wantRestarts(t, test.want...)
		})
	}
}

func TestTrustStoreIsUpdatedDirectlyWithoutItsUnit(t *testing.T) {
	n := newNode(t)
	n.Break(t, updateTrust)
	must(t, n.Apply(t.Context(), "one", protocol.Payload{TrustBundle: testenv.NewCA(t)}))
	want := []string{updateTrust, "update-ca-trust", resetUnits, restartCRIO}
	if got := n.Calls(t)[1:5]; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestNodeThatIsRightIsLeftAlone(t *testing.T) {
	for _, extraFilesOnly := range []bool{false, true} {
		t.Run(fmt.Sprint("extraFilesOnly=", extraFilesOnly), func(t *testing.T) {
			n, payload := newNode(t), fullPayload(t)
			first, second := payload.TrustBundle, testenv.NewCA(t)
			payload.TrustBundle, payload.ExtraFilesOnly = slices.Concat(first, second), extraFilesOnly
			n.Write(t, testenv.NodePullSecret, []byte("{\n  \"auths\": {\"registry.example.com\": {\"auth\": \"YTpi\"}}\n}\n"))
			n.Write(t, testenv.NodeTrustBundle, slices.Concat([]byte("# from ignition\n"), second, first, first))
			n.Write(t, testenv.NodeSSHKeys, bytes.TrimSpace(payload.SSHKeys))
			n.Write(t, "/etc/docker/certs.d/registry.example.com:5000/ca.crt", payload.RegistryCAs["registry.example.com:5000"])
			n.Write(t, testenv.NodeRegistries, []byte(`[[registry]]
				prefix = ""
				location = "quay.io/team"
				mirror = [{location = "registry.example.com/team", pull-from-mirror = "digest-only"}]`))
			before := n.tree(t)

			if matches, err := n.Matches(payload); !matches || err != nil {
				t.Errorf("Matches = %v, %v", matches, err)
			}
			must(t, n.Apply(t.Context(), "one", payload))
			n.wantTree(t, before)
			n.wantFile(t, journalPath, nil)
			if calls := n.Calls(t); len(calls) > 0 {
				t.Errorf("ran %q", calls)
			}
		})
	}
}

func TestExtraFilesComeAndGoWithoutTouchingStockOnes(t *testing.T) {
	n, payload := newNode(t), fullPayload(t)
	payload.ExtraFilesOnly = true
	before := n.tree(t)
	must(t, n.Apply(t.Context(), "one", payload))
	must(t, n.Keep())
	n.wantFile(t, extraTrustBundle, payload.TrustBundle)
	n.wantFile(t, extraSSHKeys, payload.SSHKeys)
	n.wantFile(t, testenv.NodePullSecret, []byte(`{"auths":{}}`))

	must(t, n.Apply(t.Context(), "two", protocol.Payload{ExtraFilesOnly: true}))
	n.wantTree(t, before)
	n.wantRestarts(t, updateTrust, restartCRIO, updateTrust, restartCRIO)
}

func TestDroppedFieldsLeaveStockFilesAndOthersFiles(t *testing.T) {
	n, payload := newNode(t), fullPayload(t)
	theirs := filepath.Join(filepath.Dir(registryCAPath), "ca.crt")
	theirCA := testenv.NewCA(t)
	n.Write(t, theirs, theirCA)
	n.Write(t, extraTrustBundle, theirCA)
	must(t, n.Apply(t.Context(), "one", payload))
	must(t, n.Keep())
	must(t, n.Apply(t.Context(), "two", protocol.Payload{}))

	n.wantFile(t, registryCAPath, nil)
	n.wantFile(t, mirrorsPath, nil)
	n.wantFile(t, theirs, theirCA)
	n.wantFile(t, extraTrustBundle, theirCA)
	n.wantFile(t, testenv.NodePullSecret, payload.PullSecret)
	n.wantFile(t, testenv.NodeTrustBundle, payload.TrustBundle)
	n.wantFile(t, testenv.NodeSSHKeys, payload.SSHKeys)
}

func TestRegistryCADoesNotHideDockersDirectory(t *testing.T) {
	const docker = "/etc/docker/certs.d/registry.example.com:5000/"
	n, theirs := newNode(t), testenv.NewCA(t)
	payload := protocol.Payload{RegistryCAs: fullPayload(t).RegistryCAs}
	n.Write(t, docker+"client.key", nil)
	wantError(t, n.Apply(t.Context(), "one", payload), "would hide the client certificate")

	must(t, os.Remove(n.Path(t, docker+"client.key")))
	n.Write(t, docker+"ca.crt", theirs)
	must(t, n.Apply(t.Context(), "one", payload))
	if got := n.Read(t, registryCAPath); !bytes.Contains(got, theirs) ||
		!bytes.Contains(got, payload.RegistryCAs["registry.example.com:5000"]) {
		t.Errorf("want both CAs, got:\n%s", got)
	}
	if matches, err := n.Matches(payload); !matches || err != nil {
		t.Errorf("afterwards, Matches = %v, %v", matches, err)
	}
}

func TestFailureRestoresTheFilesAndIsNotRetried(t *testing.T) {
	commands := []string{"restorecon " + mirrorsPath, restartCRIO, askCRIO, "systemctl is-active kubelet.service"}
	for _, broken := range commands {
		t.Run(broken, func(t *testing.T) {
			n, payload := newNode(t), fullPayload(t)
			must(t, os.Chmod(n.Path(t, testenv.NodeTrustBundle), 0o640))
			before := n.tree(t)
			n.Break(t, broken)
			wantError(t, n.Apply(t.Context(), "bad", payload), broken)
			n.wantTree(t, before)
			if restarts := n.Restarts(t); !slices.Equal(restarts[len(restarts)-2:], []string{updateTrust, restartCRIO}) {
				t.Errorf("the follow-ups were not run for the old files: %q", restarts)
			}

			n.Mend(t)
			calls := n.Calls(t)
			wantError(t, n.Apply(t.Context(), "bad", payload), broken)
			if again := n.Calls(t)[len(calls):]; len(again) > 0 {
				t.Errorf("the failed revision was tried again: %q", again)
			}
			must(t, n.Apply(t.Context(), "retry", payload))
			n.wantFile(t, testenv.NodeTrustBundle, payload.TrustBundle)
		})
	}
}

func TestRevertGoesBackToWhatWasLastKept(t *testing.T) {
	n := newNode(t)
	must(t, n.Apply(t.Context(), "kept", protocol.Payload{TrustBundle: testenv.NewCA(t)}))
	must(t, n.Keep())
	kept := n.tree(t)
	must(t, n.Apply(t.Context(), "superseded", fullPayload(t)))
	must(t, n.Apply(t.Context(), "given-up", fullPayload(t)))
	must(t, n.Revert(t.Context()))
	n.wantTree(t, kept)
}

func TestSymlinksCannotLeadOut(t *testing.T) {
	payload := fullPayload(t)
	links := []string{
		"/home", "/var/lib", "/var/lib/gitsync", "/etc/pki", "/etc/containers/certs.d",
		filepath.Dir(registryCAPath), testenv.NodeTrustBundle,
	}
	for _, link := range links {
		for _, climb := range []string{"", strings.Repeat("../", 30)} {
			t.Run(fmt.Sprintf("%s relative=%v", link, climb != ""), func(t *testing.T) {
				n, outside := newNode(t), t.TempDir()
				target := outside
				if link == testenv.NodeTrustBundle {
					target = filepath.Join(outside, "file")
				}
				must(t, os.RemoveAll(filepath.Join(n.Root, link)))
				must(t, os.Symlink(climb+target, filepath.Join(n.Root, link)))

				must(t, n.Apply(t.Context(), "one", payload))
				if escaped, err := os.ReadDir(outside); err != nil || len(escaped) > 0 {
					t.Errorf("outside the root: %v, %v", escaped, err)
				}
				if matches, err := n.Matches(payload); !matches || err != nil {
					t.Errorf("inside the root, Matches = %v, %v", matches, err)
				}
			})
		}
	}
}

func TestLinkInPlaceOfAFileIsReplacedAndRestored(t *testing.T) {
	n := newNode(t)
	n.Write(t, "/etc/shadow", []byte("precious"))
	keys := n.Path(t, testenv.NodeSSHKeys)
	must(t, os.Remove(keys))
	must(t, os.Symlink("/etc/shadow", keys))
	before := n.tree(t)

	payload := protocol.Payload{SSHKeys: fullPayload(t).SSHKeys}
	must(t, n.Apply(t.Context(), "one", payload))
	n.wantFile(t, "/etc/shadow", []byte("precious"))
	n.wantFile(t, testenv.NodeSSHKeys, payload.SSHKeys)
	must(t, n.Revert(t.Context()))
	n.wantTree(t, before)
}

func TestJournalOfFormat1(t *testing.T) {
	fixture, err := os.ReadFile("testdata/journal-v1.json")
	must(t, err)
	n := newNode(t)
	ownUser := fmt.Appendf(nil, `"uid": %d, "gid": %d`, os.Geteuid(), os.Getegid())
	n.Write(t, journalPath, bytes.ReplaceAll(fixture, []byte(`"uid": 1000, "gid": 1000`), ownUser))
	leftover := "/etc/containers/registries.conf.d/.99-gitsync.conf.gitsync-tmp"
	n.Write(t, leftover, []byte("[[regis"))
	n.Write(t, extraTrustBundle, testenv.NewCA(t))

	if trial, err := n.Recover(t.Context()); trial != "web-first" || err != nil {
		t.Fatalf("Recover = %q, %v", trial, err)
	}
	n.wantFile(t, testenv.NodePullSecret, []byte(`{"auths":{"first.example.com":{}}}`))
	n.wantMode(t, testenv.NodePullSecret, 0o600)
	n.wantFile(t, leftover, nil)
	n.wantRestarts(t, reloadCRIO)

	wantError(t, n.Apply(t.Context(), "web-bad", fullPayload(t)), "exit status 1")
	wantError(t, n.Apply(t.Context(), "web-second", fullPayload(t)), "stopped 3 times")
	must(t, n.Revert(t.Context()))
	if link, err := os.Readlink(filepath.Join(n.Root, testenv.NodePullSecret)); link != "original.json" {
		t.Errorf("after the revert the pull secret links to %q: %v", link, err)
	}
	must(t, n.Apply(t.Context(), "web-third", protocol.Payload{}))
	n.wantFile(t, extraTrustBundle, nil)
}

func TestNewerJournalIsRefusedAndKept(t *testing.T) {
	n, newer := newNode(t), []byte(`{"formatVersion": 2, "pending": []}`)
	n.Write(t, journalPath, newer)
	before := n.tree(t)
	_, err := n.Recover(t.Context())
	wantError(t, err, "has format 2")
	wantError(t, n.Apply(t.Context(), "one", fullPayload(t)), "has format 2")
	n.wantTree(t, before)
	n.wantFile(t, journalPath, newer)
}
