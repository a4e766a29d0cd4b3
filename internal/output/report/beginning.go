package report

import (
	"github.com/gitsync-hcp/gitsync/internal/repo/scaffold"
)

// firstFew is how many places a first run lists, so that it fits on a screen.
const firstFew = 4

// Proposal prints what init has found.
func (t Terminal) Proposal(file string, proposal *scaffold.Proposal) {
	if proposal.Clusters+proposal.Pools == 0 {
		t.line(bold, "Found no HostedCluster or NodePool that can be used, so %s lists none.", file)
	} else {
		t.line(bold, "Wrote %s, for %s and %s in:", file, Count(proposal.Clusters, "cluster"), Count(proposal.Pools, "pool"))
		listFew(t, proposal.Found, func(place string) { t.line("", "  %s", place) })
	}
	t.LeftOut(proposal.LeftOut)
	switch {
	case proposal.Clusters+proposal.Pools > 0:
		t.line("", "Read the profile, then run gitsync validate.")
	case len(proposal.LeftOut) > 0:
		t.line("", "Mend one of these, remove the profile and run gitsync init again; or edit the profile.")
	default:
		t.line("", "Add a cluster under clusters/. For those that already run, remove the profile and use gitsync import.")
	}
}

// Imported prints what import has written.
func (t Terminal) Imported(directory string, clusters, pools, sources int) {
	t.line(bold, "Wrote %s, %s and %s to %s.", Count(clusters, "cluster"), Count(pools, "pool"), Count(sources, "source"), directory)
}

// LeftOut prints each cause once, with the places that it applies to.
func (t Terminal) LeftOut(omissions []scaffold.Omission) {
	var causes []string
	places := map[string][]string{}
	for _, omission := range omissions {
		if places[omission.Why] == nil {
			causes = append(causes, omission.Why)
		}
		places[omission.Why] = append(places[omission.Why], omission.Place)
	}
	if len(causes) > 0 {
		t.line(bold, "Left out:")
	}
	listFew(t, causes, func(cause string) {
		listFew(t, places[cause], func(place string) { t.line("", "  %s", place) })
		t.line("", "    %s", cause)
	})
}

func listFew(t Terminal, items []string, show func(string)) {
	for i, item := range items {
		if i == firstFew && len(items) > firstFew+1 && !t.Full {
			t.line("", "  and %d more; --full lists them", len(items)-i)
			return
		}
		show(item)
	}
}
