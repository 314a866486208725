// Package ofi is the libfabric provider. It translates libfabric's objects and calls to package
// fabric, and is reached through front/provider.c, which is all that libfabric itself loads.
//
// Each object has a C half, which the application points to and which holds the tables, and a Go
// half, found by an index in the C half. A call from C into Go costs about as much as a message
// over shared memory, so the data path saves crossings:
//
//   - A send is one crossing, with one argument.
//   - Completions go into a ring in C memory, and counters live there. Readers cross only to make
//     progress.
//   - Under FI_THREAD_DOMAIN with FI_PROGRESS_MANUAL, small receives queue in C until the next
//     crossing. The first makes the queue need no lock. The second is the application's promise to
//     call again, since the progress thread cannot see them.
//   - Go never calls C on the data path.
//
// Locks are taken in this order: a domain's, an address vector's edits, the core's endpoint lock,
// then those of the queues and of an address vector's table. Complete runs under the core's lock.
package ofi
