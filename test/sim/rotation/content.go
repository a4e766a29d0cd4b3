package rotation

import (
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/test/standin"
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

// contents is a set of the values that credentials have had in one history: logins and certificates.
// A source has one, or one beside a newer one.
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

// oldest returns the set's first value.
func (set contents) oldest() contents { return set & -set }

// data returns the data of a Secret or ConfigMap that has this value of the credential.
func (c credential) data(value contents) tree.Map {
	if c == pullSecret {
		return tree.Map{c.key(): base64.StdEncoding.EncodeToString([]byte(spellingOf(c, value)))}
	}
	return tree.Map{c.key(): spellingOf(c, value)}
}

// valueIn returns the value that a source has, or none if that is nil.
func (c credential) valueIn(source tree.Map) contents {
	return c.read(tree.String(source, "data", c.key()))
}

// valuesIn returns the values in what a holder has.
func valuesIn(held standin.Content) contents {
	return pullSecret.read(held.PullSecret) | trustBundle.read(held.CAs)
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
