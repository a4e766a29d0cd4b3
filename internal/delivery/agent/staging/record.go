package staging

import "time"

const recordFormat = 1

// record is what gitsync remembers of a pool between steps.
type record struct {
	FormatVersion int `json:"formatVersion"`
	// Stable is the revision that nodes take without being admitted.
	Stable string `json:"stable,omitzero"`
	// Candidate is the revision being staged. The remaining fields are about it.
	Candidate string `json:"candidate,omitzero"`
	// Admitted has the nodes that are taking the candidate now, and since when.
	Admitted map[string]time.Time `json:"admitted,omitempty"`
	// SoakingSince is when the canary was first seen to hold the candidate and be Ready.
	SoakingSince time.Time `json:"soakingSince,omitzero"`
	// Proven says that a canary has passed its soak.
	Proven bool `json:"proven,omitzero"`
	// Halt is set once the candidate has been given up.
	Halt *halt `json:"halt,omitzero"`
}

type halt struct {
	Node   string `json:"node"`
	Reason string `json:"reason"`
}

// staging reports whether there is a candidate that has not been given up.
func (r record) staging() bool {
	return r.Candidate != "" && r.Halt == nil
}

// midChange reports whether the candidate has been let onto a node and is still on its way.
func (r record) midChange() bool {
	return r.staging() && (r.Proven || len(r.Admitted) > 0)
}
