package source

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/hiddeco/sshsig"
	"golang.org/x/crypto/ssh"
)

// signers are the keys whose commits may be read. A nil *signers accepts every commit.
type signers struct {
	pgp openpgp.EntityList
	ssh []ssh.PublicKey
}

func newSigners(files [][]byte) (*signers, error) {
	if len(files) == 0 {
		return nil, nil
	}
	s := &signers{}
	for _, file := range files {
		found := len(s.pgp) + len(s.ssh)
		s.pgp = append(s.pgp, readKeyRings(file)...)
		keys, err := readSSHSigners(file)
		if err != nil {
			return nil, err
		}
		s.ssh = append(s.ssh, keys...)
		if len(s.pgp)+len(s.ssh) == found {
			return nil, errors.New("a --verify-keys file holds no key; " +
				"give armored OpenPGP public keys, or SSH public keys one to a line")
		}
	}
	return s, nil
}

// restriction matches the options of an allowed-signers line that narrow what its key may sign.
var restriction = regexp.MustCompile(`(?i)(^|[ ,])(cert-authority|valid-after=|valid-before=|namespaces="[^"]*")`)

// readSSHSigners reads public keys, bare or after the principals and options of an allowed-signers line.
func readSSHSigners(file []byte) ([]ssh.PublicKey, error) {
	var keys []ssh.PublicKey
	for line := range strings.Lines(string(file)) {
		fields := strings.Fields(line)
		for i := 1; i < len(fields) && fields[0][0] != '#'; i++ {
			blob, _ := base64.StdEncoding.DecodeString(fields[i]) // What is not base64 is no key.
			key, err := ssh.ParsePublicKey(blob)
			if err != nil {
				continue
			}
			for _, option := range restriction.FindAllString(strings.Join(fields[:i], " "), -1) {
				namespaces := strings.FieldsFunc(option, func(r rune) bool { return r == '"' || r == ',' })
				if !slices.Contains(namespaces, "git") {
					return nil, fmt.Errorf("a --verify-keys file has the option %s, which gitsync cannot honour; "+
						"remove the option or the key", strings.Trim(option, " ,="))
				}
			}
			keys = append(keys, key)
		}
	}
	return keys, nil
}

// readKeyRings reads every armored block, where the library stops after the first.
func readKeyRings(file []byte) openpgp.EntityList {
	const begin = "-----BEGIN PGP "
	var entities openpgp.EntityList
	for _, block := range strings.Split(string(file), begin)[1:] {
		ring, _ := openpgp.ReadArmoredKeyRing(strings.NewReader(begin + block))
		entities = append(entities, ring...)
	}
	return entities
}

func (s *signers) verify(commit *object.Commit) error {
	if s == nil {
		return nil
	}
	if commit.PGPSignature == "" {
		return fmt.Errorf("commit %.12s is not signed; push a commit signed by one of the --verify-keys", commit.Hash)
	}
	signed := &plumbing.MemoryObject{}
	if err := commit.EncodeWithoutSignature(signed); err != nil {
		return err
	}
	reader, err := signed.Reader()
	if err != nil {
		return err
	}
	if !s.signedByAny(reader, commit.PGPSignature) {
		return fmt.Errorf("commit %.12s has no valid signature by any of the --verify-keys; "+
			"sign it with one of them, or add the signer's key", commit.Hash)
	}
	return nil
}

// signedByAny reports whether an armored SSH or OpenPGP signature of the message is by one of the signers.
func (s *signers) signedByAny(message io.Reader, armored string) bool {
	signature, err := sshsig.Unarmor([]byte(armored))
	if err != nil {
		_, err := openpgp.CheckArmoredDetachedSignature(s.pgp, message, strings.NewReader(armored), nil)
		return err == nil
	}
	for _, key := range s.ssh {
		isSigner := bytes.Equal(key.Marshal(), signature.PublicKey.Marshal())
		if isSigner && sshsig.Verify(message, signature, key, signature.HashAlgorithm, "git") == nil {
			return true
		}
	}
	return false
}
