package folder

import (
	"net/url"
	"path"
	"strings"
	"unicode/utf8"

	"golang.org/x/sys/unix"
)

// Path leads from the top of a folder to something in it. It need not be UTF-8.
type Path string

// Top is the folder itself.
const Top Path = "."

// ParsePath refuses a path that could leave the folder, and gives any other its shortest form.
func ParsePath(text string) (Path, error) {
	switch {
	case text == "/": // OdinLink's tray asks for the top in this way
		return Top, nil
	case len(text) >= unix.PathMax:
		return "", InvalidPath.Errorf("a path of %d bytes is too long", len(text))
	case strings.HasPrefix(text, "/"):
		return "", InvalidPath.Errorf("%q is absolute: give a path within the shared folder", text)
	case strings.Contains(text, "\x00"):
		return "", InvalidPath.Errorf("%q holds a zero byte", text)
	}
	for name := range strings.SplitSeq(text, "/") {
		if name == ".." {
			return "", InvalidPath.Errorf("%q holds \"..\", which could lead out of the shared folder", text)
		}
		if isPartsDir(name) {
			return "", InvalidPath.Errorf("%q: %s is kept for unfinished files", text, partsDir)
		}
	}
	return Path(path.Clean(text)), nil
}

// isPartsDir ignores case, as some file systems do.
func isPartsDir(name string) bool { return strings.EqualFold(name, partsDir) }

// Dir returns the directory that holds p.
func (p Path) Dir() Path { return Path(path.Dir(string(p))) }

func (p Path) base() string { return path.Base(string(p)) }

func (p Path) join(name string) Path { return Path(path.Join(string(p), name)) }

// marked puts a remark before the extension, and shortens the name if it would be too long.
func (p Path) marked(remark string) Path {
	const longestExtension = 32
	name := p.base()
	extension := path.Ext(name)
	if extension == name || len(extension) > longestExtension {
		extension = ""
	}
	stem, tail := strings.TrimSuffix(name, extension), " ("+remark+")"+extension
	for len(stem)+len(tail) > unix.NAME_MAX {
		_, size := utf8.DecodeLastRuneInString(stem)
		stem = stem[:len(stem)-size]
	}
	return p.Dir().join(stem + tail)
}

// MarshalText escapes the path, since JSON can hold only UTF-8.
func (p Path) MarshalText() ([]byte, error) { return []byte(url.PathEscape(string(p))), nil }

// UnmarshalText applies ParsePath, so that every path from another host has been checked.
func (p *Path) UnmarshalText(escaped []byte) error {
	text, err := url.PathUnescape(string(escaped))
	if err != nil {
		return InvalidPath.Errorf("%v", err)
	}
	*p, err = ParsePath(text)
	return err
}
