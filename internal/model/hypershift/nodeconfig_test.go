package hypershift

import (
	"strings"
	"testing"
)

func document(kind, rest string) string {
	return "{apiVersion: " + machineConfigAPI + ", kind: " + kind + ", " + rest + "}"
}

// Stored digests and rollout IDs are made from these forms.
func TestTheHashedFormOfOrdinaryDocumentsStays(t *testing.T) {
	for text, want := range map[string]string{
		document("MachineConfig", `metadata: {name: a, labels: {machineconfiguration.openshift.io/role: worker}},
spec: {config: {ignition: {version: 3.2.0}}, kernelArguments: [], fips: false}`): `["MachineConfig",{"name":"a"},` +
			`{"config":{"ignition":{"version":"3.2.0"}},"kernelArguments":[]}]`,
		document("KubeletConfig", `metadata: {name: a, labels: {b: ""}},
spec: {logLevel: 0, tlsSecurityProfile: {type: Old, old: {}}}`): `["KubeletConfig",{"labels":{"b":""},"name":"a"},` +
			`{"logLevel":0,"tlsSecurityProfile":{"old":{},"type":"Old"}}]`,
		document("ContainerRuntimeConfig",
			`spec: {containerRuntimeConfig: {overlaySize: 8192Mi}}`): `["ContainerRuntimeConfig",{},` +
			`{"containerRuntimeConfig":{"overlaySize":"8Gi"}}]`,
	} {
		if got := ParseConfig(text)[0]; got.hashed != want || got.Err != nil {
			t.Errorf("got %s (%v), want %s", got.hashed, got.Err, want)
		}
	}
}

func TestDocumentsAreComparedAsDecoded(t *testing.T) {
	for _, row := range []struct {
		kind, a, b           string
		hashAlike, meanAlike bool
	}{
		{"MachineConfig", "metadata: {name: a}", "metadata: {name: a, generation: 0, finalizers: []}", true, true},
		{"MachineConfig", "metadata: {name: a}", "metadata: {name: a, generation: 1}", false, false},
		{"MachineConfig", "metadata: {}", "metadata: {creationTimestamp: '1970-01-01T00:00:00Z'}", true, true},
		{"MachineConfig", "metadata: {creationTimestamp: '2026-01-05T10:00:00Z'}",
			"metadata: {creationTimestamp: '2026-01-05T11:00:00+01:00'}", true, true},
		{"MachineConfig", "metadata: {labels: {a: null}}", "metadata: {labels: {a: ''}}", true, true},
		{"MachineConfig", "spec: {}", "spec: {}, status: {observedGeneration: 1}", true, true},
		{"KubeletConfig", "spec: {}", "spec: {}, status: {observedGeneration: 0, conditions: null}", true, true},
		{"KubeletConfig", "spec: {}", "spec: {}, status: {conditions: []}", false, true},
		{"KubeletConfig", "spec: {tlsSecurityProfile: {type: Old}}",
			"spec: {tlsSecurityProfile: {type: Old, typo: 1}}", true, true},
		{"ContainerRuntimeConfig", "spec: {}", "spec: {}, status: {observedGeneration: 1}", false, true},
	} {
		a, b := []string{document(row.kind, row.a)}, []string{document(row.kind, row.b)}
		if hash, mean := HashesTheSame(a, b), MeansTheSame(a, b); hash != row.hashAlike || mean != row.meanAlike {
			t.Errorf("%s and %s: hash alike %v, mean alike %v", a, b, hash, mean)
		}
	}
}

func TestANestedValueOfTheWrongTypeDoesNotDecode(t *testing.T) {
	for _, row := range []struct{ kind, rest, path string }{
		{"MachineConfig", "metadata: {labels: {version: 1}}", "metadata.labels[version]"},
		{"MachineConfig", "spec: {kernelArguments: [1]}", "spec.kernelArguments[0]"},
		{"KubeletConfig", "spec: {logLevel: 1.5}", "spec.logLevel"},
		{"ContainerRuntimeConfig", "spec: {containerRuntimeConfig: {logSizeMax: 5MB}}", "logSizeMax"},
	} {
		text := document(row.kind, row.rest)
		if err := ParseConfig(text)[0].Err; err == nil || !strings.Contains(err.Error(), row.path) {
			t.Errorf("%s: %v", text, err)
		}
	}
}
