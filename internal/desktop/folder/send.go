package folder

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"

	"github.com/cespare/xxhash/v2"
)

// BufferSize is how much of a file is best moved at once.
const BufferSize = 256 << 10

// Send returns a file's bytes from an offset on, and then the XXH64 of the whole file. TLS guards the
// bytes on their way, so this check is for the part that the receiver kept from an earlier attempt.
func (f *Folder) Send(ctx context.Context, file Entry, offset int64) (io.ReadCloser, error) {
	if err := checkOffset(file, offset); err != nil {
		return nil, err
	}
	root, err := f.open(file.Path)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	opened, err := openFile(root, file)
	if err != nil {
		return nil, err
	}
	s := &sender{folder: f, file: file, opened: opened, left: file.Size - offset, hash: xxhash.New()}
	if err := copyExactly(ctx, s.hash, opened, file, offset); err != nil {
		return nil, errors.Join(err, opened.Close())
	}
	return s, nil
}

func checkOffset(file Entry, offset int64) error {
	if offset < 0 || offset > file.Size {
		return Failed.Errorf("%q has %d bytes, and so no offset %d", file.Path, file.Size, offset)
	}
	return nil
}

type sender struct {
	folder *Folder
	file   Entry
	opened *os.File
	left   int64
	hash   *xxhash.Digest
	// check is nil until all of the file has been read.
	check io.Reader
}

// Read returns only errors with a Cause, so that its caller can tell them from the link's.
func (s *sender) Read(buffer []byte) (int, error) {
	if s.left > 0 {
		n, err := s.opened.Read(buffer[:min(int64(len(buffer)), s.left)])
		if errors.Is(err, io.EOF) {
			return 0, errShort(s.file)
		}
		if err != nil {
			return 0, Failed.Errorf("%v", err)
		}
		s.left -= int64(n)
		s.folder.Moved.Add(uint64(n))
		return s.hash.Write(buffer[:n])
	}
	if s.check == nil {
		if err := checkUnchanged(s.opened, s.file); err != nil {
			return 0, Changed.Errorf("%v", err)
		}
		s.check = bytes.NewReader(s.hash.Sum(nil))
	}
	return s.check.Read(buffer)
}

func (s *sender) Close() error { return s.opened.Close() }

func errShort(file Entry) error {
	return Changed.Errorf("%q ended before its %d bytes", file.Path, file.Size)
}

// copyExactly copies count bytes of a file, unless ctx ends first.
func copyExactly(ctx context.Context, to io.Writer, from io.Reader, file Entry, count int64) error {
	buffer := make([]byte, min(count, BufferSize))
	for count > 0 {
		if ctx.Err() != nil {
			return Interrupted.Errorf("%v", context.Cause(ctx))
		}
		n, readErr := io.ReadFull(from, buffer[:min(count, BufferSize)])
		if _, err := to.Write(buffer[:n]); err != nil {
			return err
		}
		if errors.Is(readErr, io.EOF) || errors.Is(readErr, io.ErrUnexpectedEOF) {
			return errShort(file)
		}
		if readErr != nil {
			return readErr
		}
		count -= int64(n)
	}
	return nil
}
