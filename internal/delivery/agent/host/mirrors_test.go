package host_test

import (
	"strings"
	"testing"

	"go.podman.io/image/v5/docker/reference"
	"go.podman.io/image/v5/pkg/sysregistriesv2"
	"go.podman.io/image/v5/types"

	"github.com/gitsync-hcp/gitsync/internal/delivery/agent/protocol"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

// sources asks containers/image where the node would pull an image from, in order. An image with
// no tag is pulled by digest.
func (n node) sources(t *testing.T, image string) string {
	t.Helper()
	ref, err := reference.ParseNamed(image)
	must(t, err)
	if reference.IsNameOnly(ref) {
		ref, err = reference.ParseNamed(image + "@sha256:" + strings.Repeat("0", 64))
		must(t, err)
	}
	sysregistriesv2.InvalidateCache()
	registry, err := sysregistriesv2.FindRegistry(&types.SystemContext{
		SystemRegistriesConfPath:    n.Path(t, testenv.NodeRegistries),
		SystemRegistriesConfDirPath: n.Path(t, testenv.NodeRegistries+".d"),
	}, ref.String())
	must(t, err)
	if registry == nil {
		return ref.Name()
	}
	sources, err := registry.PullSourcesFromReference(ref)
	must(t, err)
	var words []string
	for _, source := range sources {
		if words = append(words, source.Reference.Name()); source.Endpoint.Insecure {
			words = append(words, "(insecure)")
		}
	}
	if registry.Blocked {
		words = append(words, "(blocked)")
	}
	return strings.Join(words, " ")
}

func mirrorOf(source string, mirrors ...string) protocol.Mirror {
	return protocol.Mirror{Source: source, Mirrors: mirrors}
}

func TestMirrorsAreAddedAndNothingIsLost(t *testing.T) {
	for name, test := range map[string]struct {
		main, dropIn string
		add          []protocol.Mirror
		want         map[string]string
	}{
		"a new source is mirrored by digest only": {
			add: []protocol.Mirror{mirrorOf("s.io/a", "one.io/x", "two.io/x", "s.io/a")},
			want: map[string]string{
				"s.io/a/app": "one.io/x/app two.io/x/app s.io/a/app", "s.io/a/app:v1": "s.io/a/app", "s.io/ab": "s.io/ab",
			},
		},
		"an entry keeps its flags and mirrors": {
			main: `registry = [{location = "s.io/", blocked = true, insecure = true, mirror = [{location = "old.io", insecure = true}]}]`,
			add:  []protocol.Mirror{mirrorOf("s.io", "old.io", "new.io")},
			want: map[string]string{
				"s.io/app":    "old.io/app (insecure) new.io/app s.io/app (insecure) (blocked)",
				"s.io/app:v1": "old.io/app (insecure) s.io/app (insecure) (blocked)",
			},
		},
		"an entry with mirror-by-digest-only stays valid": {
			main: `registry = [{location = "s.io", mirror-by-digest-only = true, mirror = [{location = "old.io"}]}]`,
			add:  []protocol.Mirror{mirrorOf("s.io/a", "new.io")},
			want: map[string]string{"s.io/a/app": "old.io/a/app new.io/app s.io/a/app", "s.io/a/app:v1": "s.io/a/app"},
		},
		"a tag mirror also becomes a digest mirror": {
			main: `registry = [{location = "s.io", mirror = [{location = "m.io", pull-from-mirror = "tag-only"}]}]`,
			add:  []protocol.Mirror{mirrorOf("s.io", "m.io")},
			want: map[string]string{"s.io/app": "m.io/app s.io/app", "s.io/app:v1": "m.io/app s.io/app"},
		},
		"a new scope inherits from the entry around it": {
			main: `registry = [{prefix = "s.io", location = "real.io/s", blocked = true, mirror = [{location = "old.io/s"}]}]`,
			add:  []protocol.Mirror{mirrorOf("s.io/a", "new.io/a")},
			want: map[string]string{
				"s.io/a/app": "old.io/s/a/app new.io/a/app real.io/s/a/app (blocked)",
				"s.io/b/app": "old.io/s/b/app real.io/s/b/app (blocked)",
			},
		},
		"a new scope inherits from a wildcard": {
			main: `registry = [{prefix = "*.s.io", blocked = true}, {prefix = "*.lab.io", insecure = true}]`,
			add:  []protocol.Mirror{mirrorOf("eu.s.io/a", "m.lab.io:5000/a")},
			want: map[string]string{"eu.s.io/a/app": "m.lab.io:5000/a/app (insecure) eu.s.io/a/app (blocked)"},
		},
		"entries inside a new source get its mirrors": {
			main: `registry = [{location = "s.io/a", blocked = true}, {location = "s.io/b", mirror = [{location = "old.io"}]}, {location = "s.io:5000"}]`,
			add:  []protocol.Mirror{mirrorOf("s.io", "new.io/s")},
			want: map[string]string{
				"s.io/a/app":    "new.io/s/a/app s.io/a/app (blocked)",
				"s.io/b/app":    "old.io/app new.io/s/b/app s.io/b/app",
				"s.io/c/app":    "new.io/s/c/app s.io/c/app",
				"s.io:5000/app": "s.io:5000/app",
			},
		},
		"a wildcard source": {
			main: `registry = [{location = "eu.s.io/a", blocked = true}]`,
			add:  []protocol.Mirror{mirrorOf("*.s.io", "m.io")},
			want: map[string]string{"us.s.io/app": "m.io/app us.s.io/app", "eu.s.io/a/app": "m.io/a/app eu.s.io/a/app (blocked)"},
		},
		"nested additions in any order": {
			add:  []protocol.Mirror{mirrorOf("s.io/a", "narrow.io"), mirrorOf("s.io", "wide.io")},
			want: map[string]string{"s.io/a/app": "wide.io/a/app narrow.io/app s.io/a/app"},
		},
		"a drop-in beats the main file, and in it the first entry wins": {
			main:   `registry = [{location = "s.io", mirror = [{location = "replaced.io"}]}]`,
			dropIn: `registry = [{location = "s.io", blocked = true}, {location = "s.io", blocked = true, mirror = [{location = "ignored.io"}]}]`,
			add:    []protocol.Mirror{mirrorOf("s.io", "new.io")},
			want:   map[string]string{"s.io/app": "new.io/app s.io/app (blocked)"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			n, payload := newNode(t), protocol.Payload{Mirrors: test.add}
			n.Write(t, testenv.NodeRegistries, []byte(test.main))
			n.Write(t, testenv.NodeRegistries+".d/50-site.conf", []byte(test.dropIn))
			must(t, n.Apply(t.Context(), "one", payload))
			must(t, n.Apply(t.Context(), "one", payload))
			n.wantRestarts(t, reloadCRIO)
			for image, want := range test.want {
				if got := n.sources(t, image); got != want {
					t.Errorf("%s:\n got %s\nwant %s", image, got, want)
				}
			}
		})
	}
}

func TestDropInFollowsTheFilesThatItRepeats(t *testing.T) {
	n, payload := newNode(t), protocol.Payload{Mirrors: []protocol.Mirror{mirrorOf("s.io", "m.io")}}
	must(t, n.Apply(t.Context(), "one", payload))
	n.Write(t, testenv.NodeRegistries, []byte(`registry = [{location = "s.io", blocked = true}]`))
	must(t, n.Apply(t.Context(), "one", payload))
	if got, want := n.sources(t, "s.io/app"), "m.io/app s.io/app (blocked)"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}

	n.Write(t, testenv.NodeRegistries, []byte(`registry = [{location = "s.io", mirror = [{location = "m.io"}]}]`))
	must(t, n.Apply(t.Context(), "one", payload))
	n.wantFile(t, mirrorsPath, nil)
}

