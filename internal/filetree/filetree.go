// Package filetree is the one walk of the folders that users name.
package filetree

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Hidden picks the names that start with a dot.
func Hidden(name string) bool { return strings.HasPrefix(name, ".") }

// Walk lists the files below a folder whose names wanted picks, in lexical order, and all links, which it does not follow.
// It passes over the files and folders that skipped picks. A path that is a file is listed as it is. Each error is an
// [fs.PathError], and the walk goes on after it.
func Walk(path string, skipped, wanted func(name string) bool) (files, links []string, unreadable []error) {
	if info, err := os.Stat(path); err != nil {
		return nil, nil, []error{err}
	} else if !info.IsDir() {
		return []string{path}, nil, nil
	}
	// The separator makes WalkDir follow a root that is a link.
	root := path + string(filepath.Separator)
	_ = filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error { // it returns only what this does
		switch {
		case err != nil:
			unreadable = append(unreadable, err)
		case entry.IsDir() && name != root && skipped(entry.Name()):
			return fs.SkipDir
		case !entry.IsDir() && !skipped(entry.Name()):
			if wanted(entry.Name()) {
				files = append(files, name)
			}
			if entry.Type()&fs.ModeSymlink != 0 {
				links = append(links, name)
			}
		}
		return nil
	})
	return files, links, unreadable
}
