package peer

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"odl/internal/desktop/folder"
	"odl/internal/desktop/sysinfo"
)

// maxAnswer bounds an answer in JSON. It has room for a directory of about a million files.
const maxAnswer = 128 << 20

// Client is a paired host. It is that host's folder.Side.
type Client struct {
	Host      string
	Key       Key
	transport *http.Transport
}

// NewClient returns a client that talks only to the holder of key. dial connects to the host's daemon.
func NewClient(self Identity, host string, key Key, dial func(context.Context) (net.Conn, error)) *Client {
	return &Client{Host: host, Key: key, transport: &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
			defer cancel()
			return dial(ctx)
		},
		TLSClientConfig: &tls.Config{
			MinVersion:   tls.VersionTLS13,
			Certificates: []tls.Certificate{self.certificate},
			// No authority signs the certificate. VerifyConnection compares its key instead.
			InsecureSkipVerify: true,
			VerifyConnection: func(state tls.ConnectionState) error {
				if shown := keyOf(state.PeerCertificates[0]); shown != key {
					return folder.Unavailable.Errorf("%s shows the key %s, but was paired with %s", host, shown, key)
				}
				return nil
			},
		},
		TLSHandshakeTimeout:    handshakeTimeout,
		IdleConnTimeout:        idleTimeout / 2,
		MaxIdleConnsPerHost:    folder.Parallel + 1,
		MaxResponseHeaderBytes: maxHeader,
		DisableCompression:     true,
	}}
}

// Close drops the connections that are not in use.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

func (c *Client) post(ctx context.Context, operation string, asked request, body io.Reader) (*http.Response, error) {
	arguments, err := json.Marshal(asked)
	if err != nil {
		return nil, err
	}
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://daemon"+prefix+operation, body)
	if err != nil {
		return nil, err
	}
	r.Header.Set(requestHeader, string(arguments))
	if operation != "remove" {
		r.Header["Idempotency-Key"] = nil // has the transport try again if a kept connection turns out dead
	}
	response, err := c.transport.RoundTrip(r)
	if _, ours := errors.AsType[*folder.Error](err); ours {
		return nil, err
	}
	if err != nil {
		return nil, folder.Interrupted.Errorf("the daemon on %s does not answer: %v", c.Host, err)
	}
	response.Body = linkReader{response.Body}
	if response.StatusCode == http.StatusOK {
		return response, nil
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusConflict {
		return nil, folder.Unavailable.Errorf("%s answers with status %d: install one release on both hosts", c.Host, response.StatusCode)
	}
	return nil, c.readError(response.Body)
}

func (c *Client) readError(text io.Reader) error {
	var failure folder.Error
	if err := c.decode(text, &failure); err != nil {
		return err
	}
	return failure.Cause.Known().Errorf("%s: %s", c.Host, failure.Message)
}

func (c *Client) decode(from io.Reader, answer any) error {
	text, err := io.ReadAll(io.LimitReader(from, maxAnswer))
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, answer); err != nil {
		return folder.Failed.Errorf("%s gave a bad answer: %v", c.Host, err)
	}
	return nil
}

func call[T any](ctx context.Context, c *Client, operation string, asked request, body io.Reader) (answer T, err error) {
	response, err := c.post(ctx, operation, asked, body)
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	err = c.decode(response.Body, &answer)
	return answer, err
}

// System describes the host.
func (c *Client) System(ctx context.Context) (sysinfo.System, error) {
	return call[sysinfo.System](ctx, c, "system", at(folder.Top), nil)
}

// Stat implements folder.Side.
func (c *Client) Stat(ctx context.Context, p folder.Path) (folder.Entry, error) {
	entry, err := call[folder.Entry](ctx, c, "stat", at(p), nil)
	if err == nil && entry.Path != p {
		return folder.Entry{}, folder.InvalidPath.Errorf("%s describes %q in place of %q", c.Host, entry.Path, p)
	}
	return entry, err
}

// List implements folder.Side.
func (c *Client) List(ctx context.Context, p folder.Path) ([]folder.Entry, error) {
	entries, err := call[[]folder.Entry](ctx, c, "list", at(p), nil)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if entry.Path.Dir() != p || entry.Path == p || entry.Path == "" {
			return nil, folder.InvalidPath.Errorf("%s lists %q, which is not in %q", c.Host, entry.Path, p)
		}
	}
	return entries, nil
}

// Sum implements folder.Side.
func (c *Client) Sum(ctx context.Context, file folder.Entry) (string, error) {
	return call[string](ctx, c, "sum", request{Entry: file}, nil)
}

// Prepare implements folder.Side.
func (c *Client) Prepare(ctx context.Context, entry folder.Entry) (folder.Holding, error) {
	return call[folder.Holding](ctx, c, "prepare", request{Entry: entry}, nil)
}

// Receive implements folder.Side.
func (c *Client) Receive(ctx context.Context, file folder.Entry, offset int64, from io.Reader) (folder.Path, error) {
	return call[folder.Path](ctx, c, "receive", request{file, offset}, io.NopCloser(from))
}

// Remove has the host remove its copy of a file. It does so once it has checked ours.
func (c *Client) Remove(ctx context.Context, p folder.Path) error {
	_, err := call[any](ctx, c, "remove", at(p), nil)
	return err
}

// Send implements folder.Side.
func (c *Client) Send(ctx context.Context, file folder.Entry, offset int64) (io.ReadCloser, error) {
	response, err := c.post(ctx, "send", request{file, offset}, nil)
	if err != nil {
		return nil, err
	}
	return download{c, response}, nil
}

// download is a file's bytes, which end in the sender's error if it had one.
type download struct {
	client   *Client
	response *http.Response
}

func (d download) Read(buffer []byte) (int, error) {
	n, err := d.response.Body.Read(buffer)
	if errors.Is(err, io.EOF) {
		if text, _ := url.PathUnescape(d.response.Trailer.Get(errorTrailer)); text != "" {
			err = d.client.readError(strings.NewReader(text))
		}
	}
	return n, err
}

func (d download) Close() error { return d.response.Body.Close() }
