package manifest

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"pawl/internal/filetree"
)

// Load reads the [Files] of a path.
func Load(path string) (documents []Document, _ error) {
	names, _, err := Files(path)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		file, err := os.Open(name)
		if err != nil {
			return nil, fileError(name, err)
		}
		found, err := Read(name, file)
		if _ = file.Close(); err != nil {
			return nil, err
		}
		documents = append(documents, found...)
	}
	return documents, nil
}

// Files names a file, or the .yaml, .yml and .json files and the links below a folder in lexical order. In a folder it
// passes over hidden files and folders. If some folders cannot be read, it returns what the others hold beside the error.
func Files(path string) (names, links []string, _ error) {
	names, links, unreadable := filetree.Walk(path, filetree.Hidden, func(name string) bool {
		return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name)))
	})
	for i, err := range unreadable {
		if at, ok := errors.AsType[*fs.PathError](err); ok {
			unreadable[i] = fileError(at.Path, err)
		}
	}
	return names, links, errors.Join(unreadable...)
}
