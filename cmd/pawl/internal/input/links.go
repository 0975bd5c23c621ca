package input

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"pawl/pkg/manifest"
)

var errLink = errors.New("a link to a folder is not followed; name it too to have it read")

// UnreadLinks takes the links that the walks of the paths met, and returns an error for each that leads to a folder which
// none of those walks reaches. skipped picks the names that they pass over.
func UnreadLinks(paths, links []string, skipped func(name string) bool) (unread []*manifest.Error) {
	var targets []string
	for _, path := range paths {
		if target, ok := folderAt(path); ok {
			targets = append(targets, target)
		}
	}
	reached := func(folder string) bool {
		return slices.ContainsFunc(targets, func(root string) bool {
			below, err := filepath.Rel(root, folder)
			inside := err == nil && filepath.IsLocal(below)
			return below == "." || (inside && !slices.ContainsFunc(strings.Split(below, string(filepath.Separator)), skipped))
		})
	}
	for _, link := range links {
		if target, ok := folderAt(link); ok && !reached(target) {
			unread = append(unread, &manifest.Error{File: link, Err: errLink})
		}
	}
	return unread
}

// folderAt is the absolute path, free of links, of the folder that a path leads to.
func folderAt(path string) (_ string, ok bool) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return "", false
	}
	target, err := filepath.Abs(path)
	if err == nil {
		target, err = filepath.EvalSymlinks(target)
	}
	return target, err == nil
}
