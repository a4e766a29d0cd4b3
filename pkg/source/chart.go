package source

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/internal/base/yamldoc"
	"github.com/gitsync-hcp/gitsync/internal/repo/helm"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// chart is a Helm chart of one revision.
type chart struct {
	path string
	// hash covers every file of it.
	hash plumbing.Hash
	// files reads them. A commit that leaves all of the chart's releases as they are has no need to.
	files func() ([]helm.File, error)
	// fault, if set, is why no release of it can be rendered.
	fault *fleet.Problem
}

// release is one rendering of a chart.
type release struct {
	chart           *chart
	name, namespace string
	// values are in order. A file that is missing has no entry.
	values []located
	// entry is the index of the chart in the profile, and hash covers all that the rendering depends on.
	entry int
	hash  plumbing.Hash
}

// file is where the release's objects count as being declared: the file that is most its own.
func (r release) file() string {
	if len(r.values) == 0 {
		return path.Join(r.chart.path, helm.ChartFile)
	}
	return r.values[len(r.values)-1].path
}

// key is the release's name in the cache of roots. No path has a NUL.
func (r release) key() string { return strconv.Itoa(r.entry) + "\x00" + r.file() }

// findReleases returns the releases that the profile asks for.
func (l *loader) findReleases(snapshot *fleet.Snapshot) ([]release, error) {
	var releases []release
	l.chartPaths = map[string]bool{}
	for i, declared := range l.profile.Charts {
		chart, err := l.findChart(path.Join(l.base, declared.Chart))
		if err != nil {
			return nil, err
		}
		l.chartPaths[chart.path] = true
		matches := []located{{}}
		if declared.Each != "" {
			if matches, err = l.expand(path.Join(l.base, declared.Each)); err != nil {
				return nil, err
			}
		}
		if len(matches) == 0 {
			noteUnmatched(snapshot, path.Join(l.base, declared.Each), "each")
		}
		for _, match := range matches {
			if match.entry != nil && l.excludedWithParents(match.path, l.excludedByPattern) {
				continue
			}
			next, err := l.releaseOf(chart, declared, match)
			if err != nil {
				return nil, err
			}
			next.entry = i
			releases = append(releases, next)
		}
	}
	return releases, nil
}

// releaseOf returns the release for one match of "each", which is the zero value for a chart without that.
func (l *loader) releaseOf(chart *chart, declared fleet.Chart, match located) (release, error) {
	next := release{chart: chart, name: declared.Release, namespace: cmp.Or(declared.Namespace, l.profile.Namespace)}
	for _, file := range declared.Values {
		if rest, isBesideMatch := strings.CutPrefix(file, directoryVariable); isBesideMatch {
			file = path.Join(path.Dir(match.path), rest)
		} else {
			beside := strings.TrimPrefix(path.Dir(match.path), l.base+"/")
			file = path.Join(l.base, strings.ReplaceAll(file, directoryVariable, beside))
		}
		found, err := l.top.find(file)
		if err != nil {
			return next, err
		}
		next.values = append(next.values, located{found, file})
	}
	if match.entry != nil {
		next.name, next.values = strings.TrimSuffix(match.name, path.Ext(match.name)), append(next.values, match)
		if next.name == "values" {
			next.name = path.Base(path.Dir(match.path))
		}
	}
	for _, file := range next.values {
		l.chartPaths[file.path] = true
	}
	next.hash = l.hashOf(chart.hash, next.values)
	return next, l.spend(entryCost)
}

// hashOf returns a hash that changes with the seed, and with the name or the content of any of the files.
func (l *loader) hashOf(seed plumbing.Hash, files []located) plumbing.Hash {
	all := slices.Clone(seed[:])
	for _, file := range files {
		hash := fingerprintOf(file.entry).hash
		if file.entry != nil && file.kind == regularFile && hash.IsZero() {
			text, _ := l.read(file.entry) // The rendering reports a file that cannot be read.
			hash = plumbing.ComputeHash(plumbing.BlobObject, text)
		}
		all = append(append(all, file.path...), hash[:]...)
	}
	return plumbing.ComputeHash(plumbing.BlobObject, all)
}

func (l *loader) findChart(directoryPath string) (*chart, error) {
	found := &chart{path: directoryPath}
	refuse := func(file, message string) (*chart, error) {
		found.fault = errorAt(file, code.HelmFailed, 0, message)
		found.hash = plumbing.ComputeHash(plumbing.BlobObject, []byte(file+message))
		return found, nil
	}
	manifest, err := l.top.find(path.Join(directoryPath, helm.ChartFile))
	if err != nil {
		return nil, err
	} else if manifest == nil {
		return refuse(directoryPath, "there is no "+helm.ChartFile+" here; name the directory of an unpacked chart")
	}
	top, _ := l.top.find(directoryPath) // It was just walked through.
	var rules []byte
	if file, _ := top.find(helm.IgnoreFile); file != nil && file.kind == regularFile {
		if rules, err = l.read(file); err != nil {
			return nil, err
		}
	}
	ignores, err := helm.Ignores(rules)
	if err != nil {
		return refuse(path.Join(directoryPath, helm.IgnoreFile), err.Error()+"; correct the pattern")
	}
	files, err := l.listChart(located{top, "."}, ignores, 0)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(files, func(file located) bool { return file.kind == link }); i >= 0 {
		return refuse(path.Join(directoryPath, files[i].path),
			"symbolic links and submodules are not followed; commit the files themselves, or list this in "+helm.IgnoreFile)
	}
	found.hash = l.hashOf(plumbing.ZeroHash, files)
	found.files = sync.OnceValues(func() ([]helm.File, error) { return l.readChart(files) })
	return found, nil
}

// listChart returns the files at or below a place, by their paths from the chart's directory.
func (l *loader) listChart(place located, ignores func(string, bool) bool, depth int) (files []located, err error) {
	if place.kind != directory {
		return []located{place}, l.spend(entryCost)
	}
	if depth > maxDirectoryDepth {
		return nil, fmt.Errorf("%s: a chart has more than %d levels; flatten it", place.path, maxDirectoryDepth)
	}
	entries, err := place.list()
	if err = cmp.Or(err, l.spend(entryCost)); err != nil {
		return nil, err
	}
	for _, child := range entries {
		childPath := path.Join(place.path, child.name)
		if ignores(childPath, child.kind == directory) {
			continue
		}
		below, err := l.listChart(located{child, childPath}, ignores, depth+1)
		if err != nil {
			return nil, err
		}
		files = append(files, below...)
	}
	return files, nil
}

func (l *loader) readChart(files []located) (read []helm.File, err error) {
	for _, file := range files {
		text, err := l.read(file.entry)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file.path, err)
		}
		if isManifestName(file.path) || path.Ext(file.path) == ".tpl" {
			text = yamldoc.Normalize(text)
		}
		read = append(read, helm.File{Path: file.path, Text: text})
	}
	return read, nil
}
