package revoke

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
)

// This file finds a source's earlier credentials wherever else they are. Revoking one would break those places too.

const otherSourceStage = "another source"

// droppedBy returns the digests of the credentials that a source has dropped in any of its uses.
func droppedBy(uses []*use) map[string]bool {
	dropped, isRead := map[string]bool{}, map[state.Credentials]bool{}
	for _, u := range uses {
		if u.rotation == nil || isRead[u.rotation.Dropped.Credentials] {
			continue
		}
		isRead[u.rotation.Dropped.Credentials] = true
		for _, digest := range u.rotation.Dropped.Credentials.Digests() {
			dropped[digest] = true
		}
	}
	delete(dropped, string(state.TooMany))
	return dropped
}

// holdersOf returns what has a source's earlier credentials, or is not known not to, apart from its own deliveries.
func (b *Book) holdersOf(own []*use, dropped map[string]bool) []Holder {
	source, found := own[0].source, map[*use]state.NamedStage{}
	for _, other := range b.notComparableWith(own, dropped) {
		why := cmp.Or(other.whyUnknown(), "its digests were made with another key; the next sync renews them")
		found[other] = stage(otherSourceStage, state.Unverified,
			fmt.Sprintf("%s may have an earlier credential: %s", other.source, why))
	}
	for _, other := range b.withEarlierContent(own) {
		found[other] = heldBy(other)
	}
	sets := map[state.Credentials]bool{}
	for digest := range dropped {
		for _, set := range b.sets.of(digest) {
			sets[set] = true
		}
	}
	for set := range sets {
		for _, other := range b.bySet.of(set) {
			if other.source != source {
				found[other] = heldBy(other)
			} else if set == other.live.Credentials && !other.isBehindGit() {
				found[other] = stage(state.SourceStage, state.NotReachable, "a credential that one of its entries has "+
					"lost is still in the source, as under another registry; replace it there too")
			}
		}
	}
	if slices.ContainsFunc(own, (*use).isUncompared) && b.hasOtherSourceLike(own) {
		found[own[0]] = stage(otherSourceStage, state.Unverified, "gitsync has no record of the credentials that it had "+
			"before, so it cannot look for them in other sources; rotate once more")
	}

	var holders []Holder
	for _, u := range sortedUses(found) {
		holders = append(holders, Holder{u.cluster.ID(), found[u]})
	}
	return slices.Compact(holders)
}

func heldBy(other *use) state.NamedStage {
	remedy := "finish rotating that too"
	if other.path == hypershift.BackupKeyPath {
		remedy = "remove it as backupKey once etcd has been encrypted with the new key"
	}
	return stage(otherSourceStage, state.NotReachable,
		fmt.Sprintf("it has an earlier credential from %s; %s", other.source, remedy))
}

// withEarlierContent returns the uses of other sources that have one of a source's earlier contents, byte for byte.
func (b *Book) withEarlierContent(own []*use) (others []*use) {
	earlier := map[string]bool{}
	for _, u := range own {
		// Where the account of credentials is whole it knows better: a content that was only added to is not revoked.
		if u.rotation != nil && !u.rotation.HasWholeAccount() {
			for _, digest := range u.rotation.Earlier {
				earlier[digest] = true
			}
		}
	}
	for _, u := range own {
		delete(earlier, u.live.Digest)
	}
	for digest := range earlier {
		others = append(others, b.byContent.of(digest)...)
	}
	return slices.DeleteFunc(others, func(other *use) bool { return other.source == own[0].source })
}

// notComparableWith returns the uses of other sources that could have a dropped credential without its showing.
func (b *Book) notComparableWith(own []*use, dropped map[string]bool) []*use {
	if len(dropped) == 0 {
		return nil
	}
	others := slices.Collect(maps.Keys(b.unknown))
	for keyID := range b.byKey {
		if slices.ContainsFunc(own, func(u *use) bool { return u.rotation != nil && u.keyID() != keyID }) {
			others = append(others, b.byKey.of(keyID)...)
		}
	}
	isAlike := likenessTo(own)
	return slices.DeleteFunc(others, func(other *use) bool { return !isAlike(other) })
}

func (b *Book) hasOtherSourceLike(own []*use) bool {
	isAlike := likenessTo(own)
	for keyID := range b.byKey {
		if slices.ContainsFunc(b.byKey.of(keyID), isAlike) {
			return true
		}
	}
	return false
}

// likenessTo returns a test for the uses of other sources that hold the same sort of credential.
func likenessTo(own []*use) func(*use) bool {
	formats := map[hypershift.Format]bool{}
	for _, u := range own {
		for _, format := range hypershift.FormatsAt(u.path) {
			formats[format] = true
		}
	}
	isShared := func(format hypershift.Format) bool { return formats[format] }
	return func(other *use) bool {
		return other.source != own[0].source && slices.ContainsFunc(hypershift.FormatsAt(other.path), isShared)
	}
}
