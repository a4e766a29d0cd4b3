package store

import (
	"compress/gzip"
	"encoding/base64"
	"io"
	"strconv"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/model/state"
)

// A ConfigMap holds 1 MiB, which a part of a large inventory would pass. Such a part is stored in gzip and base64.
const (
	packedFormat = 2
	packAbove    = 768 << 10
	// mostUnpacked bounds what a damaged record can expand to.
	mostUnpacked = 64 << 20
)

func (s *Store) isShard(name string) bool { return strings.HasPrefix(name, s.owner+".inventory.") }

// newestFormat returns the newest that this binary knows for a record.
func (s *Store) newestFormat(name string) int {
	if s.isShard(name) {
		return packedFormat
	}
	return state.FormatVersion
}

// packed returns a record as the backend is to keep it.
func (s *Store) packed(record Record) Record {
	if !s.isShard(record.Name) || len(record.Text) <= packAbove {
		return record
	}
	var text strings.Builder
	encoder := base64.NewEncoder(base64.StdEncoding, &text)
	compressor := gzip.NewWriter(encoder)
	// A strings.Builder takes every write.
	_, _ = io.WriteString(compressor, record.Text)
	_, _ = compressor.Close(), encoder.Close()
	record.Format, record.Text = strconv.Itoa(packedFormat), text.String()
	return record
}

func unpack(text string) (string, error) {
	compressed, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(text)))
	if err != nil {
		return "", err
	}
	plain, err := io.ReadAll(io.LimitReader(compressed, mostUnpacked))
	return string(plain), err
}
