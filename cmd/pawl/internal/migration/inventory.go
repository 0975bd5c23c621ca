package migration

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"pawl/cmd/pawl/internal/input"
	"pawl/internal/filetree"
	"pawl/pkg/engine"
	"pawl/pkg/manifest"
)

// Item is an object, or else only a name for something that findings are about.
type Item struct {
	unstructured.Unstructured
	// Source is the file and line, if there is one.
	Source string
	name   string
}

func named(name string) Item { return Item{name: name} }

func (i Item) subject() string {
	if i.Object == nil {
		return i.name
	}
	return engine.Ref{Kind: i.GetKind(), Namespace: i.GetNamespace(), Name: i.GetName()}.String()
}

func (i Item) group() string { return i.GroupVersionKind().Group }

func (i Item) text(path ...string) string {
	text, _, _ := unstructured.NestedString(i.Object, path...)
	return text
}

// Inventory is what there is of a Kyverno installation and its policies.
type Inventory struct {
	// PawlNamespace is where Pawl will be installed. If it is empty, that is Kyverno's namespace.
	PawlNamespace string

	// namespace is Kyverno's.
	namespace string
	items     []Item
	// unread is what could not be read.
	unread []Finding
	// cluster is nil for files.
	cluster *cluster
}

// home is Pawl's namespace.
func (v *Inventory) home() string { return cmp.Or(v.PawlNamespace, v.namespace) }

func (v *Inventory) ofKind(group, kind string) (items []Item) {
	for _, item := range v.items {
		if item.GetKind() == kind && item.group() == group {
			items = append(items, item)
		}
	}
	return items
}

// kyvernoGroup reports whether an API group is one of Kyverno's own.
func kyvernoGroup(group string) bool {
	return group == "kyverno.io" || strings.HasSuffix(group, ".kyverno.io")
}

// reportGroups hold the reports that Kyverno writes for users.
var reportGroups = []string{"wgpolicyk8s.io", "openreports.io"}

// ReadFiles reads files and folders, and stdin for "-". What it cannot read becomes a problem. It fails only if there
// is nothing to check.
func ReadFiles(paths []string, stdin io.Reader, namespace string) (*Inventory, error) {
	v := &Inventory{namespace: namespace}
	read := map[string]bool{}
	var links []string
	for _, path := range paths {
		if path == "-" {
			v.read("stdin", stdin)
			continue
		}
		if strings.Contains(path, "://") {
			v.unreadable(errors.New(path + ": URLs are not supported; download or clone it first"))
			continue
		}
		names, met, err := manifest.Files(path)
		links = append(links, met...)
		v.unreadable(err)
		for _, name := range names {
			if !read[name] {
				read[name] = true
				v.readFile(name)
			}
		}
	}
	for _, link := range input.UnreadLinks(paths, links, filetree.Hidden) {
		v.unreadable(link)
	}
	if controllers := v.controllers(); len(controllers) > 0 {
		v.namespace = cmp.Or(controllers[0].GetNamespace(), namespace)
	}
	_, hasConfig := v.configMap()
	ofKyverno := func(item Item) bool { return kyvernoGroup(item.group()) && item.group() != "cli.kyverno.io" }
	if len(v.unread) == 0 && !hasConfig && len(v.controllers())+len(v.definitions()) == 0 && !slices.ContainsFunc(v.items, ofKyverno) {
		return nil, errors.New("the files hold no policy, exception or setting of Kyverno")
	}
	return v, nil
}

func (v *Inventory) unreadable(err error) {
	if err != nil {
		v.unread = append(v.unread, Finding{Subject: "not checked", Cause: err.Error()})
	}
}

func (v *Inventory) readFile(name string) {
	file, err := os.Open(name)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		v.unreadable(errors.New(name + ": " + failure.Err.Error()))
		return
	}
	defer func() { _ = file.Close() }()
	v.read(name, file)
}

func (v *Inventory) read(name string, reader io.Reader) {
	documents, faults := manifest.Salvage(name, reader)
	for _, fault := range faults {
		v.unreadable(fault)
	}
	for _, document := range documents {
		item := Item{Unstructured: unstructured.Unstructured{Object: document.Object}, Source: name + ":" + strconv.Itoa(document.Line)}
		switch wrong, chart := input.WrongAPIVersion(document), unrendered(item); {
		case wrong != nil && !kyvernoGroup(item.group()): // checkOtherKind judges Kyverno's own groups
			v.unreadable(wrong)
		case chart != "":
			v.unreadable(document.Errorf("%s", chart))
		case item.GetKind() == "" && kyvernoGroup(item.group()):
			v.unreadable(document.Errorf("kind is missing"))
		default:
			v.items = append(v.items, item)
		}
	}
}
