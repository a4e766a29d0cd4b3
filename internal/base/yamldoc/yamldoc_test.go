package yamldoc

import (
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

func TestValuesAreThoseThatKubectlReads(t *testing.T) {
	for _, value := range []string{
		"yes", "Off", "'yes'", "!!str on", "true", "0644", "0x1F", "1_000",
		"1e3", "1.0", "1.50", "-0", "4.20.1", "12:30", "012345678901",
		"9223372036854775807", "2026-01-02", "2026-01-02T03:04:05Z", "''", "!!binary aGk=",
		"[~, null]", "|-\n  a\n  b", ">\n  a\n  b",
		"[&a {b: 1, c: 2}, {<<: *a, c: 3}]", "{<<: [{a: 1}, {a: 2, b: 3}]}",
	} {
		text := []byte("value: " + value + "\n")
		want, err := yaml.YAMLToJSON(text)
		documents, fault := Parse(text)
		if err != nil || fault != nil {
			t.Errorf("%s: %v, %v", value, err, fault)
		} else if got := tree.JSON(documents[0].Value); got != string(want) {
			t.Errorf("%s: got %s, want %s", value, got, want)
		}
	}
}

func TestLine(t *testing.T) {
	text := []byte("# Empty.\r\n---\r\n---\r\nbase: &base\r\n  a: 1\r\nlist:\r\n- x\r\n- name: z\r\n  copy: *base\r\n")
	documents, fault := Parse(text)
	if fault != nil || len(documents) != 1 {
		t.Fatalf("got %v, %v", documents, fault)
	}
	for path, want := range map[string]int{
		"": 4, "base.a": 5, "list": 6, "list[1].name": 8, "list[1].copy.a": 5, "list[1].absent": 8, "list[9]": 6,
	} {
		if got := Line(text, documents[0].Index, tree.ParsePath(path)); got != want {
			t.Errorf("%q: got line %d, want %d", path, got, want)
		}
	}
}

func TestErrorsAreOnTheirLine(t *testing.T) {
	for text, want := range map[string]int{
		"a: 1\nb: c: d\n":                2,
		"a: 1\nb:\n  c: 1\n d: 2\n":      4,
		"a: 1\n---\nb: 1\nc: 2\n- d\n":   5,
		"a: 1\nb: [c,\n  d\ne: 1\n":      3,
		"a: 1\nb: 'c\n":                  2,
		"a: 1\nb: *c\n":                  2,
		"a: 1\nb: c\x01\n":               2,
		"a:\n  b: 1\n\u00a0\u00a0c: 2\n": 3,
		"a: 1\nb: .nan\n":                2,
		"{\n\"a\": 1\n\"b\": 2\n}\n":     3,
		"a: |\n  x\n  \ty\nb:\n\t- c\n":  5,
	} {
		if _, fault := Parse([]byte(text)); fault == nil || fault.Line != want {
			t.Errorf("%q: got %#v, want line %d", text, fault, want)
		}
	}
}