func TestMirrorsThatCannotBeAddedSafelyAreRefused(t *testing.T) {
	const dropIns = testenv.NodeRegistries + ".d/"
	for name, test := range map[string]struct{ path, content, source, want string }{
		"a later drop-in wins": {dropIns + "zz.conf", `registry = [{location = "s.io"}]`, "s.io", "zz.conf is read after"},
		"an unknown setting":   {testenv.NodeRegistries, `registry = [{location = "s.io", proxy = "p"}]`, "s.io", "registry.proxy"},
		"format 1":             {testenv.NodeRegistries, "[registries.block]\nregistries = ['s.io']", "s.io", "registries.block"},
		"broken TOML":          {dropIns + "50.conf", "[[registry", "s.io", "50.conf"},
		"a hidden block":       {testenv.NodeRegistries, `registry = [{location = "a.s.io", blocked = true}]`, "*.s.io", "would hide"},
		"conflicting flags": {
			testenv.NodeRegistries, `registry = [{prefix = "s.io/a", location = "s.io", blocked = true}]`, "s.io", "share a location",
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			n.Write(t, test.path, []byte(test.content))
			before := n.tree(t)
			payload := fullPayload(t)
			payload.Mirrors = []protocol.Mirror{mirrorOf(test.source, "m.io")}
			wantError(t, n.Apply(t.Context(), "one", payload), test.want)
			n.wantTree(t, before)
		})
	}
}
