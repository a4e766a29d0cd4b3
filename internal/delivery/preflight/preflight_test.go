package preflight

import (
	"strings"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/decide/planner/work"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/test/testenv"
)

const password = "a-password"

// site is a source and a mirror that both have a release and its component. Only the source's release is public.
type site struct {
	*testing.T
	source, mirror *testenv.Registry
	component      string
	// passwords is what the pull secret holds for each registry.
	passwords map[*testenv.Registry]string
	rules     []hypershift.Mirror
	checker   *Checker
}

func newSite(t *testing.T) *site {
	s := &site{
		T: t, checker: NewChecker(),
		source: testenv.NewRegistry(t, "robot", password), mirror: testenv.NewRegistry(t, "robot", password),
	}
	s.passwords = map[*testenv.Registry]string{s.source: password, s.mirror: password}
	component := testenv.RandomImage(t)
	s.component = s.source.Host + "/ocp/components@" + s.source.PushImage(t, "ocp/components:a", component)
	s.mirror.PushImage(t, "ocp/components:a", component)
	s.publish(testenv.ReleaseImage(t, map[string]string{bootComponent: s.component}))
	s.source.MakePublic("ocp/release")
	return s
}

func (s *site) publish(release remote.Taggable) {
	s.source.PushImage(s, "ocp/release:4.20.2", release)
	s.mirror.PushImage(s, "ocp/release:4.20.2", release)
}

// useMirror sends what lies under a path of the source to the same path of the mirror.
func (s *site) useMirror(path string) {
	s.rules = append(s.rules, hypershift.Mirror{Source: s.source.Host + path, Mirrors: []string{s.mirror.Host + path}})
}

func (s *site) check() (Verdict, string) {
	auths := tree.Map{}
	for registry, password := range s.passwords {
		auths[registry.Host] = tree.Map{"username": "robot", "password": password}
	}
	return s.checker.Check(s.Context(), work.Preflight{
		PullSecret: tree.JSON(tree.Map{"auths": auths}),
		Releases:   []work.Release{{Image: s.source.Host + "/ocp/release:4.20.2", Mirrors: s.rules}},
		CAs:        []string{string(s.source.CA), string(s.mirror.CA)},
	})
}

