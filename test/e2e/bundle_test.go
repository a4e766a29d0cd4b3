package e2e

import (
	"strings"
	"testing"

	"github.com/gitsync-hcp/gitsync/test/testenv"
)

func TestABundleThatWouldRunIntoTheProxyCAIsNotWritten(t *testing.T) {
	w := newWorld(t, "a")
	oldCA, newCA := string(testenv.NewCA(t)), string(testenv.NewCA(t))
	write := func(name, bundle string) {
		w.Write("clusters/a/"+name+".yaml", w.manifest("ConfigMap", name, "ca-bundle.crt", bundle))
	}
	write("trust", oldCA)
	write("proxy", string(testenv.NewCA(t)))
	w.addToSpec("clusters/a/cluster.yaml",
		"additionalTrustBundle: {name: trust}\nconfiguration: {proxy: {trustedCA: {name: proxy}}}")
	w.commitAndSync(0)

	write("trust", strings.TrimSpace(newCA))
	w.plan(2, "plan").expectProblem("MissingFinalNewline", "clusters/a/trust.yaml")
	w.commitAndSync(2).expectProblem("MissingFinalNewline", "end the value with a newline")
	w.expect(configMaps, "trust", "data[ca-bundle.crt]", oldCA)

	write("trust", newCA)
	w.commitAndSync(0)
	w.expect(configMaps, "trust", "data[ca-bundle.crt]", newCA)
}
