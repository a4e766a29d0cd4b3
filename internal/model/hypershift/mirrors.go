package hypershift

import (
	"slices"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
)

// Mirror sends pulls by digest from Source to Mirrors first.
type Mirror struct {
	Source  string   `json:"source"`
	Mirrors []string `json:"mirrors"`
	// SourceBlocked is set by the policy NeverContactSource.
	SourceBlocked bool `json:"sourceBlocked,omitempty"`
}

func readMirrors(entries []any) []Mirror {
	var rules []Mirror
	for _, entry := range entries {
		rules = append(rules, Mirror{
			Source: tree.String(entry, "source"), Mirrors: tree.Strings(entry, "mirrors"),
			SourceBlocked: tree.String(entry, "mirrorSourcePolicy") == "NeverContactSource",
		})
	}
	return rules
}

// mirrorsDecode reports whether the mirror rules in a document's spec, if any,
// have the types that HyperShift decodes into.
func mirrorsDecode(spec tree.Map) bool {
	is := func(value any, want string) bool { return value == nil || jsonType(value) == want }
	return !slices.ContainsFunc(
		[]any{spec["imageDigestMirrors"], spec["repositoryDigestMirrors"]},
		func(rules any) bool {
			return !is(rules, "list") || slices.ContainsFunc(tree.List(rules), func(rule any) bool {
				return !is(rule, "object") || !is(tree.Get(rule, "source"), "string") ||
					!is(tree.Get(rule, "mirrors"), "list")
			})
		},
	)
}

// ClusterMirrors returns a cluster's imageContentSources.
func ClusterMirrors(cluster tree.Map) []Mirror {
	return readMirrors(tree.List(cluster, tree.ParsePath(MirrorsPath)...))
}

// SplitMirrors separates the mirror rules in config texts from all else in them, which it returns in hashed form.
func SplitMirrors(configs ...string) (rules []Mirror, rest string) {
	var others []string
	for _, config := range configs {
		for _, document := range ParseConfig(config) {
			spec := tree.Object(document.Content, "spec")
			if document.Err == nil && len(spec) <= 1 &&
				(document.Kind == "ImageDigestMirrorSet" || document.Kind == "ImageContentSourcePolicy") {
				rules = append(
					rules,
					readMirrors(
						slices.Concat(tree.List(spec, "imageDigestMirrors"),
							tree.List(spec, "repositoryDigestMirrors")),
					)...)
			} else {
				others = append(others, document.hashed)
			}
		}
	}
	slices.Sort(others)
	return rules, strings.Join(others, "\x00")
}

// AddedMirrors returns the rules that, appended to before, give after.
// ok is false if after differs in any other way: a removal, another order, or a blocked source.
func AddedMirrors(before, after []Mirror) (added []Mirror, ok bool) {
	old, updated := mergeMirrors(before), mergeMirrors(after)
	kept := 0
	for _, rule := range updated {
		var previous Mirror
		if i := slices.IndexFunc(old, func(m Mirror) bool { return m.Source == rule.Source }); i >= 0 {
			previous = old[i]
			kept++
		}
		known := len(previous.Mirrors)
		if rule.SourceBlocked != previous.SourceBlocked || len(rule.Mirrors) < known ||
			!slices.Equal(rule.Mirrors[:known], previous.Mirrors) {
			return nil, false
		}
		if len(rule.Mirrors) > known {
			added = append(added, Mirror{Source: rule.Source, Mirrors: rule.Mirrors[known:]})
		}
	}
	return added, kept == len(old)
}

func mergeMirrors(rules []Mirror) []Mirror {
	var merged []Mirror
	for _, rule := range rules {
		i := slices.IndexFunc(merged, func(m Mirror) bool { return m.Source == rule.Source })
		if i < 0 {
			i, merged = len(merged), append(merged, Mirror{Source: rule.Source})
		}
		merged[i].SourceBlocked = merged[i].SourceBlocked || rule.SourceBlocked
		for _, mirror := range rule.Mirrors {
			if !slices.Contains(merged[i].Mirrors, mirror) {
				merged[i].Mirrors = append(merged[i].Mirrors, mirror)
			}
		}
	}
	return merged
}

// Covers reports whether the rule applies to an image, and returns the part of its name after the source.
func (m Mirror) Covers(image string) (rest string, ok bool) {
	if domain, wildcard := strings.CutPrefix(m.Source, "*"); wildcard {
		host, _, _ := strings.Cut(image, "/")
		return image[len(host):], strings.HasSuffix(host, domain)
	}
	rest, ok = strings.CutPrefix(image, m.Source)
	return rest, ok && (rest == "" || strings.ContainsRune("/:@", rune(rest[0])))
}

// BootImages lists what a node must pull before anything can run on it: a release and its components.
func BootImages(release Release) []string {
	return []string{
		release.Image, "quay.io/openshift-release-dev/ocp-v4.0-art-dev",
		"quay.io/openshift-release-dev/ocp-v5.0-art-dev",
	}
}