func TestVerdicts(t *testing.T) {
	const wrong = "wrong-" + password
	for name, test := range map[string]struct {
		setup func(*site)
		want  Verdict
		says  string
	}{
		"the right password": {func(*site) {}, Accepted, ""},
		"a wrong one":        {func(s *site) { s.passwords[s.source] = wrong }, Refused, "for ocp/components (HTTP 401)"},
		"no entry":           {func(s *site) { delete(s.passwords, s.source) }, Refused, "has no entry"},
		"public components":  {func(s *site) { s.source.MakePublic("ocp/components") }, Unverified, "to anyone"},
		"no registry":        {func(s *site) { s.source.Close() }, Inconclusive, "cannot be reached"},
		"an untrusted one":   {func(s *site) { s.source.CA = nil }, Inconclusive, "is not trusted"},
		"several architectures": {func(s *site) {
			release := testenv.ReleaseImage(s, map[string]string{bootComponent: s.component})
			s.publish(mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: release}))
			s.passwords[s.source] = wrong
		}, Refused, "ocp/components"},
		"a layer above the list": {func(s *site) {
			release := testenv.ReleaseImage(s, map[string]string{bootComponent: s.component})
			s.publish(testenv.WithFile(s, release, "other", nil))
			s.passwords[s.source] = wrong
		}, Refused, "ocp/components"},
		"a second repository refuses": {func(s *site) {
			other := s.mirror.Host + "/extra@" + s.mirror.Push(s, "extra:a")
			s.publish(testenv.ReleaseImage(s, map[string]string{bootComponent: s.component, "extra": other}))
			s.passwords[s.mirror] = wrong
		}, Refused, "for extra"},
		"a component is missing": {func(s *site) {
			gone := s.source.Host + "/ocp/components@sha256:" + strings.Repeat("0", 64)
			s.publish(testenv.ReleaseImage(s, map[string]string{bootComponent: gone}))
		}, Inconclusive, "HTTP 404"},

		"only the mirror is there": {func(s *site) {
			s.useMirror("/ocp")
			s.source.Close()
		}, Accepted, ""},
		"a public source does not outweigh the mirror's refusal": {func(s *site) {
			s.useMirror("/ocp")
			s.source.MakePublic("ocp/components")
			s.passwords[s.mirror] = wrong
		}, Refused, "ocp/release"},
		"the mirror refuses what the source accepts": {func(s *site) {
			s.useMirror("/ocp/components")
			s.passwords[s.mirror] = wrong
		}, Unverified, "only for nodes that can reach"},
		"and nodes may not ask the source": {func(s *site) {
			s.useMirror("/ocp/components")
			s.passwords[s.mirror], s.rules[0].SourceBlocked = wrong, true
		}, Refused, "ocp/components"},
		"the mirror is down and the source accepts": {func(s *site) {
			s.useMirror("/ocp")
			s.mirror.Close()
		}, Unverified, "cannot be reached"},
		"the mirror is down and the source refuses": {func(s *site) {
			s.useMirror("/ocp")
			s.mirror.Close()
			delete(s.passwords, s.source)
		}, Inconclusive, "cannot be reached"},
		"the mirror lacks the component": {func(s *site) {
			s.rules = []hypershift.Mirror{{Source: s.source.Host + "/ocp", Mirrors: []string{s.mirror.Host + "/empty"}}}
		}, Accepted, ""},
		"the most specific rule counts": {func(s *site) {
			s.rules = []hypershift.Mirror{{Source: s.source.Host + "/ocp/components", Mirrors: []string{s.mirror.Host + "/x"}}}
			s.useMirror("/ocp")
			s.passwords[s.source] = wrong
		}, Refused, "ocp/components"},

		"a public image with no list": {func(s *site) { s.publish(testenv.RandomImage(s)) }, Unverified, "to anyone"},
		"a damaged list": {func(s *site) {
			s.publish(testenv.WithFile(s, testenv.RandomImage(s), listPath, []byte(password)))
		}, Unverified, "not a list of images"},
		"a huge list":     {func(s *site) { s.checker.limits.listBytes = 10 }, Unverified, "too large"},
		"a huge layer":    {func(s *site) { s.checker.limits.readBytes = 10 }, Unverified, "too large"},
		"a layer bomb":    {func(s *site) { s.checker.limits.unpackedBytes = 600 }, Unverified, "too large"},
		"a huge manifest": {func(s *site) { s.checker.limits.askBytes = 300 }, Unverified, "too large"},
		"a slow layer":    {func(s *site) { s.checker.limits.readTime = 0 }, Unverified, "takes too long"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			test.setup(s)
			got, detail := s.check()
			if got != test.want || !strings.Contains(detail, test.says) || strings.Contains(detail, password) {
				t.Errorf("the verdict is %d, %q; want %d, with %q and no password", got, detail, test.want, test.says)
			}
		})
	}
}

func TestAReleaseIsReadOnceForAWholeFleet(t *testing.T) {
	s := newSite(t)
	var clusters sync.WaitGroup
	for range 20 {
		clusters.Go(func() {
			if verdict, detail := s.check(); verdict != Accepted {
				t.Errorf("the verdict is %d, %q", verdict, detail)
			}
		})
	}
	clusters.Wait()

	s.passwords[s.source] = "another"
	if verdict, _ := s.check(); verdict != Refused {
		t.Errorf("another pull secret gets the verdict %d", verdict)
	}
	if layers := s.source.BlobsServed(); layers != 1 {
		t.Errorf("%d blobs were fetched, want only the release's top layer, once", layers)
	}
}
