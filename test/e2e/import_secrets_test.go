package e2e

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/maker"
	"github.com/gitsync-hcp/gitsync/test/fixtures"
	"github.com/gitsync-hcp/gitsync/test/standin"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

// applyOnServer applies a manifest on the server's side, as the given field manager.
func (w *world) applyOnServer(manager, manifest string) {
	w.Helper()
	command := w.kubectl("apply", "--server-side", "--force-conflicts", "--field-manager", manager, "-f", "-")
	command.Stdin = strings.NewReader("---\n" + manifest)
	if out, err := command.CombinedOutput(); err != nil {
		w.Fatalf("kubectl apply: %v\n%s", err, out)
	}
}

// importAll imports the world's namespace, checks that this would change nothing, and returns the output and the files.
func (w *world) importAll(withKey bool) (output string, files map[string]string) {
	w.Helper()
	arguments := []string{"import", "--full", "--from-namespace", w.name}
	if withKey {
		identity, recipient := testenv.NewAgeKey(w)
		w.environment, arguments = append(w.environment, "SOPS_AGE_KEY="+identity), append(arguments, "--age-recipient", recipient)
	}
	output, files = w.gitsync(0, arguments...), w.files()
	for _, text := range files {
		w.expectNoSecret(text)
	}
	w.Replace("gitsync.yaml", "rollouts:", "inPlace: {preflight: false}\nrollouts:")
	planned := w.plan(0, "plan", "--live")
	for _, change := range planned.Changes {
		for _, field := range change.Fields {
			if !strings.Contains(field.Path, "gitsync.hcp/instance") {
				w.Errorf("%s: %s would change", change.Object, field.Path)
			}
		}
	}
	if len(planned.Pools) > 0 {
		w.Errorf("the plan touches pools: %+v", planned.Pools)
	}
	return output, files
}

func TestImportWritesNothingSecretInTheClear(t *testing.T) {
	t.Parallel()
	for _, withKey := range []bool{true, false} {
		t.Run(fmt.Sprint("with a key: ", withKey), func(t *testing.T) {
			w := newWorld(t, "a")
			content := w.credential("first")
			var packed bytes.Buffer
			zip := gzip.NewWriter(&packed)
			fmt.Fprint(zip, content)
			w.must(zip.Close())
			copies := tree.Map{
				"kapp.k14s.io/original": w.pullSecret("a-pull-secret", "first"), "example.com/applied": encode(packed.String()),
				"example.com/checksum": fmt.Sprintf("%x", sha256.Sum256([]byte(content))), "example.com/login": "password-first",
			}
			for _, value := range copies {
				w.secret = append(w.secret, tree.String(value))
			}
			w.secret = append(w.secret, "hunter2")
			w.Write("clusters/a/pull-secret.yaml", w.pullSecret("a-pull-secret", "first"))
			w.addToSpec("clusters/a/cluster.yaml", "configuration: {proxy: {httpProxy: 'http://me:hunter2@proxy.example.com', noProxy: .example.com}}")
			w.Replace("clusters/a/kubelet.yaml", "\ndata:\n", "\ndata:\n  source: https://me:hunter2@git.example.com\n")
			w.runByHand()
			w.edit(secrets, "a-pull-secret", tree.JSON(tree.With(nil, tree.With(copies, "platform team", "owner"), "metadata", "annotations")))
			w.edit(clusters, "a", `{"metadata": {"annotations": {"example.com/origin": "https://me:hunter2@git.example.com"}}}`)

			output, files := w.importAll(withKey)
			w.expectText(output, "metadata.annotations[example.com/origin]")
			if withKey {
				w.expectText(output, "metadata.annotations[example.com/checksum]")
				w.expectText(files["clusters/a/secret-a-pull-secret.sops.yaml"], "owner: platform team")
				w.expectText(files["clusters/a/hostedcluster-a.sops.yaml"], "httpProxy: ENC[", "noProxy: .example.com")
				w.expectText(files["clusters/a/configmap-a-kubelet.sops.yaml"], "source: ENC[")
				w.edit(clusters, "a", `{"spec": {"configuration": {"proxy": {"noProxy": ".example.org"}}}}`)
				w.expectText(w.gitsync(0, "plan", "--live"), "- .example.org")
			} else {
				w.expectText(output, "HostedCluster/"+w.name+"/a spec.configuration.proxy.httpProxy", "ConfigMap/"+w.name+"/a-kubelet")
			}
		})
	}
}

func TestImportLeavesOutTheEtcdKeyOnlyIfTheOperatorGeneratedIt(t *testing.T) {
	t.Parallel()
	const operator, person = hypershift.OperatorManager, "kubectl"
	for _, by := range []struct{ key, reference string }{{operator, person}, {person, operator}, {person, person}} {
		t.Run(fmt.Sprintf("%+v", by), func(t *testing.T) {
			w := newWorld(t)
			w.addKubeVirtCluster()
			w.apply(w.Read("clusters/kv/cluster.yaml"), w.Read("clusters/kv/pull-secret.yaml"))
			for file := range w.files() {
				w.Remove(file)
			}
			w.applyOnServer(by.key, fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: kv-etcd-encryption-key, namespace: %s}, data: {key: %s}}",
				w.name, encode(strings.Repeat("k", 32))))
			w.must(w.kubectl("patch", "hostedcluster", "kv", "-n", w.name, "--type", "merge", "--field-manager", by.reference,
				"-p", `{"spec": {"secretEncryption": {"type": "aescbc", "aescbc": {"activeKey": {"name": "kv-etcd-encryption-key"}}}}}`).Run())
			_, files := w.importAll(true)
			if _, isImported := files["clusters/kv/secret-kv-etcd-encryption-key.sops.yaml"]; isImported != (by.key == by.reference) {
				t.Errorf("the files are %v", slices.Sorted(maps.Keys(files)))
			}
		})
	}
}

