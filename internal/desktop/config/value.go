package config

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

var (
	quoted      = regexp.MustCompile(`^(?:"(.*?)"|'(.*?)'|“(.*?)”)\s*(?:[#;].*)?$`)
	comment     = regexp.MustCompile(`(?:^|\s)[#;]+(?:\s.*)?$`)
	nameOrNote  = regexp.MustCompile(`\s[#;]`)
	homePrefix  = regexp.MustCompile(`^(?:~|\$HOME|\$\{HOME\}|%h)(?:/|$)`)
	needsQuotes = regexp.MustCompile(`[#;]|\s$`)
)

// unquote returns what stands between quotes, without any comment behind them.
func unquote(written string) (value string, ok bool) {
	if match := quoted.FindStringSubmatch(written); match != nil {
		return strings.Join(match[1:], ""), true
	}
	return written, false
}

func quote(folder string) string {
	if needsQuotes.MatchString(folder) {
		return `"` + folder + `"`
	}
	return folder
}

// word returns a value that cannot itself hold a comment's character.
func word(written string) string {
	value, _ := unquote(written)
	if at := strings.IndexAny(value, "#;"); at >= 0 {
		value = value[:at]
	}
	return strings.ToLower(strings.TrimSpace(value))
}

func parseSwitch(written string) (bool, error) {
	switch word(written) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0", "":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither true nor false", written)
}

// parseInterval takes 0 for the usual interval, as OdinLink does.
func parseInterval(written string, usual time.Duration) (time.Duration, error) {
	text := strings.ReplaceAll(word(written), " ", "")
	if text == "" || text == "0" {
		return usual, nil
	}
	if _, err := strconv.Atoi(text); err == nil {
		text += "ms"
	}
	interval, err := time.ParseDuration(text)
	if err != nil || interval < time.Millisecond {
		return 0, fmt.Errorf("%q is not a whole number of milliseconds, such as 1000", written)
	}
	return interval, nil
}

func parseFolder(written, usual string) (string, error) {
	value, isQuoted := unquote(written)
	if !isQuoted {
		value = strings.TrimSpace(comment.ReplaceAllString(value, ""))
		if nameOrNote.MatchString(value) {
			return "", fmt.Errorf("%q may end in a comment: put the path in quotes", written)
		}
	}
	if value == "" {
		return usual, nil
	}
	return ExpandFolder(value)
}

// ExpandFolder returns the absolute form of a path that starts at the root or at the home directory.
func ExpandFolder(path string) (string, error) {
	if prefix := homePrefix.FindString(path); prefix != "" {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", err
		}
		path = filepath.Join(home, path[len(prefix):])
	}
	if !utf8.ValidString(path) {
		return "", fmt.Errorf("%q is not UTF-8", path)
	}
	if !filepath.IsAbs(path) {
		return "", fmt.Errorf("%q must start with / or ~/", path)
	}
	return filepath.Clean(path), nil
}
