package revoke

import (
	"slices"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/cluster/event"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
)

// Announced holds the last verdict that was told for each source.
type Announced map[fleet.ID]announcement

type announcement struct {
	commit    string
	since     time.Time
	revocable bool
}

// Update returns what has been told once the returned events are sent. The nil value only takes note, and has no news.
func (a Announced) Update(verdicts []Verdict) (Announced, []event.Event) {
	next := Announced{}
	var news []event.Event
	for _, verdict := range verdicts {
		last, known := a[verdict.Source]
		now := announcement{verdict.Commit, verdict.Since.UTC(), verdict.Revocable()}
		// Any commit casts doubt on every verdict while it is applied. That takes back no yes for the same content.
		isOnlyInDoubt := len(verdict.Holders) == 1 && verdict.Holders[0].Cluster == fleet.ID{}
		if known && isOnlyInDoubt && last.commit == now.commit && last.since.Equal(now.since) {
			now = last
		}
		next[verdict.Source] = now
		if a == nil || known && last == now {
			continue
		}
		about := event.About{Object: verdict.Source}
		for _, use := range verdict.Uses {
			about.Clusters = append(about.Clusters, use.Cluster)
		}
		about.Clusters = slices.Compact(about.Clusters)
		if now.revocable {
			news = append(news, event.Revocable{About: about, Commit: now.commit, Since: now.since, From: verdict.From})
		} else {
			news = append(news, event.NotRevocable{About: about, Commit: now.commit, Since: now.since})
		}
	}
	return next, news
}
