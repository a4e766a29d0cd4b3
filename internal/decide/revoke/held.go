package revoke

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
	"github.com/gitsync-hcp/gitsync/internal/model/state"
)

// This file finds a source's earlier credentials wherever else they are. Revoking one would break those places too.

const otherSourceStage = "another source"

// index says which uses may have which credential. A fleet repeats a few sets many times, so each is read once.
type index struct {
	bySet map[state.Credentials][]*use
	// sets lists, by the digest of a credential, the sets that have it.
	sets map[string][]state.Credentials
	// byContent goes by the digests of whole contents, which is all that an earlier release recorded.
	byContent map[string][]*use
	// byKey lists the uses by the key of their digests. Those under different keys cannot be compared.
	byKey map[string][]*use
	// unknown holds the uses that may have any credential.
	unknown []*use
}

func indexOf(uses []*use) index {
	all := index{
		bySet: map[state.Credentials][]*use{}, sets: map[string][]state.Credentials{},
		byContent: map[string][]*use{}, byKey: map[string][]*use{},
	}
	for _, u := range uses {
		for _, set := range u.mayHold() {
			all.bySet[set] = append(all.bySet[set], u)
		}
		for _, digest := range u.mayHoldContents() {
			all.byContent[digest] = append(all.byContent[digest], u)
		}
		all.byKey[u.keyID()] = append(all.byKey[u.keyID()], u)
		if u.whyUnknown() != "" {
			all.unknown = append(all.unknown, u)
		}
	}
	for set := range all.bySet {
		for _, digest := range set.Digests() {
			all.sets[digest] = append(all.sets[digest], set)
		}
	}
	return all
}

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
func (all index) holdersOf(own []*use, dropped map[string]bool) []Holder {
	source, found := own[0].source, map[*use]state.NamedStage{}
	for _, other := range all.notComparableWith(own, dropped) {
		why := cmp.Or(other.whyUnknown(), "its digests were made with another key; the next sync renews them")
		found[other] = stage(otherSourceStage, state.Unverified,
			fmt.Sprintf("%s may have an earlier credential: %s", other.source, why))
	}
	for _, other := range all.withEarlierContent(own) {
		found[other] = heldBy(other)
	}
	sets := map[state.Credentials]bool{}
	for digest := range dropped {
		for _, set := range all.sets[digest] {
			sets[set] = true
		}
	}
	for set := range sets {
		for _, other := range all.bySet[set] {
			if other.source != source {
				found[other] = heldBy(other)
			} else if set == other.live.Credentials && !other.isBehindGit() {
				found[other] = stage(state.SourceStage, state.NotReachable, "a credential that one of its entries has "+
					"lost is still in the source, as under another registry; replace it there too")
			}
		}
	}
	if slices.ContainsFunc(own, (*use).isUncompared) && all.hasOtherSourceLike(own) {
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
func (all index) withEarlierContent(own []*use) (others []*use) {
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
		others = append(others, all.byContent[digest]...)
	}
	return slices.DeleteFunc(others, func(other *use) bool { return other.source == own[0].source })
}

// notComparableWith returns the uses of other sources that could have a dropped credential without its showing.
func (all index) notComparableWith(own []*use, dropped map[string]bool) []*use {
	if len(dropped) == 0 {
		return nil
	}
	others := slices.Clone(all.unknown)
	for keyID, uses := range all.byKey {
		if slices.ContainsFunc(own, func(u *use) bool { return u.rotation != nil && u.keyID() != keyID }) {
			others = append(others, uses...)
		}
	}
	isAlike := likenessTo(own)
	return slices.DeleteFunc(others, func(other *use) bool { return !isAlike(other) })
}

func (all index) hasOtherSourceLike(own []*use) bool {
	isAlike := likenessTo(own)
	for _, uses := range all.byKey {
		if slices.ContainsFunc(uses, isAlike) {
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
