//go:build release

package main

import "errors"

func newGPUMemory([]byte) (memory, error) { return nil, errors.ErrUnsupported }
