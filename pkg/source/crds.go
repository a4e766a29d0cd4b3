package source

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/transport"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/base/yamldoc"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

const crdKind = "CustomResourceDefinition"

// crdCache holds the CRDs of the source that was read last.
type crdCache struct {
	source fleet.CRDSource
	hash   plumbing.Hash
	crds   []*fleet.CRD
}

// ReadCRDs reads the CRDs in a file or directory on disk, ignoring every other kind.
func ReadCRDs(location string) ([]*fleet.CRD, error) {
	resolved, err := filepath.EvalSymlinks(location)
	if err != nil {
		return nil, fmt.Errorf("%w; name a file or directory of CRDs", err)
	}
	top := &entry{name: filepath.Base(location), read: func() ([]byte, error) { return readBounded(resolved) }}
	if info, err := os.Stat(resolved); err == nil && info.IsDir() {
		top = workingTree(resolved, nil)
	}
	return collectCRDs(&loader{ctx: context.Background(), budget: newBudget(maxBytes)}, top, location)
}

func (r *Repository) loadCRDs(l *loader, snapshot *fleet.Snapshot, untrusted bool) error {
	source := snapshot.Profile.CRDs.Source
	var crds []*fleet.CRD
	var hash plumbing.Hash
	var err error
	switch {
	case source.Path != "":
		at := path.Join(r.base, source.Path)
		var top *entry
		top, err = l.top.find(at)
		unchanged := top != nil && source == r.crds.source && top.sameAs(r.crds.hash)
		if unchanged {
			crds = r.crds.crds
		} else if err == nil {
			crds, err = collectCRDs(l, top, at)
		}
		if top != nil {
			hash = top.hash
		}
	case source == r.crds.source:
		crds = r.crds.crds // The ref is pinned.
	case source.Git.URL != "" && !untrusted && !r.options.SkipGitCRDs:
		crds, err = r.fetchCRDs(l, source.Git)
	default:
		return nil
	}
	repositoryDamaged := errors.Is(err, errDamaged) && source.Path != ""
	interrupted := err != nil && l.ctx.Err() != nil
	switch {
	case repositoryDamaged, interrupted:
		return err
	case err != nil:
		snapshot.Problems = append(snapshot.Problems, fleet.Problem{Severity: fleet.Error, Code: code.CRDSourceInvalid,
			File: path.Join(r.base, ProfileFile), Path: "crds.source", Message: err.Error()})
	default:
		snapshot.CRDs, r.crds = crds, crdCache{source, hash, crds}
	}
	return nil
}

// mayShareCredentials reports whether gitsync's own credentials may be used for a URL that the profile names.
// The repository must not be able to send gitsync's token elsewhere; an SSH key is never sent.
func (r *Repository) mayShareCredentials(url string) bool {
	other, err := transport.NewEndpoint(url)
	switch {
	case err != nil:
		return false
	case other.Protocol == "ssh":
		return true
	case r.remote == nil:
		return false
	}
	own := r.remote.endpoint
	return other.Protocol == own.Protocol && other.Host == own.Host && other.Port == own.Port
}

func (r *Repository) fetchCRDs(l *loader, source fleet.GitSource) ([]*fleet.CRD, error) {
	options := Options{Location: source.URL, CacheDir: r.options.CacheDir, Auth: Auth{CA: r.options.Auth.CA}}
	if !isRemote(source.URL) && r.remote != nil {
		return nil, errors.New("a remote repository cannot name a local path; give an https:// or ssh:// URL")
	}
	if r.mayShareCredentials(source.URL) {
		options.Auth = r.options.Auth
	}
	other, err := Open(options)
	if err != nil {
		return nil, err
	}
	defer other.Close()
	// A pinned tag that is in the cache needs no server.
	var commit string
	if other.remote != nil {
		if hash, err := other.git.resolve("refs/tags/" + source.Ref); err == nil {
			commit = hash.String()
		}
	}
	if commit == "" {
		if commit, err = other.Resolve(l.ctx, source.Ref); err != nil {
			return nil, err
		}
		if other.Branch(source.Ref) != "" {
			return nil, fmt.Errorf("%q is a branch, so the CRDs could change without a commit here; "+
				"pin a tag or a commit", source.Ref)
		}
	}
	var crds []*fleet.CRD
	err = other.retryIfDamaged(l.ctx, func() error {
		head, err := other.git.commit(plumbing.NewHash(commit))
		if err != nil {
			return err
		}
		at := path.Clean(cmp.Or(source.Path, "."))
		top, err := other.git.top(head).find(at)
		if err == nil {
			crds, err = collectCRDs(l, top, at)
		}
		return err
	})
	return crds, err
}

