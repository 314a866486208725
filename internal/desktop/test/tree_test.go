package test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const partsDir = ".odl-parts"

// awkward holds names for files and directories.
var awkward = []string{
	"plain.txt", "two  spaces ", " leading", "-rf", "--", "new\nline", "tab\t", "quote\"'`", `back\slash`, "100%25 +&=?#", "*[?]",
	"$(true);|", "<b>&amp;", "...", ".hidden", "é", "e\u0301", "Case", "case", "日本語🙂", "\u202eright", "latin\xe9", "\x1b[2J", "~", "C:",
	strings.Repeat("long", 62),
}

func writeRandom(t testing.TB, path string, size int64) {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	file, err := os.Create(path)
	require.NoError(t, err)
	_, err = io.CopyN(file, rand.NewChaCha8(sha256.Sum256([]byte(path))), size)
	require.NoError(t, err)
	require.NoError(t, file.Close())
}

// writeSmallFiles gives each awkward name to a file as it is, and then with numbers.
func writeSmallFiles(t testing.TB, dir string, count int) {
	for i := range count {
		name, round := awkward[i%len(awkward)], i/len(awkward)
		if round >= len(awkward) {
			name = fmt.Sprint(round, name)
		}
		writeRandom(t, filepath.Join(dir, awkward[round%len(awkward)], name), int64(i%17*i%17*1500+i%3))
	}
	require.NoError(t, os.MkdirAll(dir+"/empty/directory", 0o755))
}

// snapshot describes all that a user sees under a directory.
func snapshot(t testing.TB, dir string) map[string]string {
	found := map[string]string{}
	require.NoError(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		require.NoError(t, err)
		if info.Name() == partsDir {
			return filepath.SkipDir
		}
		description := info.Mode().String()
		if info.Mode().IsRegular() {
			file, err := os.Open(path)
			require.NoError(t, err)
			defer file.Close()
			hash := sha256.New()
			_, err = io.Copy(hash, file)
			require.NoError(t, err)
			description += fmt.Sprintf(" %d %x", info.ModTime().UnixNano(), hash.Sum(nil))
		}
		found[strings.TrimPrefix(path, dir)] = description
		return nil
	}))
	return found
}

// bytesIn adds up the files under a directory that may be changing, with the unfinished ones.
func bytesIn(dir string) (total int64) {
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, _ error) error { // a part may just have been renamed
		if info != nil && info.Mode().IsRegular() {
			total += info.Size()
		}
		return nil
	})
	return total
}

func requireNoParts(t testing.TB, dir string) {
	t.Helper()
	parts, err := filepath.Glob(filepath.Join(dir, partsDir, "*"))
	require.NoError(t, err)
	require.Empty(t, parts)
}
