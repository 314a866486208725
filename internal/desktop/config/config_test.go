package config

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func fileWith(t *testing.T, text string) string {
	t.Setenv("HOME", "/home/jo")
	path := filepath.Join(t.TempDir(), "daemon.conf")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func TestFormsThatPeopleWrite(t *testing.T) {
	for name, text := range map[string]string{
		"OdinLink's": "[sync]\nfolder=/home/jo/My Files\nenabled=true\n\n[monitor]\ninterval_ms=2000\n\n[rccl]\nstats_interval_ms=5000\n",
		"Notepad's":  "\ufeff[sync]\r\nfolder=~/My Files\r\nenabled=true\r\n[monitor]\r\ninterval_ms=2000",
		"old Mac's":  "[sync]\rfolder=~/My Files\renabled=true\r[monitor]\rinterval_ms=2000\r",
		"spaced":     " [ Sync ]\n\tFolder = ~/My Files/  \n  ENABLED : Yes\n[MONITOR]\ninterval_ms = 2 000\n",
		"quoted":     "[sync]\nfolder=\"$HOME/My Files\" # ours\nenabled='on'\n[monitor]\ninterval_ms=\"2000\"\n",
		"commented":  "; mine\n[sync] # files\nfolder=${HOME}/My Files ; ours\nenabled=1;yes\n[monitor]\ninterval_ms=2s # slow\n",
		"appended":   "[sync]\nfolder=/old\nenabled=false\n[monitor]\ninterval_ms=2000\n[sync]\nfolder=“~/My Files”\nenabled=true\n",
	} {
		got, err := Load(fileWith(t, text))
		require.NoError(t, err, name)
		assert.Equal(t, Config{Folder: "/home/jo/My Files", Enabled: true, Interval: 2 * time.Second}, got, name)
	}
}

func TestTheFolderIsOffUntilChosen(t *testing.T) {
	got, err := Load(fileWith(t, "") + ".missing")
	require.NoError(t, err)
	assert.Equal(t, Config{Folder: "/home/jo/OdinLink-Shared", Interval: time.Second}, got)

	got, err = Load(fileWith(t, "[sync]\nenable=true\n"))
	require.NoError(t, err)
	assert.False(t, got.Enabled)
	assert.Equal(t, []string{"[sync] enable"}, got.Unknown)
}

func TestWhatIsUnclearIsRefused(t *testing.T) {
	for text, message := range map[string]string{
		"enabled=true\n":                 "belongs under a line [sync]",
		"[sync]\nfolder=Shared\n":        "must start with / or ~/",
		"[sync]\nfolder=~/Take #2\n":     "put the path in quotes",
		"[sync]\nfolder=~/caf\xe9\n":     "not UTF-8",
		"[sync]\nenabled\n":              "enabled",
		"[monitor]\ninterval_ms=1.000\n": "not a whole number",
		"[monitor]\ninterval_ms=-5\n":    "not a whole number",
		"\xff\xfe[\x00s\x00":             "save it as UTF-8",
	} {
		_, err := Load(fileWith(t, text))
		assert.ErrorContains(t, err, message, "%q", text)
	}
}

func TestSaveKeepsTheRest(t *testing.T) {
	for _, folder := range []string{"/srv/plain", "/srv/Take #2", "/srv/a;b", "/srv/trailing ", "/srv/it's", `/srv/back\`} {
		path := fileWith(t, "# mine\n[ Sync ]\nenabled=no\n[monitor]\ninterval_ms=50\n[other]\nkey=1\n")
		require.NoError(t, Save(path, folder, true))
		got, err := Load(path)
		require.NoError(t, err)
		assert.Equal(t, Config{Folder: folder, Enabled: true, Interval: 50 * time.Millisecond, Unknown: []string{"[other] key"}}, got)
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Contains(t, string(text), "# mine")
	}
}
