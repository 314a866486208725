// Package config reads and updates OdinLink's daemon.conf.
package config

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/google/renameio/v2"
	"gopkg.in/ini.v1"
)

// Config holds the settings.
type Config struct {
	// Folder is an absolute path.
	Folder  string
	Enabled bool
	// Interval is how often the cables are looked at.
	Interval time.Duration
	// Unknown names the keys that mean nothing here, which may be misspelt ones.
	Unknown []string
}

// The parser leaves quotes and comments in a value, since a folder's name may hold the same characters.
var options = ini.LoadOptions{
	Insensitive: true, IgnoreInlineComment: true, PreserveSurroundedQuote: true, IgnoreContinuation: true,
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Path returns where the user's file is.
func Path() (string, error) {
	dir, err := os.UserConfigDir()
	return filepath.Join(dir, "odl_tb5", "daemon.conf"), err
}

func read(path string) ([]byte, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return text, err
}

// Load reads a file. A missing one gives the defaults.
func Load(path string) (Config, error) {
	text, err := read(path)
	if err != nil {
		return Config{}, err
	}
	c, err := parse(text)
	if err != nil {
		return Config{}, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

func load(text []byte) (*ini.File, error) {
	if bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("it holds zero bytes: save it as UTF-8")
	}
	file, err := ini.LoadSources(options, []byte(lineEnds.Replace(string(text))))
	if err != nil {
		return nil, errors.New(strings.TrimSpace(err.Error()))
	}
	return file, nil
}

func parse(text []byte) (Config, error) {
	file, err := load(text)
	if err != nil {
		return Config{}, err
	}
	c := Config{Interval: time.Second}
	if c.Folder, err = ExpandFolder("~/OdinLink-Shared"); err != nil {
		return Config{}, err
	}
	for _, section := range file.Sections() {
		for _, key := range section.Keys() {
			name := fmt.Sprintf("[%s] %s", strings.TrimSpace(section.Name()), key.Name())
			if err := c.set(name, key.Value()); err != nil {
				return Config{}, fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	return c, nil
}

func (c *Config) set(name, written string) (err error) {
	switch name {
	case "[sync] folder":
		c.Folder, err = parseFolder(written, c.Folder)
	case "[sync] enabled":
		c.Enabled, err = parseSwitch(written)
	case "[monitor] interval_ms":
		c.Interval, err = parseInterval(written, c.Interval)
	case "[rccl] stats_interval_ms": // the counters are read when they are asked for
	case "[default] folder", "[default] enabled":
		err = errors.New("it belongs under a line [sync]")
	default:
		c.Unknown = append(c.Unknown, name)
	}
	return err
}

// Save changes the folder's two keys, and keeps the file's other keys and its comments.
func Save(path, folder string, enabled bool) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	text, err := read(path)
	if err == nil {
		text, err = update(text, folder, enabled)
	}
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o755)
	}
	if err == nil {
		err = renameio.WriteFile(path, text, 0o644, renameio.WithTempDir(filepath.Dir(path)))
	}
	if err != nil {
		return fmt.Errorf("saving %s: %w", path, err)
	}
	return nil
}

func update(text []byte, folder string, enabled bool) ([]byte, error) {
	file, err := load(text)
	if err != nil {
		return nil, err
	}
	section := file.Section("sync")
	for _, other := range file.Sections() {
		if strings.TrimSpace(other.Name()) == "sync" && len(other.Keys()) > 0 {
			section = other
		}
	}
	if now, err := parse(text); err != nil || now.Folder != folder {
		section.Key("folder").SetValue(quote(folder))
	}
	section.Key("enabled").SetValue(strconv.FormatBool(enabled))
	var updated bytes.Buffer
	if _, err := file.WriteTo(&updated); err != nil {
		return nil, err
	}
	c, err := parse(updated.Bytes())
	if err == nil && (c.Folder != folder || c.Enabled != enabled) {
		err = fmt.Errorf("the file cannot hold the folder %q", folder)
	}
	return updated.Bytes(), err
}
