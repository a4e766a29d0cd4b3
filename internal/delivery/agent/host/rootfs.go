package host

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"
	"time"

	securejoin "github.com/cyphar/filepath-securejoin"
	"golang.org/x/sys/unix"
)

// file is the state of one path on the node: a regular file, a symbolic link, or nothing.
type file struct {
	Path    string      `json:"path"`
	Absent  bool        `json:"absent,omitzero"`
	Link    string      `json:"link,omitzero"`
	Content []byte      `json:"content,omitempty"`
	Mode    fs.FileMode `json:"mode,omitzero"`
	owner
}

type owner struct {
	UID int `json:"uid,omitzero"`
	GID int `json:"gid,omitzero"`
}

// self is root on a real node.
func self() owner {
	return owner{os.Geteuid(), os.Getegid()}
}

// rootFS takes absolute paths as the node sees them. Links are resolved as if the process were
// confined to the root, and os.Root then stops one that was swapped in meanwhile from leading out.
type rootFS struct {
	dir  string
	root *os.Root
}

func openRootFS(dir string) (*rootFS, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, fmt.Errorf("opening the host root: %w", err)
	}
	return &rootFS{dir, root}, nil
}

func (r *rootFS) close() error {
	return r.root.Close()
}

// resolve returns a name for os.Root that is free of links.
func (r *rootFS) resolve(p string) (string, error) {
	resolved, err := securejoin.SecureJoin(r.dir, p)
	if err != nil {
		return "", err
	}
	return filepath.Rel(r.dir, resolved)
}

// resolveParent leaves the last element alone. A link there is replaced and never written
// through, or whoever owns the directory could have the agent overwrite any file of the node.
func (r *rootFS) resolveParent(p string) (string, error) {
	dir, err := r.resolve(path.Dir(p))
	return path.Join(dir, path.Base(p)), err
}

func (r *rootFS) exists(p string) bool {
	name, err := r.resolve(p)
	if err == nil {
		_, err = r.root.Stat(name)
	}
	return err == nil
}

// read returns nil for a file that does not exist.
func (r *rootFS) read(p string) ([]byte, error) {
	name, err := r.resolve(p)
	if err != nil {
		return nil, err
	}
	f, err := r.snapshot("/" + name)
	return f.Content, err
}

// changedAt returns when a path, or the file that it links to, last changed. That is the inode's change
// time: the modification time survives a rename, and any program can set it.
func (r *rootFS) changedAt(p string) (time.Time, error) {
	var latest time.Time
	for _, resolve := range []func(string) (string, error){r.resolveParent, r.resolve} {
		name, err := resolve(p)
		if err != nil {
			return time.Time{}, err
		}
		var stat unix.Stat_t
		if err := unix.Lstat(filepath.Join(r.dir, name), &stat); err != nil {
			return time.Time{}, err
		}
		if changed := time.Unix(stat.Ctim.Unix()); changed.After(latest) {
			latest = changed
		}
	}
	return latest, nil
}

// list returns the sorted names of what is in a directory, except directories.
func (r *rootFS) list(dir string) ([]string, error) {
	name, err := r.resolve(dir)
	if err != nil {
		return nil, err
	}
	entries, err := fs.ReadDir(r.root.FS(), name)
	if err != nil {
		return nil, ignoreAbsent(err)
	}
	var names []string
	for _, entry := range entries {
		if !entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names, nil
}

// snapshot returns what write or remove needs to make a path be as it is now.
func (r *rootFS) snapshot(p string) (file, error) {
	name, err := r.resolveParent(p)
	if err != nil {
		return file{}, err
	}
	info, err := r.root.Lstat(name)
	if err != nil {
		return file{Path: p, Absent: true}, ignoreAbsent(err)
	}
	stat := info.Sys().(*syscall.Stat_t)
	f := file{Path: p, Mode: info.Mode().Perm(), owner: owner{int(stat.Uid), int(stat.Gid)}}
	switch info.Mode().Type() {
	case 0:
		f.Content, err = r.root.ReadFile(name)
	case fs.ModeSymlink:
		f.Link, err = r.root.Readlink(name)
	default:
		err = fmt.Errorf("%s is not a regular file", p)
	}
	return f, err
}

// write replaces a path atomically and durably. Missing directories get the file's owner, and are
// as private as the file. It returns the paths that it made, directories first.
func (r *rootFS) write(f file) ([]string, error) {
	name, err := r.resolveParent(f.Path)
	if err != nil {
		return nil, err
	}
	dirMode := fs.FileMode(0o700)
	if f.Mode&0o004 != 0 {
		dirMode = 0o755
	}
	made, err := r.makeDirs(path.Dir(name), dirMode, f.owner)
	if err != nil {
		return nil, err
	}
	temp := tempName(name)
	if err := ignoreAbsent(r.root.Remove(temp)); err != nil {
		return nil, err
	}
	if err = r.create(temp, f); err == nil {
		err = r.root.Rename(temp, name)
	}
	if err != nil {
		return nil, errors.Join(err, ignoreAbsent(r.root.Remove(temp)))
	}
	return append(made, "/"+name), r.syncDir(path.Dir(name))
}

// tempName is fixed, so that a leftover is found again, and ends in nothing that readers look for.
func tempName(name string) string {
	return path.Join(path.Dir(name), "."+path.Base(name)+".gitsync-tmp")
}

func (r *rootFS) create(name string, f file) error {
	if f.Link != "" {
		if err := r.root.Symlink(f.Link, name); err != nil {
			return err
		}
		return r.root.Lchown(name, f.UID, f.GID)
	}
	out, err := r.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = out.Write(f.Content)
	return errors.Join(err, out.Chown(f.UID, f.GID), out.Chmod(f.Mode), out.Sync(), out.Close())
}

// makeDirs renames each directory into place, so that a kill leaves none with the wrong owner.
func (r *rootFS) makeDirs(name string, mode fs.FileMode, o owner) ([]string, error) {
	if _, err := r.root.Lstat(name); !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	made, err := r.makeDirs(path.Dir(name), mode, o)
	if err != nil {
		return nil, err
	}
	temp := tempName(name)
	if err := ignoreAbsent(r.root.Remove(temp)); err != nil {
		return nil, err
	}
	if err := r.root.Mkdir(temp, mode); err != nil {
		return nil, err
	}
	dir, err := r.root.OpenFile(temp, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(dir.Chown(o.UID, o.GID), dir.Chmod(mode), dir.Close()); err != nil {
		return nil, err
	}
	if err := r.root.Rename(temp, name); err != nil {
		return nil, err
	}
	return append(made, "/"+name), r.syncDir(path.Dir(name))
}

// remove deletes a file and any leftover of writing it; with pruneDir, also its directory if empty.
func (r *rootFS) remove(p string, pruneDir bool) error {
	name, err := r.resolveParent(p)
	if err != nil {
		return err
	}
	if err := errors.Join(ignoreAbsent(r.root.Remove(tempName(name))), ignoreAbsent(r.root.Remove(name))); err != nil {
		return err
	}
	dir := path.Dir(name)
	if pruneDir && r.root.Remove(dir) == nil {
		dir = path.Dir(dir)
	}
	return ignoreAbsent(r.syncDir(dir))
}

func (r *rootFS) syncDir(name string) error {
	dir, err := r.root.Open(name)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// lock waits for an exclusive lock, which lasts until the file is closed or the process ends.
func (r *rootFS) lock(p string) (*os.File, error) {
	name, err := r.resolve(p)
	if err != nil {
		return nil, err
	}
	f, err := r.root.OpenFile(name, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func ignoreAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
