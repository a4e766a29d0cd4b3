package state

import (
	"slices"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/base/tree"
	"github.com/gitsync-hcp/gitsync/internal/model/hypershift"
)

// NodeMarks remembers a pool's labels and taints, together called marks, so that a change of them can be told.
// A Node cannot tell: it lacks a taint that is new in the pool, and also one that a driver has removed.
type NodeMarks struct {
	// KeyID tells which key the digests were made with. It is empty if nothing is remembered.
	KeyID string `json:"keyID"`
	// Unchecked is set from when the pool is first seen until its Nodes have been looked at.
	Unchecked bool `json:"unchecked,omitempty"`
	// ByKey has an entry for each of hypershift.NodeKeys.
	ByKey map[string]NodeMark `json:"byKey,omitempty"`
}

// NodeMark is one label or taint of a pool.
type NodeMark struct {
	Digest string `json:"digest"`
	// Changed is set if the pool was seen to add it, or to give it this value.
	Changed bool `json:"changed,omitempty"`
	// DueSince is when that was. It is zero again once every Node of that time has been given the mark.
	DueSince time.Time `json:"dueSince,omitzero"`
}

// MarksFor returns the record's marks, brought up to date with the given NodePool.
func (p Pool) MarksFor(nodePool tree.Map, key Key, now time.Time) NodeMarks {
	marks := NodeMarks{KeyID: key.ID(), ByKey: map[string]NodeMark{}}
	atFirstSight := p.NodeMarks.KeyID != marks.KeyID
	marks.Unchecked = atFirstSight || p.NodeMarks.Unchecked
	for name, value := range hypershift.NodeValues(nodePool) {
		mark, digest := p.NodeMarks.ByKey[name], key.Digest(name, value)
		// With no digests to compare, only the keys of an earlier pass can show that something is new.
		isOld := p.Applied == "" || slices.Contains(p.NodeKeys, name)
		switch {
		case atFirstSight && isOld:
			mark = NodeMark{Digest: digest}
		case mark.Digest != digest:
			mark = NodeMark{Digest: digest, Changed: true, DueSince: now.UTC().Truncate(time.Second)}
		}
		marks.ByKey[name] = mark
	}
	return marks
}

// Delivered returns the marks as they are once every Node has been given what was due to it.
func (m NodeMarks) Delivered() NodeMarks {
	delivered := NodeMarks{KeyID: m.KeyID, ByKey: map[string]NodeMark{}}
	for name, mark := range m.ByKey {
		delivered.ByKey[name] = NodeMark{Digest: mark.Digest, Changed: mark.Changed}
	}
	return delivered
}
