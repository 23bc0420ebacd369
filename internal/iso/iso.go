// Package iso builds small ISO 9660 images in memory: the seeds that
// cloud-init and config-drive readers look for on a CD-ROM.
//
// The same files always give the same bytes, so an image can be named after
// its content and compared with one uploaded earlier. That is why the image
// is not written with go-diskfs, which stages files on disk and records the
// clock and their owners.
package iso

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// File is one file of an image.
type File struct {
	// Path separates folders with "/". A leading one makes no difference.
	Path    string
	Content []byte
}

const (
	maxLabel = 16 // what Joliet's volume descriptor holds
	maxName  = 64 // what a Joliet directory record holds
	maxDepth = 8  // ISO 9660's limit, the root included
	maxFiles = 4096
	maxBytes = 1 << 30
)

// Build returns an image with Rock Ridge and Joliet names that holds the
// files, whatever their order. Folders are made as the paths need them.
func Build(label string, files []File) ([]byte, error) {
	if label == "" || len(label) > maxLabel || strings.ContainsFunc(label, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, fmt.Errorf("volume label %q: use 1 to %d ASCII characters, without spaces", label, maxLabel)
	}
	if len(files) > maxFiles {
		return nil, fmt.Errorf("an image holds at most %d files, not %d", maxFiles, len(files))
	}
	root, total := &entry{isDir: true}, 0
	root.parent = root
	for _, f := range files {
		if err := root.add(f); err != nil {
			return nil, fmt.Errorf("path %q: %w", f.Path, err)
		}
		if total += len(f.Content); total > maxBytes {
			return nil, fmt.Errorf("an image holds at most %d MiB", maxBytes>>20)
		}
	}
	return newImage(label, root).bytes(), nil
}

// entry is a file or a folder.
type entry struct {
	name     string
	isDir    bool
	content  []byte
	parent   *entry
	children []*entry // sorted by name

	number int       // a folder's place in the path table, from 1
	extent [2]extent // where it lies, for each tree; a file's are the same
}

func (e *entry) add(f File) error {
	names := strings.Split(strings.TrimPrefix(f.Path, "/"), "/")
	if len(names) > maxDepth {
		return fmt.Errorf("it is nested more than %d folders deep", maxDepth-1)
	}
	for i, name := range names {
		if err := checkName(name); err != nil {
			return err
		}
		isDir := i < len(names)-1
		child, existed := e.child(name)
		switch {
		case existed && child.name != name:
			return fmt.Errorf("%q and %q differ only in case, which Windows cannot tell apart", child.name, name)
		case existed && child.isDir != isDir:
			return fmt.Errorf("%q is both a file and a folder", name)
		case existed && !isDir:
			return errors.New("it is given twice")
		}
		child.isDir, e = isDir, child
	}
	e.content = f.Content
	return nil
}

// child finds the entry of that name in any case, or makes it.
func (e *entry) child(name string) (child *entry, existed bool) {
	if i := slices.IndexFunc(e.children, func(c *entry) bool { return strings.EqualFold(c.name, name) }); i >= 0 {
		return e.children[i], true
	}
	at, _ := slices.BinarySearchFunc(e.children, name, func(c *entry, name string) int { return strings.Compare(c.name, name) })
	child = &entry{name: name, parent: e}
	e.children = slices.Insert(e.children, at, child)
	return child, false
}

// checkName refuses what either set of long names would refuse or alter.
func checkName(name string) error {
	unfit := func(r rune) bool {
		return unicode.IsControl(r) || utf16.RuneLen(r) != 1 || strings.ContainsRune(`*:;?\`, r)
	}
	switch {
	case name == "":
		return errors.New("a name is empty; remove the doubled or final /")
	case name == "." || name == "..":
		return errors.New(`"." and ".." are not allowed; give the path from the image's root`)
	case len(name) > maxName:
		return fmt.Errorf("a name is longer than %d bytes", maxName)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unfit):
		return errors.New(`a name holds a control character, an emoji or one of * : ; ? \`)
	case strings.HasSuffix(name, ".") || strings.HasSuffix(name, " "):
		return errors.New("a name ends in a dot or a space, which readers drop")
	}
	return nil
}