// The CRDs here are stand-ins, and the test writes what each controller would.
func TestImportTakesTheMakerBehindASource(t *testing.T) {
	t.Parallel()
	m := newManagement(t)
	setUp := newWorldIn(t, m)
	setUp.must(m.InstallHyperShiftCRDs(standin.CRDs()...))
	for kind, group := range maker.Groups {
		name := strings.ToLower(kind) + "s." + group
		setUp.applyOnServer("test", fmt.Sprintf("{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %s}, "+
			"spec: {group: %s, scope: Namespaced, names: {kind: %s, plural: %ss}, versions: [{name: v1, served: true, storage: true, "+
			"schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}", name, group, kind, strings.ToLower(kind)))
		setUp.must(m.kubectl("wait", "--for=condition=Established", "crd/"+name).Run())
	}

	const (
		fetching  = "externalsecrets.external-secrets.io/keys"
		sshKey    = "{secretKey: id_rsa.pub, remoteRef: {key: a}}"
		sealed    = "{encryptedData: {id_rsa.pub: AgB}}"
		secret    = "secret-keys.sops.yaml"
		external  = "externalsecret-keys.yaml"
		ownedBy   = "ownerReferences: [{apiVersion: %s/v1, kind: %s, name: keys, uid: '1', controller: true}]"
		withOther = "stringData: {other: mine}"
	)
	for name, c := range map[string]struct {
		kind, spec string
		// manager writes the SSH key, with the metadata. Before that, a person may have made the Secret with ownPart.
		manager, metadata, ownPart string
		files                      []string
	}{
		"Owner":  {maker.ExternalSecret, "{data: [" + sshKey + "]}", fetching, fmt.Sprintf(ownedBy, "external-secrets.io", "ExternalSecret"), "", []string{external}},
		"Orphan": {maker.ExternalSecret, "{target: {creationPolicy: Orphan}, data: [" + sshKey + "]}", fetching, "", "", []string{external}},
		"None":   {maker.ExternalSecret, "{target: {creationPolicy: None}, data: [" + sshKey + "]}", "person", "", "", []string{secret}},
		"Merge": {
			maker.ExternalSecret, "{target: {creationPolicy: Merge}, dataFrom: [{extract: {key: a}}]}", fetching,
			"annotations: {reconcile.external-secrets.io/data-hash: abc}", withOther, []string{external, secret},
		},
		"sealed":              {maker.SealedSecret, sealed, "controller", fmt.Sprintf(ownedBy, "bitnami.com", "SealedSecret"), "", []string{"sealedsecret-keys.yaml"}},
		"sealed, and refused": {maker.SealedSecret, sealed, "person", "", "", []string{secret}},
		"sealed as a patch": {
			maker.SealedSecret, sealed, "controller", "annotations: {sealedsecrets.bitnami.com/patch: 'true'}", withOther,
			[]string{"sealedsecret-keys.yaml", secret},
		},
		"Certificate": {maker.Certificate, "{secretName: keys}", "cert-manager-certificates-issuing", "", "", []string{"certificate-keys.yaml"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorldIn(t, m, "a")
			key := tree.String(fixtures.Decode(w.Read("clusters/a/ssh-key.yaml")), "stringData", "id_rsa.pub")
			data := "{id_rsa.pub: " + encode(key) + "}"
			if c.kind == maker.Certificate {
				data = "{tls.crt: " + encode("crt") + ", tls.key: " + encode("key") + "}"
				w.addToSpec("clusters/a/cluster.yaml", "configuration: {apiServer: {servingCerts: {namedCertificates: [{names: [api.example.com], servingCertificate: {name: keys}}]}}}")
			} else {
				w.Replace("clusters/a/cluster.yaml", "a-ssh-key", "keys")
			}
			w.apply(w.Read("clusters/a/cluster.yaml"), w.Read("clusters/a/pull-secret.yaml"), w.Read("clusters/a/ssh-key.yaml"))
			for file := range w.files() {
				w.Remove(file)
			}
			head := "metadata: {name: keys, namespace: " + w.name
			w.applyOnServer("person", fmt.Sprintf("{apiVersion: %s/v1, kind: %s, %s}, spec: %s}", maker.Groups[c.kind], c.kind, head, c.spec))
			if c.ownPart != "" {
				w.applyOnServer("person", fmt.Sprintf("{apiVersion: v1, kind: Secret, %s}, %s}", head, c.ownPart))
			}
			w.applyOnServer(c.manager, fmt.Sprintf("{apiVersion: v1, kind: Secret, %s, %s}, data: %s}", head, c.metadata, data))

			_, files := w.importAll(true)
			var found []string
			for _, file := range slices.Sorted(maps.Keys(files)) {
				if strings.Contains(file, "-keys.") {
					found = append(found, strings.TrimPrefix(file, "clusters/a/"))
				}
			}
			if !slices.Equal(found, c.files) {
				t.Errorf("imported %v, want %v", found, c.files)
			}
			if text := files["clusters/a/"+secret]; c.ownPart != "" && (strings.Contains(text, "id_rsa") || strings.Contains(text, "data-hash")) {
				t.Errorf("the Secret has what its maker merges in:\n%s", text)
			}
			before := w.field(secrets, "keys", "data")
			w.commitAndSync(0)
			w.expect(secrets, "keys", "data", before)
		})
	}
}
