package sim

import (
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"hash/fnv"
	"strings"
	"sync"
)

// secretForms are the beginnings of every secret value, as it is and in base64.
var secretForms = []string{secretMark, encode(secretMark), pullSecretContent(0)[:64]}

// hashPrefix is how many digits of a long hash are compared.
const hashPrefix = 12

// plainHashes holds the usual hashes of every secret value that a history can have.
var plainHashes = sync.OnceValue(func() map[string]bool {
	hashes := map[string]bool{}
	for n := range 100 {
		for _, encoded := range []string{pullSecretContent(n), aesKeyContent(n)} {
			decoded, _ := base64.StdEncoding.DecodeString(encoded)
			for _, value := range [][]byte{decoded, []byte(encoded)} {
				short := fnv.New32a()
				short.Write(value)
				hashes[fmt.Sprintf("%08x", short.Sum32())] = true
				for _, sum := range []any{sha256.Sum256(value), sha1.Sum(value), md5.Sum(value)} {
					hashes[fmt.Sprintf("%x", sum)[:hashPrefix]] = true
				}
			}
		}
	}
	return hashes
})

// sawOutput checks promise 7, and that the guard had nothing to refuse.
func (o *oracle) sawOutput(where, text string) {
	for _, form := range secretForms {
		if strings.Contains(text, form) {
			o.fail(7, "a secret value is in "+where, "it is not shown here")
		}
	}
	if holdsPlainHash(text) {
		o.fail(7, "a plain hash of a secret is in "+where, "it is not shown here")
	}
	if i := strings.Index(text, "GuardRefused"); i >= 0 {
		o.counts["refusals by the guard"]++
		if !o.plannerIsBroken {
			o.fail(0, "the guard refuses a write", "%.300q", text[i:])
		}
	}
}

// holdsPlainHash looks up every run of hexadecimal digits.
func holdsPlainHash(text string) bool {
	hashes, start := plainHashes(), 0
	for i := 0; i <= len(text); i++ {
		if i < len(text) && ('0' <= text[i] && text[i] <= '9' || 'a' <= text[i] && text[i] <= 'f') {
			continue
		}
		if i-start >= 8 && hashes[text[start:min(i, start+hashPrefix)]] {
			return true
		}
		start = i + 1
	}
	return false
}
