package staging

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// queuedToRevert returns the nodes that keep a candidate which was given up, because it is not their turn.
// Putting the old files back restarts the same services as the change did, so it too goes in batches.
func (r *rollout) queuedToRevert() sets.Set[string] {
	if r.staging() {
		return nil
	}
	places := r.opts.BatchSize
	var answering, silent []string
	for _, n := range r.nodes {
		last := n.assignment
		onGivenUpCandidate := last.Target != last.Stable && last.Target != r.Stable
		switch {
		case !onGivenUpCandidate:
			if r.occupiesRevertPlace(n) {
				places--
			}
		case !n.Ready || n.report.Holds != last.Target:
			// It is down or in mid-change, perhaps through the candidate. Waiting would spare it nothing.
			places--
		case r.silent(n):
			silent = append(silent, n.Name)
		default:
			answering = append(answering, n.Name)
		}
	}
	queue := slices.Concat(answering, silent)
	return sets.New(queue[min(max(places, 0), len(queue)):]...)
}

// occupiesRevertPlace reports whether a node was told to revert and is not yet both through and Ready.
// The timeout frees its place, or one dead node would keep the others on a candidate that failed.
func (r *rollout) occupiesRevertPlace(n member) bool {
	unfinished := n.reverting() || !n.Ready
	return n.assignment.Revert && unfinished && r.now.Sub(n.assignment.Since) <= r.opts.Timeout
}

// reverting reports whether a node has been told to put its old files back, and has not said that it has.
func (n member) reverting() bool {
	awaitsGivenUp := n.report.Awaits != "" && n.report.Awaits != n.assignment.Candidate
	return n.assignment.Revert && (n.report.Holds != n.assignment.Target || awaitsGivenUp)
}
