package peer

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"odl/internal/desktop/folder"
)

// These tests give each end what a daemon would refuse to send. They use loopback TCP in place of a cable.

func identity(t *testing.T) Identity {
	made, err := LoadIdentity(t.TempDir() + "/key.pem")
	require.NoError(t, err)
	return made
}

// newFolder returns an empty folder, beside a file called secret.
func newFolder(t *testing.T) *folder.Folder {
	outer := t.TempDir()
	require.NoError(t, os.Mkdir(outer+"/shared", 0o755))
	require.NoError(t, os.WriteFile(outer+"/secret", []byte("secret"), 0o644))
	return &folder.Folder{Dir: outer + "/shared", Moved: new(atomic.Uint64), Arrived: func(folder.Entry, folder.Path) {}}
}

func connect(t *testing.T, handler http.Handler) *Client {
	theirs, server := identity(t), httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{theirs.certificate}, ClientAuth: tls.RequireAnyClientCert}
	server.StartTLS()
	t.Cleanup(server.Close)
	return NewClient(identity(t), "other", theirs.Key(), func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", server.Listener.Addr().String())
	})
}

func serve(t *testing.T, shared *folder.Folder) *Client {
	return connect(t, &Server{
		Paired: func(Key) *Client { return new(Client) },
		Folder: func() (*folder.Folder, error) { return shared, nil },
	})
}

func glob(t *testing.T, pattern string) []string {
	names, err := filepath.Glob(pattern)
	require.NoError(t, err)
	return names
}

func TestTheServerChecksEveryPath(t *testing.T) {
	shared := newFolder(t)
	client, outer := serve(t, shared), filepath.Dir(shared.Dir)
	require.NoError(t, os.Symlink("..", shared.Dir+"/up"))
	for _, operation := range []string{"stat", "list", "sum", "send", "prepare", "receive", "remove"} {
		for _, path := range []string{"..", "../secret", "../new", outer + "/secret", "up/secret", "up/new", "a\x00b", ".odl-parts/x"} {
			file := folder.Entry{Path: folder.Path(path), Kind: folder.File, Size: 6}
			_, err := call[any](t.Context(), client, operation, request{Entry: file}, strings.NewReader("change"))
			assert.Equal(t, folder.InvalidPath, folder.CauseOf(err), "%s %q: %v", operation, path, err)
		}
	}
	assert.Equal(t, []string{outer + "/secret", shared.Dir}, glob(t, outer+"/*"))
	assert.Equal(t, []string{shared.Dir + "/up"}, glob(t, shared.Dir+"/*"))
}

func TestTheClientChecksEveryListing(t *testing.T) {
	for _, path := range []string{"..%2Fnew", "%2Fnew", ".", "", "elsewhere%2Fnew", ".odl-parts", "%zz"} {
		client := connect(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			answer := `{"path": ".", "kind": "directory"}`
			if r.URL.Path == prefix+"list" {
				answer = fmt.Sprintf(`[{"path": %q, "kind": "directory"}]`, path)
			}
			_, err := io.WriteString(w, answer)
			assert.NoError(t, err)
		}))
		ours := newFolder(t)
		_, err := (&folder.Transfer{From: client, To: ours}).Run(t.Context(), folder.Top)
		assert.ErrorContains(t, err, "other ", path)
		assert.Empty(t, glob(t, ours.Dir+"/*"), path)
		assert.Len(t, glob(t, filepath.Dir(ours.Dir)+"/*"), 2, path)
	}
}

func TestADamagedPartIsFetchedAgain(t *testing.T) {
	ours, theirs := newFolder(t), newFolder(t)
	require.NoError(t, os.WriteFile(theirs.Dir+"/file", []byte("right bytes"), 0o644))
	client := serve(t, theirs)
	file, err := client.Stat(t.Context(), "file")
	require.NoError(t, err)
	_, err = ours.Receive(t.Context(), file, 0, io.MultiReader(strings.NewReader("wrong"), iotest.ErrReader(folder.Interrupted.Errorf("unplugged"))))
	require.ErrorContains(t, err, "unplugged")
	require.Len(t, glob(t, ours.Dir+"/.odl-parts/v1-*"), 1)
	require.NoFileExists(t, ours.Dir+"/file")

	_, err = (&folder.Transfer{From: client, To: ours}).Run(t.Context(), "file")
	require.NoError(t, err)
	arrived, err := os.ReadFile(ours.Dir + "/file")
	require.NoError(t, err)
	assert.Equal(t, "right bytes", string(arrived))
}

func TestTwoHostsWithOneDirectoryKeepTheFile(t *testing.T) {
	shared := newFolder(t)
	require.NoError(t, os.WriteFile(shared.Dir+"/file", []byte("only"), 0o644))
	assert.Equal(t, folder.OnlyCopy, folder.CauseOf(shared.Remove(t.Context(), "file", serve(t, shared))))
	assert.Equal(t, []string{shared.Dir + "/file"}, glob(t, shared.Dir+"/*"))
}
