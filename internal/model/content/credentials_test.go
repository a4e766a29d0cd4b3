package content_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/content"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
)

// held is one value of a source, in the role that reads that key.
type held struct {
	format    hypershift.Format
	key, text string
}

func (h held) credentials() []content.Credential {
	role := &hypershift.Role{Keys: map[string]hypershift.Format{h.key: h.format}}
	return content.Credentials(hypershift.Reference{Role: role}, tree.Map{"data": tree.Map{h.key: h.text}})
}

func inBase64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func pullSecret(entries string) held {
	return held{hypershift.DockerConfig, hypershift.PullSecretKey, `{"auths":{` + entries + `}}`}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestACredentialIsTheSameHoweverItIsSpelled(t *testing.T) {
	login := pullSecret(`"quay.io":{"auth":"` + inBase64("robot:one") + `"}`)
	ca, otherCA := must(content.NewPlaceholderCA(time.Now())), must(content.NewPlaceholderCA(time.Now()))
	bundle := func(text string) held { return held{hypershift.Certificates, hypershift.BundleKey, text} }
	block, _ := pem.Decode([]byte(ca))
	onOneLine := "-----BEGIN CERTIFICATE-----\n" + inBase64(string(block.Bytes)) + "\n-----END CERTIFICATE-----"

	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	privateKey := func(label string, der []byte) held {
		return held{hypershift.PrivateKey, "tls.key", string(pem.EncodeToMemory(&pem.Block{Type: label, Bytes: der}))}
	}
	public := strings.TrimSpace(string(ssh.MarshalAuthorizedKey(must(ssh.NewPublicKey(key.Public())))))
	sshKeys := func(text string) held { return held{hypershift.SSHPublicKey, hypershift.SSHKeyKey, text} }
	kubeconfig := func(text string) held { return held{hypershift.Kubeconfig, "kubeconfig", text} }
	opaque := func(key, text string) held { return held{hypershift.Opaque, key, text} }

	for name, c := range map[string]struct {
		one, other held
		differs    bool
	}{
		"a user and password":  {one: login, other: pullSecret(`"quay.io": {"password": "one", "username": "robot"}`)},
		"a login from echo":    {one: login, other: pullSecret(`"quay.io":{"auth":"` + inBase64("robot:one\n") + `"}`)},
		"under another host":   {one: login, other: pullSecret(`"a.io":{"auth":"eDp5"},"b.io":{"auth":"` + inBase64("robot:one") + `"}`)},
		"another password":     {one: login, other: pullSecret(`"quay.io":{"username":"robot","password":"two"}`), differs: true},
		"another user":         {one: login, other: pullSecret(`"quay.io":{"username":"other","password":"one"}`), differs: true},
		"an identity token":    {one: pullSecret(`"a.io":{"identitytoken":"t"}`), other: pullSecret(`"a.io":{"auth":"eDo=","identitytoken":"t"}`)},
		"the user of a token":  {one: pullSecret(`"a.io":{"auth":"eDo=","identitytoken":"t"}`), other: pullSecret(`"a.io":{"auth":"eDo=","identitytoken":"u"}`), differs: true},
		"other wrapping":       {one: bundle(ca), other: bundle("# ours\n" + onOneLine)},
		"indented, with CR":    {one: bundle(ca), other: bundle(strings.ReplaceAll(ca, "\n", "\r\n  "))},
		"joined to another":    {one: bundle(otherCA), other: bundle(onOneLine + otherCA[strings.Index(otherCA, "-----"):])},
		"another certificate":  {one: bundle(ca), other: bundle(otherCA), differs: true},
		"a CA in a kubeconfig": {one: bundle(ca), other: kubeconfig("clusters: [{cluster: {certificate-authority-data: " + inBase64(ca) + "}}]")},
		"a key's encoding": {
			one:   privateKey("EC PRIVATE KEY", must(x509.MarshalECPrivateKey(key))),
			other: privateKey("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key))),
		},
		"an SSH key's comment": {one: sshKeys(public + " ann"), other: sshKeys("ssh-rsa OTHER\nno-pty  " + public + " bob\n")},
		"a key in a comment":   {one: sshKeys(public), other: sshKeys("# " + public + "\nssh-rsa OTHER"), differs: true},
		"a kubeconfig's token": {one: kubeconfig("users: [{name: a, user: {token: t}}]"), other: kubeconfig(`{"users":[{"name":"b","user":{"token":"t"}}]}`)},
		"a cloud's password":   {one: opaque("bindPassword", "p\n"), other: opaque("clouds.yaml", "clouds: {a: {auth: {password: p}}}")},
		"an API key":           {one: opaque("iam_apikey", "k"), other: opaque("ibm-credentials.env", "IBMCLOUD_AUTHTYPE=iam\nIBMCLOUD_APIKEY=k\n")},
		"one user of several":  {one: opaque("htpasswd", "ann:hash"), other: opaque("htpasswd", "bob:other\nann:hash\n")},
		"what does not parse":  {one: pullSecret("{"), other: pullSecret("{")},
	} {
		one := c.one.credentials()
		if len(one) != 1 {
			t.Errorf("%s: there are %d credentials, want 1", name, len(one))
			continue
		}
		isSame := func(other content.Credential) bool { return other.Value == one[0].Value }
		if found := slices.ContainsFunc(c.other.credentials(), isSame); found == c.differs {
			t.Errorf("%s: found in the other source: %t", name, found)
		}
	}
}

func TestTheSpellingsOfARegistryAreOneEntry(t *testing.T) {
	for spelling, want := range map[string]string{
		"Quay.io": "quay.io", "https://quay.io/v2/": "quay.io", "quay.io:443": "quay.io", "quay.io:8443": "quay.io:8443",
		"quay.io/team/": "quay.io/team", "https://index.docker.io/v1/": "docker.io",
	} {
		if got := pullSecret(`"` + spelling + `":{"auth":"eDp5"}`).credentials()[0].Registry; got != want {
			t.Errorf("%s is %s, want %s", spelling, got, want)
		}
	}
}
