package forge

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// maxDeliverySize is the most that GitHub sends. The body is hashed as it arrives, not kept.
	maxDeliverySize = 25 << 20
	deliveryTimeout = 30 * time.Second
	// maxDeliveryAge applies where the signature covers a timestamp.
	maxDeliveryAge = 5 * time.Minute
)

// Webhook returns a handler that calls prompt for each delivery that proves it knows the secret,
// in the manner of any of the forges. Prompt must not block. With an empty secret, every delivery
// is refused.
//
// The body is never parsed, so a replayed delivery can cause no more than an early poll.
func Webhook(secret []byte, prompt func()) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost {
			w.Header().Set("Allow", http.MethodPost)
			http.Error(w, "a webhook is delivered by POST", http.StatusMethodNotAllowed)
			return
		}
		// A server that cannot set deadlines is left to its own timeouts.
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(deliveryTimeout))

		proven, err := verify(secret, r.Header, http.MaxBytesReader(w, r.Body, maxDeliverySize))
		switch {
		case errors.As(err, new(*http.MaxBytesError)):
			message := fmt.Sprintf("the delivery is larger than %d MiB", maxDeliverySize>>20)
			http.Error(w, message, http.StatusRequestEntityTooLarge)
		case err != nil:
			http.Error(w, "the delivery was cut short", http.StatusBadRequest)
		case !proven:
			http.Error(w, "no valid signature; give the webhook the same secret as gitsync", http.StatusUnauthorized)
		default:
			prompt()
			w.WriteHeader(http.StatusAccepted)
		}
	})
}

func verify(secret []byte, header http.Header, body io.Reader) (bool, error) {
	if len(secret) == 0 {
		return false, nil
	}
	// GitHub and Gitea sign the body. GitLab puts an ID and the time before it.
	plain := hmac.New(sha256.New, secret)
	stamped := hmac.New(sha256.New, signingKey(secret))
	fmt.Fprintf(stamped, "%s.%s.", header.Get("Webhook-Id"), header.Get("Webhook-Timestamp"))
	if _, err := io.Copy(io.MultiWriter(plain, stamped), body); err != nil {
		return false, err
	}
	plainSignature := hex.EncodeToString(plain.Sum(nil))
	stampedSignature := "v1," + base64.StdEncoding.EncodeToString(stamped.Sum(nil))
	isStampedSignature := func(offered string) bool { return sameSecret(offered, stampedSignature) }

	byGitHub := sameSecret(header.Get("X-Hub-Signature-256"), "sha256="+plainSignature)
	byGitea := sameSecret(header.Get("X-Gitea-Signature"), plainSignature)
	byGitLabToken := sameSecret(header.Get("X-Gitlab-Token"), string(secret))
	byGitLabSignature := recent(header.Get("Webhook-Timestamp")) &&
		slices.ContainsFunc(strings.Fields(header.Get("Webhook-Signature")), isStampedSignature)
	return byGitHub || byGitea || byGitLabToken || byGitLabSignature, nil
}

// signingKey decodes a secret in the Standard Webhooks form, which GitLab follows.
func signingKey(secret []byte) []byte {
	if encoded, ok := bytes.CutPrefix(secret, []byte("whsec_")); ok {
		if key, err := base64.StdEncoding.DecodeString(string(encoded)); err == nil && len(key) > 0 {
			return key
		}
	}
	return secret
}

func recent(timestamp string) bool {
	seconds, err := strconv.ParseInt(timestamp, 10, 64)
	return err == nil && time.Since(time.Unix(seconds, 0)).Abs() <= maxDeliveryAge
}

// sameSecret compares digests, so that its time does not reveal even the length.
func sameSecret(offered, want string) bool {
	a, b := sha256.Sum256([]byte(offered)), sha256.Sum256([]byte(want))
	return hmac.Equal(a[:], b[:])
}
