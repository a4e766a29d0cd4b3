// Package protocol is what gitsync and its node agent say to each other through the hosted cluster.
//
// gitsync stores each Payload in an immutable Secret, a revision, and writes an Assignment on
// every Node's Lease. The agent answers with a Report on the same Lease. A payload has typed
// fields, never paths or commands, and both sides validate it. No error from this package quotes
// a pull secret or a key.
package protocol

import (
	"encoding/json"
	"errors"
	"fmt"
)

// FormatVersion is the newest payload format that this binary understands. Raise it with any
// field that an older agent must not ignore.
const FormatVersion = 1

// Payload is what every node of a pool should have.
type Payload struct {
	// ExtraFilesOnly is for InPlace pools, whose updates stall if a file from ignition has changed.
	// The agent then only adds files of its own, and only observes the pull secret.
	ExtraFilesOnly bool `json:"extraFilesOnly,omitzero"`
	// PullSecret is a .dockerconfigjson. Nil leaves the node's alone.
	PullSecret []byte `json:"pullSecret,omitzero"`
	// ObservePullSecret says that HyperShift's syncer owns the file: compare and report, never write.
	ObservePullSecret bool `json:"observePullSecret,omitzero"`
	// UnmergedPullSecret is the cluster's own, if PullSecret is the syncer's merge of it with the tenant's.
	// It is for the nodes that the syncer passes by.
	UnmergedPullSecret []byte `json:"unmergedPullSecret,omitzero"`
	// TrustBundle is PEM: the trust bundle, then the proxy CA. Nil is not managed; empty is no CA.
	TrustBundle []byte `json:"trustBundle,omitzero"`
	// RegistryCAs maps host[:port] to PEM.
	RegistryCAs map[string][]byte `json:"registryCAs,omitempty"`
	// Mirrors are added to those that the node has.
	Mirrors []Mirror `json:"mirrors,omitempty"`
	// SSHKeys are the authorized keys of the user core. Nil is not managed; empty is no key.
	SSHKeys []byte `json:"sshKeys,omitzero"`
	// Removal marks the empty payload that comes before the agent goes. Like any empty one it removes the
	// agent's own files; it also removes the journal.
	Removal bool `json:"removal,omitzero"`
}

// Mirror names the places that serve a source's images by digest, in order of preference.
type Mirror struct {
	Source  string   `json:"source"`
	Mirrors []string `json:"mirrors"`
}

// WritesPullSecret reports whether the agent is the writer of the node's pull secret.
func (p Payload) WritesPullSecret() bool {
	return p.PullSecret != nil && !p.ObservePullSecret && !p.ExtraFilesOnly
}

// On returns the payload as it applies to the node that has this assignment.
func (p Payload) On(assignment Assignment) Payload {
	if assignment.LacksSyncer {
		p.ObservePullSecret = false
	} else {
		p.UnmergedPullSecret = nil
	}
	return p
}

// AcceptsPullSecret reports whether a node's file is right. The merge is right on any node: the syncer
// may claim one before its agent hears of it, and would restart kubelet each time that the agent wrote.
func (p Payload) AcceptsPullSecret(content []byte) bool {
	return SamePullSecret(content, p.PullSecret) || SamePullSecret(content, p.UnmergedPullSecret)
}

type versionedPayload struct {
	FormatVersion int `json:"formatVersion"`
	Payload
}

// Encode validates a payload and returns its stored form. Equal payloads give equal bytes.
func Encode(p Payload) ([]byte, error) {
	if err := p.Validate(); err != nil {
		return nil, err
	}
	return json.Marshal(versionedPayload{FormatVersion, p})
}

// Decode reads and validates what Encode wrote.
func Decode(data []byte) (Payload, error) {
	if err := CheckFormat(data, FormatVersion); err != nil {
		return Payload{}, fmt.Errorf("the payload %w", err)
	}
	var stored versionedPayload
	if json.Unmarshal(data, &stored) != nil {
		return Payload{}, errors.New("the payload has a field of the wrong type")
	}
	if err := stored.Validate(); err != nil {
		return Payload{}, err
	}
	return stored.Payload, nil
}

// CheckFormat refuses a JSON document whose formatVersion is missing or above newest. It reads
// nothing else, since a newer format may have changed any other field. The error starts with a verb,
// so the caller puts the document's name before it.
func CheckFormat(data []byte, newest int) error {
	var header struct {
		FormatVersion int `json:"formatVersion"`
	}
	if json.Unmarshal(data, &header) != nil || header.FormatVersion < 1 {
		return errors.New("is not JSON with a formatVersion")
	}
	if header.FormatVersion > newest {
		return fmt.Errorf("has format %d, but this version reads only up to %d; use a newer image",
			header.FormatVersion, newest)
	}
	return nil
}
