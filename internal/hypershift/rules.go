package hypershift

import (
	"fmt"

	"github.com/blang/semver/v4"
)

// Rules is how one release of the HyperShift operator behaves. Whatever can differ between releases is a method on it.
type Rules struct {
	// Name says which release these are the rules of.
	Name string
	// oldest and newest bound the OpenShift minor releases that the operator accepts.
	oldest, newest semver.Version
}

// Newest returns the rules of the newest operator that gitsync knows.
func Newest() Rules {
	return Rules{
		Name: MeasuredOn, oldest: semver.Version{Major: 4, Minor: 14}, newest: semver.Version{Major: 5, Minor: 1},
	}
}

// Refuses reports whether the OpenShift release is known to lie outside SupportedReleases.
func (r Rules) Refuses(release Release) bool {
	if release.Version == nil {
		return false
	}
	return Minor(release.Version) < Minor(&r.oldest) || Minor(release.Version) > Minor(&r.newest)
}

// SupportedReleases names the OpenShift releases that the operator accepts.
func (r Rules) SupportedReleases() string {
	return fmt.Sprintf("%d.%d to %d.%d", r.oldest.Major, r.oldest.Minor, r.newest.Major, r.newest.Minor)
}
