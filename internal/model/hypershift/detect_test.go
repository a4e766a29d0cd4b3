package hypershift_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
)

func TestTellingTheRelease(t *testing.T) {
	type evidence = hypershift.Evidence
	reports := func(newest, commit string) []hypershift.VersionReport {
		return []hypershift.VersionReport{{Supported: `{"versions":["` + newest + `","4.14"]}`, Commit: commit}}
	}
	crd := func(fields ...string) func(string) bool {
		return func(path string) bool {
			return slices.ContainsFunc(fields, func(field string) bool { return strings.HasSuffix(path, "."+field) })
		}
	}
	for name, test := range map[string]struct {
		evidence
		rules, basis, warning string
	}{
		"nothing":         {evidence{}, "main", "default", ""},
		"a branch":        {evidence{Declared: "4.19"}, "4.19", "profile", ""},
		"a z-stream":      {evidence{Declared: "4.19.3"}, "4.19", "profile", ""},
		"5.0 is 4.23":     {evidence{Declared: "5.0"}, "4.23", "profile", ""},
		"a tag":           {evidence{Declared: "v0.1.63"}, "v0.1.63", "profile", ""},
		"a newer tag":     {evidence{Declared: "v0.1.90"}, "main", "profile", "newer than any"},
		"an older branch": {evidence{Declared: "4.16"}, "4.17", "profile", "older than any"},

		"the newest minor": {evidence{Reports: reports("4.20", "<unknown>")}, "4.20, or v0.1.58 to v0.1.67", "cluster", ""},
		"a tag's commit": {
			evidence{Reports: reports("4.20", "4b581cd3f3"+strings.Repeat("0", 30))}, "v0.1.63", "cluster", "",
		},
		"main or its branch": {evidence{Reports: reports("5.1", "")}, "4.23 to main", "cluster", ""},
		"a newer operator":   {evidence{Reports: reports("5.3", "")}, "main", "cluster", "newer than any"},
		"no version": {
			evidence{Reports: []hypershift.VersionReport{{Supported: "?"}}}, hypershift.KnownReleases(), "cluster", "no version",
		},
		"a second report only adds": {
			evidence{Reports: slices.Concat(reports("4.17", ""), reports("4.22", "54bdbac350"))}, "4.17, or v0.1.74", "cluster", "",
		},
		"the cluster wins": {
			evidence{Reports: reports("4.17", ""), Declared: "4.21"}, "4.17", "cluster", "the profile says 4.21",
		},
		"a tag of the profile's branch": {
			evidence{Reports: reports("4.20", "4b581cd3f3"), Declared: "4.20"}, "v0.1.63", "cluster", "",
		},

		"the CRD of 4.17": {evidence{PoolHas: crd("aws", "machineIdentityID")}, "v0.1.46", "crds", ""},
		"the CRD of 4.19": {evidence{PoolHas: crd("aws", "tenancy")}, "v0.1.66", "crds", ""},
		"the CRD of 4.21": {
			evidence{PoolHas: crd("aws", "tenancy", "capacityReservation", "preference", "imageType")}, "v0.1.74", "crds", "",
		},
		"a CRD without a schema": {evidence{PoolHas: crd()}, "main", "default", ""},
	} {
		got := test.Rules()
		warnsRightly := strings.Contains(got.Warning, test.warning) && (got.Warning == "") == (test.warning == "")
		if got.Name() != test.rules || string(got.Basis) != test.basis || !warnsRightly {
			t.Errorf("%s: got %s by %s with the warning %q, want %+v", name, got.Name(), got.Basis, got.Warning, test)
		}
	}
	for _, version := range []string{"", "latest", "4", "v1.2.3", "4.x"} {
		if _, err := hypershift.RulesOf(version); err == nil {
			t.Errorf("%q is taken for a release", version)
		}
	}
}
