package plan_test

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/output/report"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
	"github.com/gitsync-hcp/gitsync/pkg/source"
	"github.com/gitsync-hcp/gitsync/test/fixtures"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

// disguises lists the forms in which a secret would give itself away.
func disguises(secret string) []string {
	encoded := base64.StdEncoding.EncodeToString([]byte(secret))
	forms := []string{secret, encoded, hex.EncodeToString([]byte(secret)), hypershift.PullSecretHash(secret), hypershift.TrustBundleHash(secret)}
	for _, form := range []string{secret, encoded} {
		sum := sha256.Sum256([]byte(form))
		forms = append(forms, hex.EncodeToString(sum[:4]))
	}
	return forms
}

// hidingPlace is the text of a file around a secret. One that is not an object of the base gets a file of its own.
type hidingPlace struct {
	object, text string
	encrypted    bool
}

func secretFile(name, rest string) hidingPlace {
	return hidingPlace{object: "Secret/" + name, text: "apiVersion: v1\nkind: Secret\nmetadata:\n  namespace: clusters\n  name: " + name + "\n" + rest + "\n"}
}

func hidingPlaces() []hidingPlace {
	var places []hidingPlace
	for _, rest := range []string{
		"stringData: {KEY: SECRET}", "data: {KEY: ENCODED}", "data: {KEY: SECRET!}", "immutable: true\nstringData: {KEY: SECRET}",
		"  annotations: {note: SECRET}\nstringData: {KEY: same}", "  annotations: {note: [SECRET]}",
		`  annotations: {kubectl.kubernetes.io/last-applied-configuration: '{"data": {"a": "ENCODED"}}'}`,
		"stringData: SECRET", "stringData: {KEY: [SECRET]}", "stringData: {KEY: {a: SECRET}}", "stringdata: {KEY: SECRET}",
		"stringData: {KEY: \"SECRET", "stringData:\n  KEY: *SECRET", "stringData:\n  KEY: !SECRET x", "stringData:\n  KEY: !!int SECRET",
		"stringData:\n\tKEY: SECRET", "stringData:\n  KEY: a: SECRET", "stringData:\n  KEY: SECRET\n  KEY: SECRET", "stringData:\n  KEY: {{ SECRET }}",
		"stringData:\n  KEY: ${SECRET}", "stringData:\n  KEY: '{\"auths\": SECRET}'",
	} {
		for name, key := range map[string]string{"pull-secret": ".dockerconfigjson", "prod-ssh": "id_rsa.pub", "unused": "key"} {
			places = append(places, secretFile(name, strings.ReplaceAll(rest, "KEY", key)))
		}
	}
	slices.SortFunc(places, func(a, b hidingPlace) int { return strings.Compare(a.text, b.text) })

	cluster := fixtures.Base("aws").With(set(prod, "spec.configuration.proxy", "{httpProxy: 'http://me:SECRET@proxy:3128', httpsProxy: 'http://me:SECRET%@proxy'}"))
	configMap := "apiVersion: v1\nkind: ConfigMap\nmetadata: {namespace: clusters, name: chrony}\ndata:\n  config: "
	return append(places,
		hidingPlace{object: prod, text: cluster.Files()[fixtures.File(prod)]},
		hidingPlace{object: "ConfigMap/chrony", text: configMap + "'kind: SECRET'", encrypted: true},
		hidingPlace{object: "ConfigMap/chrony", text: configMap + "'a: *SECRET'", encrypted: true},
		hidingPlace{object: "ExternalSecret/x", text: "{apiVersion: external-secrets.io/v1, kind: ExternalSecret, metadata: {namespace: clusters, name: x}, spec: {target: {template: {data: {a: SECRET}}}}}"},
	)
}

