// Package stream is the C API of <odl_tb5/odl_tb5.h>: numbered mailboxes at each end of a cable.
//
// A handle is a public endpoint on one of a few fixed ports. It greets the same ports on the other
// host, and the handles that answer are its peers. Several processes may share a cable, each with
// streams of its own, so a handle tells its peers which streams it has open.
//
// A message for an open stream goes to the peer that has it. An early message, for a stream that
// nobody has, goes to every peer and is also kept for peers yet to come; once one of them opens
// the stream, the others are told to forget it. A receiver takes every message into its own memory
// without waiting for the program, so one stream never holds up another. A window for each
// destination stream bounds that memory and pushes back on the sender.
//
// The double-buffer calls are stream 0, which a handle claims with its first receive.
//
// One mutex guards a handle. The endpoint's handler may not call back into it, so it only queues
// completions; whoever holds the mutex acts on them, and a goroutine does when nobody is calling.
package stream
