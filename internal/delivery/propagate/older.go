package propagate

import (
	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
)

// This file has all that brings the records of earlier releases up to date. Any other field that they lack means
// "unknown", which no verdict or plan takes for good news.

// lastSeen returns the source as it was recorded. An earlier release took one without its key for a content.
func (s *step) lastSeen(reference hypershift.Reference) (old state.Source, known bool) {
	old, known = s.delivery.Sources[reference.Path]
	isUnrotated := old.KeyID == "" && s.delivery.RotationAt(reference.Path) == nil
	if isUnrotated && !reference.IsFilled(tree.Map{}) && old.Digest == s.key.SourceDigest(reference, tree.Map{}) {
		old.Digest, old.Missing = "", true
	}
	return old, known
}

// isDigestOfFirstRelease reports whether a recorded digest is the one that the first release made of a source.
func (s *step) isDigestOfFirstRelease(digest string, reference hypershift.Reference, source tree.Map) bool {
	return digest == s.key.Digest(tree.JSON(reference.UsedDataInFirstRelease(source)))
}

// completeOlderRecords has the rotations that an earlier release recorded judged like any other. It restarts nothing.
func (s *step) completeOlderRecords() {
	for _, reference := range s.references {
		rotation := s.delivery.RotationAt(reference.Path)
		if rotation == nil || !rotation.LacksStages() {
			continue
		}
		addHolders(rotation, reference)
		switch {
		case !hypershift.InBootPayload(reference.Path) || rotation.BootPayload.State != state.Done:
		case s.delivery.FlushedAt.Before(rotation.StartedAt):
			rotation.BootPayload = unverified("ignition-server was not restarted for this change; rotate once more")
		default:
			rotation.PayloadAt, rotation.OldTokens = s.delivery.FlushedAt, completedTokens(s.pools)
		}
	}
}
