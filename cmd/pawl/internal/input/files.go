// Package input reads the files that `pawl test` and `pawl apply` share: policies, exceptions, resources, and the
// Kyverno CLI's values, user info, context and cluster resource files.
package input

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"pawl/internal/filetree"
	"pawl/pkg/manifest"
)

// ErrEmpty is the cause of the error for a file that must hold a value.
var ErrEmpty = errors.New("the file is empty")

// Files reads documents by path.
type Files struct {
	// Dir is where relative paths start. It is empty for the working directory.
	Dir string
	// Stdin is read for the path "-", at most once. It may be nil.
	Stdin io.Reader
	// Warn is told of input that is usable but probably a mistake.
	Warn func(message string)
	// Skip, if set, is told of each document that cannot be used, and the rest are still read. Otherwise the first is an error.
	Skip func(error)
	// Strict makes a fault of what is otherwise a warning, where part of the input goes unchecked.
	Strict bool

	faulty map[string]bool // the files of which Read could not read all
}

// doubt tells of input that goes unchecked. It is nil if reading may go on.
func (f *Files) doubt(err error) error {
	if f.Strict {
		return f.fault(err)
	}
	if f.Warn != nil {
		f.Warn(err.Error())
	}
	return nil
}

// fault is nil if reading may go on.
func (f *Files) fault(err error) error {
	if err == nil || f.Skip == nil {
		return err
	}
	f.Skip(err)
	return nil
}

// Read returns the documents in the files and folders.
func (f *Files) Read(paths ...string) (documents []manifest.Document, _ error) {
	if f.faulty == nil {
		f.faulty = map[string]bool{}
	}
	err := f.each(paths, func(name string, reader io.Reader) error {
		found, faults := manifest.Salvage(name, reader)
		documents = append(documents, found...)
		for _, fault := range faults {
			tell := f.doubt
			if !errors.Is(fault, manifest.ErrJoined) {
				tell, f.faulty[name] = f.fault, true
			}
			if err := tell(fault); err != nil {
				return err
			}
		}
		return nil
	})
	return documents, err
}

// Roots calls use for each top-level value in the files and folders, whatever its type. A file must have one.
func (f *Files) Roots(paths []string, use func(file string, root manifest.Root) error) error {
	return f.each(paths, func(name string, reader io.Reader) error {
		roots, err := manifest.ReadRoots(name, reader)
		if len(roots) != 1 { // there are empty documents around the values
			roots = slices.DeleteFunc(roots, func(root manifest.Root) bool { return root.Value == nil })
		}
		if err == nil && len(roots) == 0 {
			err = &manifest.Error{File: name, Err: ErrEmpty}
		}
		for i := 0; err == nil && i < len(roots); i++ {
			err = f.fault(use(name, roots[i]))
		}
		return f.fault(err)
	})
}

// Payload is a JSON object that is no Kubernetes object.
type Payload struct {
	manifest.Document
	// JSON is its text, unless it was written as YAML.
	JSON []byte
}

// Payloads returns the JSON objects in the files and folders, each whole.
func (f *Files) Payloads(paths ...string) (documents []Payload, _ error) {
	err := f.Roots(paths, func(file string, root manifest.Root) error {
		object, ok := root.Value.(map[string]any)
		document := manifest.Document{Object: object, File: file, Line: root.Line}
		if !ok {
			return document.Errorf(`a JSON document must be an object; wrap a list as in {"items": [...]}`)
		}
		documents = append(documents, Payload{document, root.JSON})
		return nil
	})
	return documents, err
}

// Texts returns the content of each file, without the space around it.
func (f *Files) Texts(paths ...string) (texts []string, _ error) {
	err := f.each(paths, func(name string, reader io.Reader) error {
		text, err := manifest.ReadText(name, reader)
		texts = append(texts, strings.TrimSpace(string(text)))
		return err
	})
	return texts, err
}

