package scaffold

import (
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// generated matches what an ApplicationSet fills in for each Application.
var generated = regexp.MustCompile(`\{\{.*?\}\}`)

// releases returns, for each chart with a cluster in it, the releases that are deployed. If none is, it returns one
// for each file that looks like the chart's values, or else the chart as it stands.
func (s *survey) releases() (places []*place) {
	for _, directory := range sortedKeys(s.charts) {
		if !s.charts[directory].hasCluster {
			continue
		}
		var found []*place
		for _, deployer := range s.deployers[directory] {
			found = append(found, s.deployedReleases(directory, deployer)...)
		}
		if len(found) == 0 {
			found = s.likelyReleases(directory)
		}
		if !slices.ContainsFunc(found, func(p *place) bool { return !p.isSample() }) {
			found = append(found, releaseAt(directory, fleet.Chart{Chart: directory}, nil))
		}
		places = append(places, found...)
	}
	return places
}

func releaseAt(name string, chart fleet.Chart, by *deployer) *place {
	chart.Namespace = defaultNamespace
	if by != nil && by.namespace != "" {
		chart.Namespace = by.namespace
	}
	return &place{path: name, chart: &chart, deployer: by, seemsToHoldCluster: true}
}

func (s *survey) deployedReleases(directory string, by *deployer) (places []*place) {
	if len(by.values) == 0 {
		return []*place{releaseAt(directory, fleet.Chart{Chart: directory, Release: by.release}, by)}
	}
	shared, last := by.values[:len(by.values)-1], by.values[len(by.values)-1]
	if !generated.MatchString(last) {
		return []*place{releaseAt(last, fleet.Chart{Chart: directory, Values: by.values, Release: by.release}, by)}
	}
	pattern := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(generated.ReplaceAllString(last, "\x00")), "\x00", ".+") + "$")
	for _, file := range s.valuesFor(directory) {
		if pattern.MatchString(file) && !slices.Contains(shared, file) {
			places = append(places, releaseAt(file, fleet.Chart{Chart: directory, Values: shared, Each: file}, by))
		}
	}
	return places
}

func (s *survey) likelyReleases(directory string) (places []*place) {
	for _, file := range s.valuesFor(directory) {
		places = append(places, releaseAt(file, fleet.Chart{Chart: directory, Each: file}, nil))
	}
	return places
}

// valuesFor returns the files that are no manifests, and most of whose keys the chart knows.
func (s *survey) valuesFor(directory string) (files []string) {
	isUnknown := func(key string) bool { return !s.charts[directory].keys[key] }
	for _, file := range sortedKeys(s.texts) {
		keys := slices.DeleteFunc(slices.Clone(s.texts[file].keys), func(key string) bool { return key == "sops" })
		if known := slices.DeleteFunc(slices.Clone(keys), isUnknown); 2*len(known) > len(keys) && !s.included[file] {
			files = append(files, file)
		}
	}
	return files
}

// mergeReleases writes a pattern where it matches just the files that are meant, so that a new cluster needs no edit
// of the profile.
func (s *survey) mergeReleases(releases []fleet.Chart) (merged []fleet.Chart) {
	meant := map[string]bool{}
	for _, release := range releases {
		meant[chartText(release)] = true
	}
	for _, release := range releases {
		isNotMeant := func(file string) bool {
			other := release
			other.Each = file
			return !meant[chartText(other)]
		}
		parent, name := path.Dir(release.Each), path.Base(release.Each)
		pattern := path.Join(parent, "*"+path.Ext(name))
		if strings.HasPrefix(name, "values.") {
			pattern = path.Join(path.Dir(parent), "*", name)
		}
		matches, _ := fs.Glob(s.files, pattern)
		if parent != "." && len(matches) > 0 && !slices.ContainsFunc(matches, isNotMeant) {
			release.Each = pattern
		}
		if !slices.ContainsFunc(merged, func(other fleet.Chart) bool { return chartText(other) == chartText(release) }) {
			merged = append(merged, release)
		}
	}
	return merged
}
