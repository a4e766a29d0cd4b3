package host

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/gitsync-hcp/gitsync/internal/delivery/agent/protocol"
)

// plan returns the files to write and to remove so that the node matches a payload. It compares
// meaning, not bytes: ignition lays out the same content differently. created lists the extra
// files that may be removed.
func plan(fs *rootFS, payload protocol.Payload, created []string) ([]file, error) {
	if err := payload.Validate(); err != nil {
		return nil, err
	}
	p := &planner{fs: fs, payload: payload}
	for _, step := range []func() error{p.pullSecret, p.trustBundle, p.registryCAs, p.mirrors, p.sshKeys} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	for _, extra := range created {
		if !slices.Contains(p.wanted, extra) && fs.exists(extra) {
			p.changes = append(p.changes, file{Path: extra, Absent: true})
		}
	}
	return p.changes, nil
}

type planner struct {
	fs      *rootFS
	payload protocol.Payload
	// wanted has the paths that the payload needs, and changes those among them that differ.
	wanted  []string
	changes []file
}

func (p *planner) want(f file, same func(current, wanted []byte) bool) error {
	current, err := p.fs.read(f.Path)
	if err != nil {
		return err
	}
	p.wanted = append(p.wanted, f.Path)
	if !same(current, f.Content) {
		p.changes = append(p.changes, f)
	}
	return nil
}

func (p *planner) pullSecret() error {
	if !p.payload.WritesPullSecret() {
		return nil
	}
	f := file{Path: pullSecretPath, Content: p.payload.PullSecret, Mode: 0o600, owner: self()}
	if p.payload.UnmergedPullSecret != nil {
		f.Content = p.payload.UnmergedPullSecret
	}
	return p.want(f, func(current, _ []byte) bool { return p.payload.AcceptsPullSecret(current) })
}

func (p *planner) trustBundle() error {
	if p.payload.TrustBundle == nil {
		return nil
	}
	f := file{Path: ignitionTrustBundlePath, Content: p.payload.TrustBundle, Mode: 0o600, owner: self()}
	return p.replaceOrAdd(f, extraTrustBundlePath, certificates)
}

func (p *planner) sshKeys() error {
	if p.payload.SSHKeys == nil {
		return nil
	}
	core, err := p.lookUpUser("core")
	if err != nil {
		return err
	}
	f := file{Path: ignitionSSHKeysPath, Content: p.payload.SSHKeys, Mode: 0o600, owner: core}
	return p.replaceOrAdd(f, extraSSHKeysPath, protocol.Lines)
}

// replaceOrAdd plans a file from ignition that holds a set of items. Where ignition's files must not
// change, the content goes to extraPath, unless ignition's file has it all. An extra file that exists
// is kept even then, since removing it would restart services for nothing.
func (p *planner) replaceOrAdd(f file, extraPath string, items itemizer) error {
	if p.payload.ExtraFilesOnly {
		fromIgnition, err := p.fs.read(f.Path)
		if err != nil {
			return err
		}
		if items.covers(fromIgnition, f.Content) && !p.fs.exists(extraPath) {
			return nil
		}
		f.Path = extraPath
	}
	return p.want(f, items.same)
}

func (p *planner) registryCAs() error {
	for _, registry := range slices.Sorted(maps.Keys(p.payload.RegistryCAs)) {
		if err := p.registryCA(registry, p.payload.RegistryCAs[registry]); err != nil {
			return fmt.Errorf("registry CA for %s: %w", registry, err)
		}
	}
	return nil
}

// registryCA allows for clients reading only the first of a registry's two directories that exists.
func (p *planner) registryCA(registry string, ca []byte) error {
	dir := path.Join(certsDir, registry)
	f := file{Path: path.Join(dir, registryCAName), Content: ca, Mode: 0o644, owner: self()}
	names, err := p.fs.list(dir)
	if err != nil {
		return err
	}
	onlyOurs := slices.Equal(names, []string{registryCAName})
	hides := onlyOurs || !p.fs.exists(dir)
	if hides {
		dir = path.Join(dockerCertsDir, registry)
	}
	trusted, hasClientKey, err := p.readCertsDir(dir)
	switch {
	case err != nil:
		return err
	case certificates.covers(trusted, ca) && !slices.Contains(names, registryCAName):
		return nil
	case hides && hasClientKey:
		return fmt.Errorf("%s would hide the client certificate in %s; move that to %s", f.Path, dir, path.Dir(f.Path))
	case hides && len(trusted) > 0:
		f.Content = slices.Concat(ca, []byte("\n"), trusted)
	}
	return p.want(f, certificates.same)
}

// readCertsDir returns the CAs that others have put in a registry's directory.
func (p *planner) readCertsDir(dir string) (trusted []byte, hasClientKey bool, err error) {
	names, err := p.fs.list(dir)
	if err != nil {
		return nil, false, err
	}
	for _, name := range names {
		hasClientKey = hasClientKey || strings.HasSuffix(name, ".key")
		if name == registryCAName || !strings.HasSuffix(name, ".crt") {
			continue
		}
		content, err := p.fs.read(path.Join(dir, name))
		if err != nil {
			return nil, false, err
		}
		trusted = slices.Concat(trusted, content, []byte("\n"))
	}
	return trusted, hasClientKey, nil
}

func (p *planner) mirrors() error {
	if len(p.payload.Mirrors) == 0 {
		return nil
	}
	current, err := readRegistries(p.fs)
	if err != nil {
		return err
	}
	dropIn, err := renderMirrors(current, p.payload.Mirrors)
	if err != nil || dropIn == nil {
		return err
	}
	return p.want(file{Path: mirrorsPath, Content: dropIn, Mode: 0o644, owner: self()}, bytes.Equal)
}

func (p *planner) lookUpUser(name string) (owner, error) {
	passwd, err := p.fs.read(passwdPath)
	if err != nil {
		return owner{}, err
	}
	for _, line := range protocol.Lines(passwd) {
		if fields := strings.Split(line, ":"); len(fields) > 3 && fields[0] == name {
			uid, uidErr := strconv.Atoi(fields[2])
			gid, gidErr := strconv.Atoi(fields[3])
			return owner{uid, gid}, errors.Join(uidErr, gidErr)
		}
	}
	return owner{}, fmt.Errorf("%s has no user %s to give the SSH keys to", passwdPath, name)
}

// itemizer splits a file into items whose order and repetition mean nothing.
type itemizer func(content []byte) []string

// certificates takes a bundle that it cannot read for one item, which equals only itself.
var certificates itemizer = func(bundle []byte) []string {
	items, err := protocol.Certificates(bundle)
	if err != nil {
		return []string{string(bundle)}
	}
	return items
}

func (items itemizer) covers(have, want []byte) bool {
	present := items(have)
	return !slices.ContainsFunc(items(want), func(item string) bool { return !slices.Contains(present, item) })
}

func (items itemizer) same(a, b []byte) bool {
	if bytes.Equal(a, b) {
		return true
	}
	return items.covers(a, b) && items.covers(b, a)
}