func TestNoSecretReachesAnyOutput(t *testing.T) {
	identity, recipient := testenv.NewAgeKey(t)
	base := fixtures.Base("aws").With(agentOn)
	unchanged, places := base.Snapshot(), hidingPlaces()
	snapshot := func(place hidingPlace, secret string) *fleet.Snapshot {
		files := base.Files()
		text := strings.NewReplacer("SECRET", secret, "ENCODED", base64.StdEncoding.EncodeToString([]byte(secret))).Replace(place.text)
		if place.encrypted {
			text = testenv.EncryptYAML(t, recipient, text)
		}
		files[fixtures.File(place.object)] = text
		return fixtures.Read(files, source.Keys{Age: []byte(identity)})
	}
	// leak plans the creation, rotation and removal of a secret, and returns the first output that shows it.
	leak := func(place hidingPlace, old, updated string) string {
		first, second := snapshot(place, old), snapshot(place, updated)
		for _, pair := range [][2]*fleet.Snapshot{{nil, first}, {unchanged, first}, {first, second}, {second, unchanged}} {
			p := plan.Between(pair[0], pair[1], plan.Options{Now: fixtures.Now})
			encoded, _ := json.Marshal(p)
			for _, output := range []string{string(encoded), text(p), report.Markdown(p, "", 0)} {
				for _, form := range slices.Concat(disguises(old), disguises(updated)) {
					if strings.Contains(output, form) {
						return fmt.Sprintf("%q shows for the file\n%s\nin\n%s", form, place.text, output)
					}
				}
			}
		}
		return ""
	}

	for _, place := range places {
		if found := leak(place, "hunter2hunter2", "correcthorse99"); found != "" {
			t.Error(found)
		}
	}
	secrets := rapid.StringMatching(`zq[A-Za-z0-9+/_-]{12,60}`)
	rapid.Check(t, func(t *rapid.T) {
		if found := leak(rapid.SampledFrom(places).Draw(t, "place"), secrets.Draw(t, "old"), secrets.Draw(t, "new")); found != "" {
			t.Fatal(found)
		}
	})
}

func TestEncryptedSecrets(t *testing.T) {
	identity, recipient := testenv.NewAgeKey(t)
	key := source.Keys{Age: []byte(identity)}
	rotation, newKey := fixtures.PullSecret("pull-secret", "new"), put("Secret/prod-ssh", "id_rsa.pub", fixtures.SSHKey())
	for name, test := range map[string]struct {
		object string
		after  edits
		keys   source.Keys
		want   string
	}{
		"pull secret without a key": {"Secret/pull-secret", nil, source.Keys{}, "prod-batch:patch? prod-db:patch? prod-web:patch? stage-web:patch?"},
		"SSH key without a key":     {"Secret/prod-ssh", nil, source.Keys{}, "prod-batch:replace? prod-db:reboot? prod-web:replace?"},
		"config without a key":      {"ConfigMap/kubelet", nil, source.Keys{}, "prod-batch:replace? prod-db:reboot?"},
		"encrypted again":           {"Secret/prod-ssh", nil, key, ""},
		"rotated pull secret":       {"Secret/pull-secret", edits{rotation}, key, "prod-batch:patch prod-db:patch prod-web:patch stage-web:patch"},
		"rotated SSH key":           {"Secret/prod-ssh", edits{newKey}, key, allOfProd},
	} {
		t.Run(name, func(t *testing.T) {
			read := func(repo fixtures.Repo) *fleet.Snapshot {
				files, file := repo.Files(), fixtures.File(test.object)
				files[file] = testenv.EncryptYAML(t, recipient, files[file])
				return fixtures.Read(files, test.keys)
			}
			from, to := change{after: test.after}.repos()
			p := plan.Between(read(from), read(to), plan.Options{Now: fixtures.Now})
			locked := test.keys.Age == nil
			expect(t, p, "pools", verdicts(p), test.want)
			expect(t, p, "errors", p.Summary.Errors, 0)
			expect(t, p, "a warning", len(problemsOf(p, code.SecretEncrypted)) > 0, locked)
			expect(t, p, "plaintext warnings", len(problemsOf(p, code.PlaintextSecret)), 0)
			expect(t, p, "an uncertain change", slices.ContainsFunc(p.Changes, func(c plan.Change) bool { return c.Uncertain }), locked)
		})
	}
}
