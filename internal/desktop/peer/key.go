package peer

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base32"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"
)

// keyBytes is how much of a public key's SHA-256 a Key holds. It makes 24 characters.
const keyBytes = 15

// keyEncoding is Crockford's, which leaves out the letters that look like digits.
var keyEncoding = base32.NewEncoding("0123456789ABCDEFGHJKMNPQRSTVWXYZ")

// Key is the fingerprint by which people name a daemon's public key. It is no secret.
type Key string

// ParseKey reads a key in any case, with or without its hyphens.
func ParseKey(text string) (Key, error) {
	letters := strings.NewReplacer("-", "", "O", "0", "I", "1", "L", "1").Replace(strings.ToUpper(text))
	raw, err := keyEncoding.DecodeString(strings.Join(strings.Fields(letters), ""))
	if err != nil || len(raw) != keyBytes {
		return "", fmt.Errorf("%q is not a key: `odl_tb5_daemon key` on the other host prints six groups of four characters", text)
	}
	return formatKey(raw), nil
}

func formatKey(raw []byte) Key {
	var groups []string
	for group := range slices.Chunk([]byte(keyEncoding.EncodeToString(raw)), 4) {
		groups = append(groups, string(group))
	}
	return Key(strings.Join(groups, "-"))
}

func keyOf(certificate *x509.Certificate) Key {
	sum := sha256.Sum256(certificate.RawSubjectPublicKeyInfo)
	return formatKey(sum[:keyBytes])
}

// Identity is this daemon's private key, with a certificate that only carries the public one.
type Identity struct{ certificate tls.Certificate }

// Key returns what other hosts pair with.
func (i Identity) Key() Key { return keyOf(i.certificate.Leaf) }

// LoadIdentity reads a PEM file, which it first makes if there is none.
func LoadIdentity(path string) (Identity, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if text, err = newIdentity(); err == nil {
			err = renameio.WriteFile(path, text, 0o600, renameio.WithTempDir(filepath.Dir(path)))
		}
	}
	if err != nil {
		return Identity{}, fmt.Errorf("this host's key: %w", err)
	}
	certificate, err := tls.X509KeyPair(text, text)
	if err != nil {
		return Identity{}, fmt.Errorf("%s is damaged (%w): remove it to get a new key, and pair again", path, err)
	}
	return Identity{certificate}, nil
}

func newIdentity() ([]byte, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	template := new(x509.Certificate)
	certificate, errCertificate := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, errKey := x509.MarshalPKCS8PrivateKey(private)
	return slices.Concat(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
	), errors.Join(errCertificate, errKey)
}