func collectCRDs(l *loader, top *entry, at string) ([]*fleet.CRD, error) {
	var crds []*fleet.CRD
	var visit func(e *entry, file string) error
	visit = func(e *entry, file string) error {
		if e.kind == regularFile {
			text, err := l.read(e)
			if err == nil {
				crds, err = l.appendCRDs(crds, file, yamldoc.Normalize(text))
			}
			if err != nil {
				return fmt.Errorf("%s: %w", file, err)
			}
			return nil
		}
		if err := l.spend(entryCost); err != nil {
			return err
		}
		children, err := e.list()
		for _, child := range children {
			if err == nil && child.kind != link && isRelevant(child) {
				err = visit(child, path.Join(file, child.name))
			}
		}
		return err
	}
	if top != nil && top.kind != link {
		if err := visit(top, at); err != nil {
			return nil, err
		}
	}
	if len(crds) == 0 {
		return nil, fmt.Errorf("%s holds no CRD; put the output of hypershift install render there", at)
	}
	return crds, nil
}

// appendCRDs finds the CRDs in a file. Their schemas are megabytes long and most are never used,
// so where the layout allows it reads only the lines above and below spec.
func (l *loader) appendCRDs(crds []*fleet.CRD, file string, text []byte) ([]*fleet.CRD, error) {
	for raw := range bytes.SplitSeq(text, []byte("\n---")) {
		if !bytes.Contains(raw, []byte(crdKind)) {
			continue
		}
		if err := l.workers.vet(l.ctx, raw, largeCRD); err != nil {
			return nil, err
		}
		header, abridged := withoutSpec(raw)
		documents, fault := yamldoc.Parse(header)
		if fault != nil {
			return nil, fault
		}
		for _, document := range documents {
			items := append(tree.List(document.Value, "items"), tree.List(document.Value, "objects")...)
			for _, item := range append(items, document.Value) {
				if tree.String(item, "kind") != crdKind {
					continue
				}
				crd := &fleet.CRD{
					Name:   tree.String(item, "metadata", "name"),
					File:   file,
					Digest: fmt.Sprintf("%.12x", sha256.Sum256(raw)),
					Decode: func() (map[string]any, error) { return withoutServerFields(tree.Object(item)), nil },
				}
				if abridged {
					crd.Decode = func() (map[string]any, error) { return decodeCRD(file, raw) }
				}
				if sets := tree.String(item, "metadata", "annotations", hypershift.FeatureSetAnnotation); sets != "" {
					crd.FeatureSets = strings.Split(sets, ",")
				}
				crds = append(crds, crd)
			}
		}
	}
	return crds, nil
}

func withoutSpec(document []byte) (header []byte, abridged bool) {
	inSpec := false
	for line := range bytes.Lines(document) {
		if !bytes.ContainsAny(line[:1], " #\r\n") {
			inSpec = string(bytes.TrimSpace(line)) == "spec:"
			abridged = abridged || inSpec
		}
		if !inSpec {
			header = append(header, line...)
		}
	}
	return header, abridged
}

func decodeCRD(file string, raw []byte) (map[string]any, error) {
	documents, fault := yamldoc.Parse(raw)
	if fault != nil {
		return nil, fmt.Errorf("%s: %w", file, fault)
	}
	return withoutServerFields(tree.Object(documents[0].Value)), nil
}
