package revoke

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/model/state"
)

// evidenceFor names the facts that a yes rests on, given uses in which nothing was found to hold old content.
func evidenceFor(uses []*use, dropped int, asked Asked) []string {
	var facts, stages []string
	add := func(to *[]string, text string) {
		if !slices.Contains(*to, text) {
			*to = append(*to, text)
		}
	}
	if asked.IsApplied {
		add(&facts, fmt.Sprintf("the applied commit contains %.12s", asked.Commit))
	}
	for _, u := range uses {
		add(&facts, u.originFact())
		if u.rotation == nil {
			add(&facts, "a cluster that was made since has had no other content")
			continue
		}
		for _, stage := range u.rotation.Stages() {
			add(&stages, stage.Name)
		}
	}
	facts = append(facts, "seen with the present content in every cluster: "+strings.Join(stages, ", "))

	present := len(uses[0].live.Credentials.Digests())
	if slices.ContainsFunc(uses, (*use).isUncompared) {
		return append(facts, "no other source holds this sort of credential")
	}
	if dropped == 0 {
		return append(facts, fmt.Sprintf("credentials dropped: none, so there is nothing to revoke; in use: %d", present))
	}
	return append(facts, fmt.Sprintf("credentials dropped: %d, which no source of any cluster has; in use: %d",
		dropped, present))
}

func (u use) originFact() string {
	switch {
	case u.wanted.Digest != "":
		return "the live source has the content that Git gives it"
	case u.wanted.Origin == state.FromController:
		return "a controller that Git configures makes the source, so its live content counts"
	}
	return "the content does not come from Git, so the live one counts"
}
