package protocol

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
)

const (
	labelPattern  = `[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?`
	domainPattern = labelPattern + `(\.` + labelPattern + `)*`
	hostPattern   = domainPattern + `(:[0-9]{1,5})?`
	scopePattern  = hostPattern + `(/[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*)*`

	// maxHostLength is that of a file name, which a registry host becomes.
	maxHostLength = 255
)

var (
	validHost   = regexp.MustCompile(`^` + hostPattern + `$`)
	validMirror = regexp.MustCompile(`^` + scopePattern + `$`)
	validSource = regexp.MustCompile(`^(\*\.` + domainPattern + `|` + scopePattern + `)$`)
)

// Validate reports the first field that a node must not be given.
func (p Payload) Validate() error {
	for _, pullSecret := range [][]byte{p.PullSecret, p.UnmergedPullSecret} {
		if _, err := Auths(pullSecret); pullSecret != nil && err != nil {
			return fmt.Errorf("pull secret: %w", err)
		}
	}
	if _, err := Certificates(p.TrustBundle); err != nil {
		return fmt.Errorf("trust bundle: %w", err)
	}
	for _, host := range slices.Sorted(maps.Keys(p.RegistryCAs)) {
		if err := validateRegistryCA(host, p.RegistryCAs[host]); err != nil {
			return fmt.Errorf("registry CA for %q: %w", host, err)
		}
	}
	for _, m := range p.Mirrors {
		if err := m.validate(); err != nil {
			return fmt.Errorf("mirrors of %q: %w", m.Source, err)
		}
	}
	if err := validateSSHKeys(p.SSHKeys); err != nil {
		return fmt.Errorf("SSH keys: %w", err)
	}
	return nil
}

func validateRegistryCA(host string, bundle []byte) error {
	if len(host) > maxHostLength || !validHost.MatchString(host) {
		return errors.New("the name is not host[:port]")
	}
	certificates, err := Certificates(bundle)
	if err == nil && len(certificates) == 0 {
		return errNoCertificate
	}
	return err
}

func (m Mirror) validate() error {
	if !validSource.MatchString(m.Source) {
		return errors.New("the source is neither host[:port][/repository] nor *.domain")
	}
	for _, mirror := range m.Mirrors {
		if !validMirror.MatchString(mirror) {
			return fmt.Errorf("%q is not host[:port][/repository]", mirror)
		}
	}
	return nil
}

var publicKey = regexp.MustCompile(`^(.*\s)?(ssh|ecdsa|sk)-\S+\s+[A-Za-z0-9+/]\S*(\s.*)?$`)

func validateSSHKeys(keys []byte) error {
	for i, line := range Lines(keys) {
		if !publicKey.MatchString(line) {
			return fmt.Errorf("entry %d is not a public key", i+1)
		}
	}
	return nil
}
