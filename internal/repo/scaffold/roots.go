package scaffold

import (
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// selection is the part of a profile that says what is read.
type selection struct {
	roots, exclude []string
	charts         []fleet.Chart
	namespace      string
}

// keptRoots returns the shortest way to name the places that are kept, and no others.
func (p *proposer) keptRoots() selection {
	chosen := selection{namespace: p.namespace}
	plain := map[string]bool{}
	for _, next := range p.kept {
		switch {
		case next.chart != nil:
			chosen.charts = append(chosen.charts, *next.chart)
		case p.isPlain(next):
			plain[next.path] = true
		default:
			chosen.roots = append(chosen.roots, next.path)
		}
	}
	// A directory that holds anything else cannot be a root. What is no manifest can be excluded.
	isMixed := map[string]bool{".": true}
	for _, name := range slices.Concat(sortedKeys(p.texts), sortedKeys(p.charts)) {
		if isStray := p.texts[name].keys != nil && !p.included[name]; !plain[name] && !isStray {
			markParents(isMixed, name)
		}
	}
	for name := range plain {
		for !isMixed[path.Dir(name)] {
			name = path.Dir(name)
		}
		chosen.roots = append(chosen.roots, name)
	}
	slices.Sort(chosen.roots)
	chosen.roots, chosen.charts = p.collapse(slices.Compact(chosen.roots)), p.mergeReleases(chosen.charts)
	return chosen
}

func markParents(set map[string]bool, name string) {
	for name != "." {
		name = path.Dir(name)
		set[name] = true
	}
}

// collapse writes parent/* where every entry of a directory is one of the sorted roots,
// so that a new cluster needs no edit of the profile.
func (s *survey) collapse(roots []string) (collapsed []string) {
	isWhole := map[string]bool{}
	for _, root := range roots {
		parent := path.Dir(root)
		if _, known := isWhole[parent]; !known {
			entries, _ := fs.ReadDir(s.files, parent) // The survey has read it already.
			isWhole[parent] = parent != "." && !slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
				_, isRoot := slices.BinarySearch(roots, path.Join(parent, entry.Name()))
				return !isRoot && entry.Name()[0] != '.' && !strings.HasSuffix(entry.Name(), ".md")
			})
		}
		if isWhole[parent] {
			root = parent + "/*"
		}
		if !slices.Contains(collapsed, root) {
			collapsed = append(collapsed, root)
		}
	}
	return collapsed
}
