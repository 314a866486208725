// Package netconn gives byte streams between named hosts, with the interfaces of package net. It is
// behind package odl and the Python package.
//
// A stream is a connection of package socket with one lane, and each Write is one or more of its
// buffered messages. A listener has an endpoint of its own, and a process's dialled connections share one.
//
// A short piece is copied, so that Write returns at once. A long piece moves in place, from the writer's
// buffer into the reader's. Such a buffer is on loan to the core, as a region: see loan.go.
//
// The endpoint's mutex guards a station with its listener and connections.
// docs/internals/connections.md describes the protocol.
package netconn
