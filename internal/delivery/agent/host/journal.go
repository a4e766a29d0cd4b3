package host

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/gitsync-hcp/gitsync/internal/delivery/agent/protocol"
)

const (
	journalFormat = 1
	// maxAttempts is how many unsuccessful revisions are remembered.
	maxAttempts = 16
)

// journal is all that the agent remembers. It holds old pull secrets, so only root can read it.
type journal struct {
	FormatVersion int `json:"formatVersion"`
	// Pending is a change or revert that has begun and not ended. Whoever finds it restores its files.
	Pending *undo `json:"pending,omitzero"`
	// Trial covers the changes that succeeded here, but that the pool may still give up.
	Trial *undo `json:"trial,omitzero"`
	// Created lists the extra files that the agent wrote, and so may remove.
	Created []string `json:"created,omitempty"`
	// Attempts lists the revisions that were begun and have not succeeded, oldest first.
	Attempts []attempt `json:"attempts,omitempty"`
}

// undo holds files as they were before a revision.
type undo struct {
	Revision string `json:"revision"`
	Before   []file `json:"before"`
}

type attempt struct {
	Revision string `json:"revision"`
	Begun    int    `json:"begun,omitzero"`
	Error    string `json:"error,omitzero"`
}

func (h *Host) loadJournal() (*journal, error) {
	data, err := h.fs.read(journalPath)
	if err != nil {
		return nil, fmt.Errorf("reading the journal: %w", err)
	}
	j := &journal{}
	if data == nil {
		return j, nil
	}
	if err := protocol.CheckFormat(data, journalFormat); err != nil {
		return nil, fmt.Errorf("the journal %s %w", journalPath, err)
	}
	if json.Unmarshal(data, j) != nil {
		return nil, fmt.Errorf("the journal %s has a field of the wrong type", journalPath)
	}
	return j, nil
}

func (h *Host) saveJournal(j *journal) error {
	j.FormatVersion = journalFormat
	data, err := json.MarshalIndent(j, "", "  ")
	if err != nil {
		return err
	}
	_, err = h.put(file{Path: journalPath, Content: data, Mode: 0o600, owner: self()})
	return err
}

// removeJournal leaves nothing of the agent on the node's disk.
func (h *Host) removeJournal() error {
	if !h.fs.exists(journalPath) {
		return nil
	}
	if err := h.fs.remove(journalPath, true); err != nil {
		return fmt.Errorf("removing the journal: %w", err)
	}
	return nil
}

// attempt returns a revision's entry, adding one if needed.
func (j *journal) attempt(revision string) *attempt {
	if i := slices.IndexFunc(j.Attempts, func(a attempt) bool { return a.Revision == revision }); i >= 0 {
		return &j.Attempts[i]
	}
	j.Attempts = append(j.Attempts[max(0, len(j.Attempts)+1-maxAttempts):], attempt{Revision: revision})
	return &j.Attempts[len(j.Attempts)-1]
}

// refusal returns why a revision must not be tried again, if there is a reason.
func (j *journal) refusal(revision string) error {
	for _, a := range j.Attempts {
		switch {
		case a.Revision != revision:
		case a.Error != "":
			return errors.New(a.Error)
		case a.Begun >= maxInterruptions:
			return fmt.Errorf("the agent was stopped %d times while it applied the change", a.Begun)
		}
	}
	return nil
}

// commit moves the pending change into the trial, which keeps the oldest state of each file.
func (j *journal) commit() {
	done := j.Pending
	j.Pending = nil
	j.Attempts = slices.DeleteFunc(j.Attempts, func(a attempt) bool { return a.Revision == done.Revision })
	if j.Trial == nil {
		j.Trial = &undo{}
	}
	j.Trial.Revision = done.Revision
	for _, before := range done.Before {
		if !slices.Contains(paths(j.Trial.Before), before.Path) {
			j.Trial.Before = append(j.Trial.Before, before)
		}
	}
}
