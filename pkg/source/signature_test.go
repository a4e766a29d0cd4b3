package source_test

import (
	"bytes"
	"crypto/ed25519"
	"strings"
	"testing"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/hiddeco/sshsig"
	"golang.org/x/crypto/ssh"

	"github.com/gitsync-hcp/gitsync/pkg/source"
)

func newSSHKey(t *testing.T) (signer ssh.Signer, public string) {
	t.Helper()
	_, key, err := ed25519.GenerateKey(nil)
	check(t, err)
	signer, err = ssh.NewSignerFromKey(key)
	check(t, err)
	return signer, string(ssh.MarshalAuthorizedKey(signer.PublicKey()))
}

func TestSignatures(t *testing.T) {
	repo := newRepo(t, files{"clusters/a.yaml": pool("web")})
	unsigned := repo.Commit("first")
	payload := repo.Git("cat-file", "commit", unsigned) + "\n"
	// commit stores a commit with the signature where git commit -S puts it.
	commit := func(text string, signature []byte) string {
		header := "\ngpgsig " + strings.ReplaceAll(strings.TrimSpace(string(signature)), "\n", "\n ") + "\n\n"
		return pipeToGit(t, repo.Dir, strings.Replace(text, "\n\n", header, 1), "hash-object", "-w", "-t", "commit", "--stdin")
	}
	byPGP := func(key *openpgp.Entity) []byte {
		var signature bytes.Buffer
		check(t, openpgp.ArmoredDetachSign(&signature, key, strings.NewReader(payload), nil))
		return signature.Bytes()
	}
	bySSH := func(key ssh.Signer, namespace string) []byte {
		signature, err := sshsig.Sign(strings.NewReader(payload), key, sshsig.HashSHA512, namespace)
		check(t, err)
		return sshsig.Armor(signature)
	}
	pgpKey, pgpOther := newPGPKey(t), newPGPKey(t)
	bare, barePublic := newSSHKey(t)
	listed, listedPublic := newSSHKey(t)
	removed, removedPublic := newSSHKey(t)
	repository := open(t, source.Options{Location: repo.Dir, Signers: [][]byte{
		append(armored(t, openpgp.PublicKeyType, pgpOther.Serialize),
			armored(t, openpgp.PublicKeyType, pgpKey.Serialize)...),
		[]byte(barePublic + "\n" + `a@example.com,b@example.com namespaces="file,git" ` + listedPublic +
			"# c@example.com " + removedPublic),
	}})

	for _, signature := range [][]byte{byPGP(pgpKey), bySSH(bare, "git"), bySSH(listed, "git")} {
		wantObjects(t, read(t, repository, commit(payload, signature)), "web")
		for _, altered := range []string{payload + "more\n", strings.Replace(payload, "\n\n", "\nextra header\n\n", 1)} {
			_, err := repository.Snapshot(t.Context(), commit(altered, signature))
			wantError(t, err, "no valid signature")
		}
	}
	for _, signature := range [][]byte{byPGP(newPGPKey(t)), bySSH(removed, "git"), bySSH(bare, "file"), []byte("garbage")} {
		_, err := repository.Snapshot(t.Context(), commit(payload, signature))
		wantError(t, err, "no valid signature")
	}
	_, err := repository.Snapshot(t.Context(), unsigned)
	wantError(t, err, "is not signed")
	_, err = repository.WorkingTree(t.Context())
	wantError(t, err, "no signature")

	for file, says := range map[string]string{
		"": "holds no key", `a valid-before="20200101" ` + barePublic: "valid-before",
		"a cert-authority " + barePublic: "cert-authority", `a namespaces="file" ` + barePublic: "namespaces",
	} {
		_, err := source.Open(source.Options{Location: repo.Dir, Signers: [][]byte{[]byte(file)}})
		wantError(t, err, says)
	}
}
