package hypershift_test

import (
	"fmt"
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
)

func TestParseRelease(t *testing.T) {
	for image, want := range map[string]string{
		"quay.io/ocp-release:4.19.3-multi":          "4.19.3, minor 19",
		"quay.io/ocp-release:4.19.3-multi-x86_64":   "4.19.3, minor 19",
		"quay.io/ocp-release:4.23.0-rc.1-aarch64":   "4.23.0-rc.1, minor 23",
		"mirror:5000/ocp:5.1.2-x86_64@sha256:0abc":  "5.1.2, minor 24",
		"ci/release:4.20.0-0.nightly-2025-06-01-01": "4.20.0-0.nightly-2025-06-01-01, minor 20",
		"mirror:5000/ocp@sha256:0abc":               "",
		"mirror/ocp:latest":                         "",
		"mirror/ocp:1.2.3":                          "",
	} {
		got := ""
		if version := hypershift.ParseRelease(image).Version; version != nil {
			got = fmt.Sprintf("%s, minor %d", version, hypershift.Minor(version))
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", image, got, want)
		}
	}
}
