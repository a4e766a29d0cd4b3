package state

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
)

// Key makes digests from which a secret cannot be guessed without it.
type Key []byte

// Digest returns a short keyed digest of the parts.
func (k Key) Digest(parts ...string) string {
	mac := hmac.New(sha256.New, k)
	for _, part := range parts {
		mac.Write(binary.AppendUvarint(nil, uint64(len(part))))
		mac.Write([]byte(part))
	}
	return hex.EncodeToString(mac.Sum(nil)[:10])
}
