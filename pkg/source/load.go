package source

import (
	"context"
	"errors"
	"fmt"
	"path"
	"runtime"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/go-git/go-git/v5/plumbing"
	"golang.org/x/sync/errgroup"

	"github.com/gitsync-hcp/gitsync/internal/code"
	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Limits on one revision. docs/limits.md repeats them.
const (
	maxObjects = 200_000
	maxBytes   = 512 << 20
	// A pull request's changed files get a smaller allowance, since anyone may open one.
	maxUntrustedBytes = 64 << 20
)

// loading says how to read one revision.
type loading struct {
	revision string
	// fallback stands in for a profile that is missing or invalid.
	fallback  *fleet.Profile
	untrusted bool
}

// loader reads one revision.
type loader struct {
	ctx     context.Context
	top     *entry
	base    string
	profile fleet.Profile
	keys    *keyring
	budget  *budget
	// rootPaths is the set of all roots, so that one inside another is read once.
	rootPaths map[string]bool
	// filter is everything beside a root's content that decides what it yields.
	filter string
}

// root is what one root yields.
type root struct {
	hash   plumbing.Hash
	filter string
	units  []*unit
	// outside holds what a kustomization looked at beyond its own directory.
	outside map[string]fingerprint
}

// fingerprint is all that a build can learn from looking at one path. A directory's files have their own.
type fingerprint struct {
	exists bool
	kind   entryKind
	hash   plumbing.Hash
}

func fingerprintOf(e *entry) fingerprint {
	switch {
	case e == nil:
		return fingerprint{}
	case e.kind == directory:
		return fingerprint{exists: true, kind: directory}
	}
	return fingerprint{true, e.kind, e.hash}
}

func (r *Repository) load(ctx context.Context, top *entry, how loading) (*fleet.Snapshot, error) {
	profile, err := r.readProfile(top)
	if _, unusable := errors.AsType[*ProfileError](err); unusable && how.fallback != nil {
		profile, err = *how.fallback, nil
	}
	if err != nil {
		return nil, err
	}
	l := &loader{ctx: ctx, top: top, base: r.base, profile: profile, keys: r.keys, budget: newBudget(maxBytes)}
	if how.untrusted {
		l.keys, l.budget = nil, newBudget(maxUntrustedBytes)
	}
	l.filter = fmt.Sprintf("%q %q %q %t", profile.Exclude, profile.Roots, profile.CRDs.Source.Path, l.keys != nil)

	snapshot := &fleet.Snapshot{Revision: how.revision, Profile: profile}
	units, err := l.readRoots(snapshot, &r.roots)
	if err != nil {
		return nil, err
	}
	assemble(snapshot, units)
	if how.fallback == nil {
		err = r.loadCRDs(l, snapshot, how.untrusted)
	}
	return snapshot, err
}

func (r *Repository) readProfile(top *entry) (fleet.Profile, error) {
	file := path.Join(r.base, ProfileFile)
	found, err := top.find(file)
	if err != nil {
		return fleet.Profile{}, err
	}
	profile := fleet.DefaultProfile()
	switch {
	case found != nil && found.kind == regularFile:
		text, err := found.read()
		if err != nil {
			return profile, fmt.Errorf("%s: %w", file, err)
		}
		if profile, err = parseProfile(file, text); err != nil {
			return profile, err
		}
	case len(r.options.Roots) == 0:
		return profile, &ProfileError{Missing: true, Problems: fleet.Problems{{Severity: fleet.Error, Code: code.InvalidProfile, File: file,
			Message: "there is no profile; write one with gitsync init and commit it, point to it with --path, or name the manifests with --root"}}}
	}
	for _, root := range r.options.Roots {
		if err := checkRoot(root); err != nil {
			return profile, fmt.Errorf("--root %w", err)
		}
		profile.Roots = r.options.Roots
	}
	return profile, nil
}

// located is an entry with its path from the repository's top.
type located struct {
	*entry
	path string
}

// readRoots reads every root that differs from the cached one, and replaces the cache.
func (l *loader) readRoots(snapshot *fleet.Snapshot, cache *map[string]*root) ([]*unit, error) {
	var places []located
	l.rootPaths = map[string]bool{}
	for _, pattern := range l.profile.Roots {
		matches, err := l.expand(path.Join(l.base, pattern))
		if err != nil {
			return nil, err
		}
		if len(matches) == 0 {
			problem := fleet.Problem{Severity: fleet.Warning, Code: code.RootNotFound, File: path.Join(l.base, pattern),
				Message: "this root matches nothing; correct it, or remove it from the roots"}
			if !hasWildcard(pattern) {
				problem.Severity = fleet.Error
				snapshot.Unreadable = append(snapshot.Unreadable, problem.File)
			}
			snapshot.Problems = append(snapshot.Problems, problem)
		}
		for _, match := range matches {
			if !l.rootPaths[match.path] && !l.excludedWithParents(match.path) {
				l.rootPaths[match.path], places = true, append(places, match)
			}
		}
	}

	roots := make([]*root, len(places))
	builders := &errgroup.Group{}
	builders.SetLimit(runtime.GOMAXPROCS(0))
	for i, place := range places {
		previous := (*cache)[place.path]
		if roots[i] = previous; !l.isCurrent(previous, place) {
			builders.Go(func() (err error) {
				roots[i], err = l.readRoot(place, previous)
				return err
			})
		}
	}
	if err := errors.Join(builders.Wait(), l.ctx.Err(), l.budget.err()); err != nil {
		return nil, err
	}

	*cache = make(map[string]*root, len(places))
	var units []*unit
	for i, place := range places {
		// A key service may answer next time, so what did not decrypt is read again.
		if !l.keys.asksOthers() || !slices.ContainsFunc(roots[i].units, func(u *unit) bool { return u.sealed }) {
			(*cache)[place.path] = roots[i]
		}
		units = append(units, roots[i].units...)
	}
	return units, nil
}

func (l *loader) isCurrent(previous *root, place located) bool {
	if previous == nil || previous.filter != l.filter || !place.sameAs(previous.hash) {
		return false
	}
	for file, before := range previous.outside {
		if found, err := l.top.find(file); err != nil || fingerprintOf(found) != before {
			return false
		}
	}
	return true
}

func hasWildcard(pattern string) bool {
	return strings.ContainsAny(pattern, "*?[")
}

// expand returns what a root pattern matches. As in a shell, a wildcard passes over hidden names.
func (l *loader) expand(pattern string) ([]located, error) {
	matches := []located{{l.top, "."}}
	for segment := range strings.SplitSeq(pattern, "/") {
		if segment == "." {
			continue
		}
		var deeper []located
		for _, parent := range matches {
			if parent.kind != directory {
				continue
			}
			children, err := parent.list()
			if err != nil {
				return nil, err
			}
			for _, child := range children {
				matched, _ := path.Match(segment, child.name)
				if matched && (!hasWildcard(segment) || isRelevant(child)) {
					deeper = append(deeper, located{child, path.Join(parent.path, child.name)})
					l.budget.spent.Add(entryCost)
				}
			}
			if err := l.spend(0); err != nil {
				return nil, err
			}
		}
		matches = deeper
	}
	return matches, nil
}

// isRelevant reports whether an entry that no root names outright may hold manifests.
func isRelevant(e *entry) bool {
	extension := strings.ToLower(path.Ext(e.name))
	return e.name[0] != '.' && (e.kind == directory || e.kind == link && extension == "" || e.name == "Kustomization" ||
		extension == ".yaml" || extension == ".yml" || extension == ".json")
}

func (l *loader) excluded(file string) bool {
	relative := strings.TrimPrefix(file, l.base+"/")
	if source := l.profile.CRDs.Source.Path; path.Base(file) == ProfileFile || source != "" && relative == path.Clean(source) {
		return true
	}
	return slices.ContainsFunc(l.profile.Exclude, func(pattern string) bool {
		return doublestar.MatchUnvalidated(strings.TrimSuffix(strings.TrimPrefix(pattern, "./"), "/"), relative)
	})
}

func (l *loader) excludedWithParents(file string) bool {
	for ; file != l.base && file != "."; file = path.Dir(file) {
		if l.excluded(file) {
			return true
		}
	}
	return false
}

var builtInKinds = map[string]string{
	hypershift.HostedCluster: hypershift.Group, hypershift.NodePool: hypershift.Group,
	hypershift.Secret: "", hypershift.ConfigMap: "", "Namespace": "",
	"ExternalSecret": "external-secrets.io", "SealedSecret": "bitnami.com",
}

func isManaged(id fleet.ID, extraKinds []string) bool {
	if group, builtIn := builtInKinds[id.Kind]; builtIn && group == id.Group {
		return true
	}
	return slices.ContainsFunc(extraKinds, func(kind string) bool {
		return kind == id.Kind || kind == id.Kind+"."+id.Group ||
			strings.HasSuffix(kind, "/"+id.Kind) && (id.Group == "" || strings.HasPrefix(kind, id.Group+"/"))
	})
}

// assemble gathers the units' objects and problems into the snapshot.
func assemble(snapshot *fleet.Snapshot, units []*unit) {
	count := 0
	for _, unit := range units {
		count += len(unit.objects)
	}
	if count > maxObjects {
		snapshot.Unreadable = append(snapshot.Unreadable, ".")
		snapshot.Problems = append(snapshot.Problems, fleet.Problem{Severity: fleet.Error, Code: code.LimitExceeded,
			Message: fmt.Sprintf("the revision holds more than %d objects; split the roots between instances", maxObjects)})
		return
	}
	snapshot.Objects = make(map[fleet.ID]*fleet.Object, count)
	for _, unit := range units {
		snapshot.Problems = append(snapshot.Problems, unit.problems...)
		snapshot.Rejected = append(snapshot.Rejected, unit.rejected...)
		if unit.unreadable {
			snapshot.Unreadable = append(snapshot.Unreadable, unit.path)
		}
		for _, object := range unit.objects {
			switch first := snapshot.Objects[object.ID]; {
			case !isManaged(object.ID, snapshot.Profile.ExtraKinds):
				snapshot.Problems = append(snapshot.Problems, object.Problem(fleet.Warning, code.KindNotManaged, "kind",
					fmt.Sprintf("gitsync skips this object; add %s to extraKinds to manage it, or exclude the file", object.ID.Kind)))
			case first == nil:
				snapshot.Objects[object.ID] = object
			case first.File == object.File && unit.built && sameContent(first, object):
				// Overlays of one base may all yield its Namespace or pull secret.
			default:
				other := first.Problem(fleet.Error, "", "", "")
				message := fmt.Sprintf("the object is also defined at %s:%d; keep one definition", other.File, other.Line)
				if unit.built && first.File == object.File {
					message = fmt.Sprintf("%s and another root both build this object, with different content; rename it in one of them", unit.path)
				}
				snapshot.Rejected = append(snapshot.Rejected, object.ID)
				snapshot.Problems = append(snapshot.Problems, object.Problem(fleet.Error, code.DuplicateObject, "metadata.name", message))
			}
		}
	}
	for _, id := range snapshot.Rejected {
		delete(snapshot.Objects, id)
	}
}
