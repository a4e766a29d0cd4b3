package source

import (
	"bytes"
	"encoding/json"
	"errors"
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

func FuzzProfile(f *testing.F) {
	const head = "apiVersion: gitsync.hcp/v1\nkind: Profile\nroots: [clusters/*]\n"
	for _, seed := range []string{
		"", "[]", head,
		head + "exclude: ['**/*.sample.yaml']\nextraKinds: [Role]\ncrds: {platforms: [aws], source: {git: {url: 'https://example.com/a', ref: v1}}}",
		head + "rollouts: {maxConcurrentPools: 1, windows: [{schedule: '0 2 * * 1-5', duration: 4h, timeZone: Europe/Berlin}]}",
		head + "drift: {schedule: '@every 1h', ignore: [{object: 'NodePool/*/*', paths: ['data[a.b]']}]}\nprune: {allow: [NodePool/a/b]}",
		head + "drift: {schedule: 'TZ=UTC'}\nwaivers: [{code: a, object: '['}]",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		profile, err := parseProfile(ProfileFile, bytes.Clone(text))
		if err != nil {
			if invalid, ok := errors.AsType[*ProfileError](err); !ok || invalid.Problems.Errors() == 0 {
				t.Fatalf("the error names no problem: %v", err)
			}
			return
		}
		written, err := json.Marshal(profile)
		if err == nil {
			_, err = parseProfile(ProfileFile, written)
		}
		if err != nil {
			t.Fatalf("a valid profile is invalid once written out: %v", err)
		}
	})
}

func FuzzManifests(f *testing.F) {
	const head = "apiVersion: v1\nkind: Secret\nmetadata: {name: a, namespace: b}\n"
	for _, seed := range []string{
		"", "# comment\n---\n", "\xff\xfea\x00:\x00", "a: {{ .Values.a }}", "&a [*a]",
		head + "stringData: &a {key: value}\ndata: {<<: *a, key: YQ==}\n",
		head + "type: kubernetes.io/dockerconfigjson\ndata: {.dockerconfigjson: 'ENC[AES256_GCM,data:YQ==]'}\nsops: {}\n",
		`{"kind": "List", "items": [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "namespace": "b"}, "data": {"a": "\/"}}]}`,
		"apiVersion: hypershift.openshift.io/v1beta1\nkind: NodePool\nmetadata: {name: a, namespace: b}\nspec: {config: [{name: '${A}'}], replicas: 1e3}\n",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		read := parseAlone(t, "a.yaml", bytes.Clone(text))
		if (read.unreadable || len(read.rejected) > 0) && len(read.problems) == 0 {
			t.Fatal("something was dropped without a word")
		}
		for _, object := range read.objects {
			written := tree.JSON(object.Content)
			again := parseAlone(t, "a.json", []byte(written))
			if len(again.objects) != 1 || again.objects[0].ID.Kind != object.ID.Kind {
				t.Fatalf("%s does not read back: %v", written, again.problems)
			}
		}
	})
}

func parseAlone(t *testing.T, file string, text []byte) *unit {
	t.Helper()
	read, err := (&loader{ctx: t.Context()}).parseManifests(file, text)
	if err != nil {
		t.Fatal(err)
	}
	return read
}
