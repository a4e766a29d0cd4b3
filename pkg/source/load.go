package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/go-git/go-git/v5/plumbing"
	"golang.org/x/sync/errgroup"

	"github.com/gitsync-hcp/gitsync/internal/code"
	"github.com/gitsync-hcp/gitsync/internal/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/yamldoc"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Limits on one revision. docs/limits.md repeats them.
const (
	maxObjects = 200_000
	maxBytes   = 512 << 20
	// A pull request's changed files get a smaller allowance, since anyone may open one.
	maxUntrustedBytes = 64 << 20
)

// loadOptions says how to read one revision.
type loadOptions struct {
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
	workers *workers
	// newWeight is that of the units read so far, without those that were reused.
	newWeight atomic.Int64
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

func (r *Repository) newLoader(ctx context.Context, top *entry, profile fleet.Profile) *loader {
	return &loader{
		ctx: ctx, top: top, base: r.base, profile: profile,
		keys: r.keys, budget: newBudget(maxBytes), workers: r.workers,
	}
}

func (r *Repository) load(ctx context.Context, top *entry, how loadOptions) (*fleet.Snapshot, error) {
	profile, err := r.readProfile(ctx, top)
	if _, unusable := errors.AsType[*ProfileError](err); unusable && how.fallback != nil {
		profile, err = *how.fallback, nil
	}
	if err != nil {
		return nil, err
	}
	r.keys.forgetSilence()
	l := r.newLoader(ctx, top, profile)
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

func (r *Repository) readProfile(ctx context.Context, top *entry) (fleet.Profile, error) {
	file := path.Join(r.base, ProfileFile)
	found, err := top.find(file)
	if err != nil {
		return fleet.Profile{}, err
	}
	profile := fleet.DefaultProfile()
	switch {
	case found != nil && found.kind == regularFile:
		text, err := found.read()
		if err == nil {
			err = r.workers.vet(ctx, text, largeManifest)
		}
		if fault, isFault := errors.AsType[*yamldoc.Error](err); isFault {
			problem := errorAt(file, fault.Code, fault.Line, fault.Message)
			return profile, &ProfileError{Problems: fleet.Problems{*problem}}
		}
		if err != nil {
			return profile, fmt.Errorf("%s: %w", file, err)
		}
		if profile, err = parseProfile(file, text); err != nil {
			return profile, err
		}
	case len(r.options.Roots) == 0:
		return profile, &ProfileError{Missing: true, Problems: fleet.Problems{{
			Severity: fleet.Error, Code: code.InvalidProfile, File: file,
			Message: "there is no profile; write one with gitsync init and commit it, point to it with --path, " +
				"or name the manifests with --root",
		}}}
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
				l.rootPaths[match.path] = true
				places = append(places, match)
			}
		}
	}

	roots := make([]*root, len(places))
	builders := &errgroup.Group{}
	builders.SetLimit(runtime.GOMAXPROCS(0))
	for i, place := range places {
		previous := (*cache)[place.path]
		roots[i] = previous
		if !l.isCurrent(previous, place) {
			builders.Go(func() (err error) {
				roots[i], err = l.readRoot(place, previous)
				return err
			})
		}
	}
	if err := cmp.Or(builders.Wait(), l.spend(0)); err != nil {
		return nil, err
	}

	var units []*unit
	var weight int64
	for _, root := range roots {
		units = append(units, root.units...)
		for _, unit := range root.units {
			weight += unit.weight
		}
	}
	if err := l.checkWeight(weight); err != nil {
		return nil, err
	}
	*cache = make(map[string]*root, len(places))
	for i, place := range places {
		(*cache)[place.path] = l.reusablePart(roots[i])
	}
	return units, nil
}

// reusablePart leaves out what did not decrypt, if a key service may answer next time.
func (l *loader) reusablePart(whole *root) *root {
	isEncrypted := func(u *unit) bool { return u.encrypted }
	if !l.keys.usesKeyService() || !slices.ContainsFunc(whole.units, isEncrypted) {
		return whole
	}
	// Without a hash the root is never current, but its other files are still reused one by one.
	return &root{filter: whole.filter, units: slices.DeleteFunc(slices.Clone(whole.units), isEncrypted)}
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
	isHidden := e.name[0] == '.'
	mayBeDirectory := e.kind == link && extension == ""
	isManifest := e.name == "Kustomization" || extension == ".yaml" || extension == ".yml" || extension == ".json"
	return !isHidden && (e.kind == directory || mayBeDirectory || isManifest)
}

func (l *loader) excluded(file string) bool {
	relative := strings.TrimPrefix(file, l.base+"/")
	crdPath := l.profile.CRDs.Source.Path
	isCRDSource := crdPath != "" && relative == path.Clean(crdPath)
	if path.Base(file) == ProfileFile || isCRDSource {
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
		// The profile may write Kind, Kind.group, group/Kind or group/version/Kind.
		inGroup := id.Group == "" || strings.HasPrefix(kind, id.Group+"/")
		matchesWithSlash := inGroup && strings.HasSuffix(kind, "/"+id.Kind)
		return kind == id.Kind || kind == id.Kind+"."+id.Group || matchesWithSlash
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
		message := fmt.Sprintf("the revision holds more than %d objects; split the roots between instances", maxObjects)
		problem := fleet.Problem{Severity: fleet.Error, Code: code.LimitExceeded, Message: message}
		snapshot.Problems = append(snapshot.Problems, problem)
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
				message := fmt.Sprintf("gitsync skips this object; "+
					"add %s to extraKinds to manage it, or exclude the file", object.ID.Kind)
				problem := object.Problem(fleet.Warning, code.KindNotManaged, "kind", message)
				snapshot.Problems = append(snapshot.Problems, problem)
				snapshot.Skipped = append(snapshot.Skipped, object.ID)
			case first == nil:
				snapshot.Objects[object.ID] = object
			case first.File == object.File && unit.built && sameContent(first, object):
				// Overlays of one base may all yield its Namespace or pull secret.
			default:
				snapshot.Rejected = append(snapshot.Rejected, object.ID)
				snapshot.Problems = append(snapshot.Problems, duplicateProblem(first, object, unit))
			}
		}
	}
	for _, id := range snapshot.Rejected {
		delete(snapshot.Objects, id)
	}
}

// duplicateProblem reports the second definition of an object, which the given unit yielded.
func duplicateProblem(first, second *fleet.Object, from *unit) fleet.Problem {
	other := first.Problem(fleet.Error, "", "", "")
	message := fmt.Sprintf("the object is also defined at %s:%d; keep one definition", other.File, other.Line)
	if from.built && first.File == second.File {
		message = fmt.Sprintf("%s and another root both build this object, with different content; "+
			"rename it in one of them", from.path)
	}
	return second.Problem(fleet.Error, code.DuplicateObject, "metadata.name", message)
}
