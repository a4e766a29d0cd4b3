package store

import (
	"context"

	"github.com/gitsync-hcp/gitsync/internal/model/state"
)

// Record is one record as a Backend keeps it.
type Record struct {
	Name string
	// Version grows with every write to the backend. It is zero for a record that has not been stored.
	Version int64
	// Format is the state.FormatVersion of the binary that wrote Text, which is JSON.
	Format, Text string
	// Annotations hold the approvals and the brake. The map is never edited once it has been handed on.
	Annotations map[string]string
}

// Backend keeps the records and the digest key of one instance. Its writes return the record as it is stored.
//
// It reports a lost race with apimachinery's errors: NotFound for a record that is not there,
// AlreadyExists from Create, and Conflict from Update.
type Backend interface {
	Get(ctx context.Context, name string) (Record, error)
	Create(ctx context.Context, record Record) (Record, error)
	// Update replaces a record, provided that the stored one still has record.Version.
	Update(ctx context.Context, record Record) (Record, error)
	// Annotate sets one annotation, whatever version the record has. An empty value removes it.
	Annotate(ctx context.Context, name, key, value string) (Record, error)
	Delete(ctx context.Context, name string) error

	// LoadKey returns the digest key, if one is stored.
	LoadKey(ctx context.Context) (key state.Key, found bool, err error)
	// CreateKey stores the key unless there is one already, and returns the one that is stored.
	CreateKey(ctx context.Context, key state.Key) (state.Key, error)
}
