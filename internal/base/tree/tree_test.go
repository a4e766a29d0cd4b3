package tree

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func sample() Map {
	return Map{"a": Map{"b": Map{"c": int64(1)}}, "list": []any{"x", Map{"name": "y"}}}
}

func TestPathsRoundTrip(t *testing.T) {
	for text, path := range map[string]Path{
		"spec.config[0].name":              {"spec", "config", "[0]", "name"},
		"data[.dockerconfigjson]":          {"data", ".dockerconfigjson"},
		"data[0]":                          {"data", "0"},
		"metadata.labels[team]":            {"metadata", "labels", "team"},
		"spec.nodeLabels[example.com/a].b": {"spec", "nodeLabels", "example.com/a", "b"},
		"":                                 nil,
	} {
		if path.String() != text || !cmp.Equal(ParsePath(text), path) {
			t.Errorf("%q parses as %#v, and its path prints as %q", text, ParsePath(text), path.String())
		}
	}
}

func TestGet(t *testing.T) {
	for path, want := range map[string]any{"a.b.c": int64(1), "list[1].name": "y", "list[2]": nil, "list.name": nil, "a.b.c.d": nil} {
		if got := Get(sample(), ParsePath(path)...); got != want {
			t.Errorf("%s: got %v, want %v", path, got, want)
		}
	}
}

func TestEditsLeaveTheOriginalAlone(t *testing.T) {
	original := sample()
	for want, edited := range map[string]Map{
		`{"b":{"c":2}}`:               With(original, int64(2), "a", "b", "c"),
		`{"b":{"c":1},"d":{"e":"f"}}`: With(original, "f", "a", "d", "e"),
		`{"b":{}}`:                    With(original, nil, "a", "b", "c"),
		`{"b":{"c":1}}`:               With(original, nil, "a", "absent", "e"),
		``:                            Without(original, "a", "b", "c"),
	} {
		if got := JSON(edited["a"]); got != want || !Equal(edited["list"], original["list"]) {
			t.Errorf("got %s, want a to be %s", JSON(edited), want)
		}
	}
	if !Equal(original, sample()) {
		t.Errorf("the original became %s", JSON(original))
	}
}

func TestCompactKeepsFalseAndZero(t *testing.T) {
	got := JSON(Compact(Map{"a": Map{"b": "", "c": []any{}}, "d": false, "e": int64(0), "f": []any{Map{"g": "", "h": "i"}}}))
	if want := `{"d":false,"e":0,"f":[{"h":"i"}]}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestDiff(t *testing.T) {
	after := Map{"list": []any{"x"}, "new": Map{}}
	for _, c := range []struct {
		after  Map
		expand func(Path) bool
		want   []string
	}{
		{sample(), nil, nil},
		{With(sample(), "1", "a", "b", "c"), nil, []string{`a.b.c: 1 → "1"`}},
		{after, nil, []string{`a: {"b":{"c":1}} → `, `list: ["x",{"name":"y"}] → ["x"]`, "new:  → {}"}},
		{after, Everywhere, []string{"a.b.c: 1 → ", `list: ["x",{"name":"y"}] → ["x"]`, "new:  → {}"}},
	} {
		var got []string
		for _, delta := range Diff(sample(), c.after, c.expand) {
			got = append(got, fmt.Sprintf("%s: %s → %s", delta.Path, JSON(delta.Before), JSON(delta.After)))
		}
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Error(diff)
		}
	}
}
