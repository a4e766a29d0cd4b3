package importer

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// Save writes the files below a directory. If any of them exists, it writes none.
func (r *Repository) Save(directory string) error {
	names := slices.Sorted(maps.Keys(r.Files))
	for _, name := range names {
		file := filepath.Join(directory, name)
		if _, err := os.Lstat(file); err == nil {
			return fmt.Errorf("%s exists, so nothing is written; import into a new directory, and compare the two", file)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for _, name := range names {
		if err := create(filepath.Join(directory, name), r.Files[name]); err != nil {
			return err
		}
	}
	return nil
}

func create(name string, text []byte) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	return errors.Join(err, file.Close())
}
