package rotation

import (
	"crypto/ed25519"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"hash/fnv"
	"math/big"
	"strings"
	"sync"

	"github.com/gitsync-hcp/gitsync/internal/tree"
)

// The kinds of object in the simulation.
const (
	hostedCluster = "HostedCluster"
	nodePool      = "NodePool"
	secret        = "Secret"
	configMap     = "ConfigMap"
)

// credential is one of the three sources that a boot payload is made from.
type credential int

const (
	pullSecret credential = iota
	trustBundle
	proxyCA
	credentialCount
)

// credentialNames are the values of Step.On, and begin the names of the sources.
var credentialNames = []string{"pull", "bundle", "proxy"}

// references holds the path from which a HostedCluster names each credential.
var references = [credentialCount][]string{
	{"spec", "pullSecret", "name"},
	{"spec", "additionalTrustBundle", "name"},
	{"spec", "configuration", "proxy", "trustedCA", "name"},
}

func (c credential) kind() string {
	if c == pullSecret {
		return secret
	}
	return configMap
}

func (c credential) key() string {
	if c == pullSecret {
		return ".dockerconfigjson"
	}
	return "ca-bundle.crt"
}

// contents is a set of the values that credentials have had in one history. A source has a set of one.
type contents uint64

const (
	// versions is how many values each credential can have.
	versions   = 21
	everything = ^contents(0)
)

func (c credential) version(n int) contents { return 1 << (int(c)*versions + n) }

// all returns every value of the credential.
func (c credential) all() contents { return (1<<versions - 1) << (int(c) * versions) }

// each visits the values in the set.
func (set contents) each(visit func(c credential, n int)) {
	for bit := 0; set>>bit != 0; bit++ {
		if set>>bit&1 == 1 {
			visit(credential(bit/versions), bit%versions)
		}
	}
}

func (set contents) String() string {
	var names []string
	set.each(func(c credential, n int) { names = append(names, fmt.Sprintf("%s#%d", credentialNames[c], n)) })
	return strings.Join(names, "+")
}

// text joins the values as HyperShift joins its bundles: with nothing between them.
func (set contents) text() (text string) {
	set.each(func(c credential, n int) { text += catalogue().texts[c.version(n)] })
	return text
}

// data returns the data of a Secret or ConfigMap that has this value of the credential.
func (c credential) data(value contents) tree.Map {
	if c == pullSecret {
		return tree.Map{c.key(): base64.StdEncoding.EncodeToString([]byte(value.text()))}
	}
	return tree.Map{c.key(): value.text()}
}

// valueIn returns the value that a source has, or none if that is nil.
func (c credential) valueIn(source tree.Map) contents {
	return catalogue().byData[tree.String(source, "data", c.key())]
}

// hash returns what a token holds for a pull secret or a trust bundle.
func (set contents) hash() string { return catalogue().hashes[set] }

type values struct {
	texts, hashes map[contents]string
	byData        map[string]contents
}

var catalogue = sync.OnceValue(func() values {
	all := values{map[contents]string{}, map[contents]string{}, map[string]contents{}}
	(everything >> 1).each(func(c credential, n int) {
		value := c.version(n)
		if c != pullSecret {
			text := certificate(value.String())
			all.texts[value], all.hashes[value], all.byData[text] = text, hashOf(text), value
			return
		}
		auth := base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "robot:%d", n))
		text := `{"auths":{"registry.example.com":{"auth":"` + auth + `"}}}`
		// HyperShift hashes a pull secret as a printed list of bytes.
		all.texts[value], all.hashes[value] = text, hashOf(fmt.Sprintf("%d", []byte(text)))
		all.byData[base64.StdEncoding.EncodeToString([]byte(text))] = value
	})
	return all
})

// certificate returns the same self-signed certificate for a name every time.
func certificate(name string) string {
	key := ed25519.NewKeyFromSeed(fmt.Appendf(nil, "%32s", name))
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: name}, IsCA: true, BasicConstraintsValid: true,
		NotBefore: beginning.AddDate(-1, 0, 0), NotAfter: beginning.AddDate(10, 0, 0),
	}
	der, err := x509.CreateCertificate(nil, template, template, key.Public(), key)
	must(err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

func hashOf(parts ...string) string {
	hash := fnv.New32a()
	hash.Write([]byte(strings.Join(parts, "\n")))
	return fmt.Sprintf("%08x", hash.Sum32())
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