// each opens every file of the paths. A path that does not exist is always an error.
func (f *Files) each(paths []string, use func(name string, reader io.Reader) error) error {
	var local, links []string
	for _, path := range paths {
		switch {
		case path == "":
			return errors.New("a path is empty")
		case path == "-":
			stdin := f.Stdin
			if f.Stdin = nil; stdin == nil {
				return errors.New(`"-" stands for standard input, which only one argument can read`)
			}
			if err := use("stdin", stdin); err != nil {
				return err
			}
			continue
		case strings.HasPrefix(path, "oci://"):
			return fmt.Errorf("%s: OCI bundles are not supported; unpack it first", path)
		case strings.Contains(path, "://"):
			return fmt.Errorf("%s: URLs are not supported; download or clone it first", path)
		}
		names, met, err := manifest.Files(f.Path(path))
		local, links = append(local, f.Path(path)), append(links, met...)
		if len(names) > 0 {
			err = f.fault(err)
		}
		for i := 0; err == nil && i < len(names); i++ {
			err = f.open(names[i], use)
		}
		if err != nil {
			return err
		}
	}
	for _, link := range UnreadLinks(local, links, filetree.Hidden) {
		if err := f.doubt(link); err != nil {
			return err
		}
	}
	return nil
}

func (f *Files) open(name string, use func(string, io.Reader) error) error {
	file, err := os.Open(name)
	if err != nil {
		return f.fault(&manifest.Error{File: name, Err: errors.Unwrap(err)})
	}
	defer func() { _ = file.Close() }()
	return use(name, file)
}

// Path is the file that a user's path means.
func (f *Files) Path(path string) string {
	if f.Dir == "" || filepath.IsAbs(path) {
		return path
	}
	// Test files written on Windows separate with backslashes.
	return filepath.Join(f.Dir, strings.ReplaceAll(path, `\`, "/"))
}

// Resources is like Read, but checks that each document is a Kubernetes object.
func (f *Files) Resources(paths ...string) ([]manifest.Document, error) {
	documents, err := f.Read(paths...)
	documents = slices.DeleteFunc(documents, func(document manifest.Document) bool {
		problem := checkResource(document.Object)
		if problem != nil && err == nil {
			err = f.fault(document.Errorf("%w", problem))
		}
		return problem != nil
	})
	return documents, err
}

func checkResource(object map[string]any) error {
	for _, field := range []string{"apiVersion", "kind"} {
		if text, _ := object[field].(string); text == "" {
			return fmt.Errorf("not a Kubernetes object: %s is missing or is not a string", field)
		}
	}
	if _, err := schema.ParseGroupVersion((&unstructured.Unstructured{Object: object}).GetAPIVersion()); err != nil {
		return fmt.Errorf("apiVersion: %w", err)
	}
	metadata, ok := object["metadata"].(map[string]any)
	if !ok && object["metadata"] != nil {
		return errors.New("metadata: expected an object")
	}
	for _, field := range []string{"name", "namespace"} {
		if _, ok := metadata[field].(string); !ok && metadata[field] != nil {
			return fmt.Errorf("metadata.%s: expected a string; put quotes around %v", field, metadata[field])
		}
	}
	return nil
}

// Header is what the Kyverno CLI's own files start with. Older files have none.
type Header struct {
	APIVersion string          `json:"apiVersion"`
	Kind       string          `json:"kind"`
	Metadata   manifest.Fields `json:"metadata"`
}

// decodeOne fills into from a file with one document. It leaves into alone if the path or the file is empty.
func (f *Files) decodeOne(path string, into any) (manifest.Document, error) {
	if path == "" {
		return manifest.Document{}, nil
	}
	// All results depend on such a file, so a fault in it is never skipped.
	skip := f.Skip
	f.Skip = nil
	documents, err := f.Read(path)
	f.Skip = skip
	switch {
	case err != nil || len(documents) == 0:
		return manifest.Document{}, err
	case len(documents) > 1:
		return manifest.Document{}, documents[1].Errorf("expected one document, found %d", len(documents))
	}
	return documents[0], documents[0].Decode(into)
}
