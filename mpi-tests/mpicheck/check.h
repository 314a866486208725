/* What the suites of mpicheck share. Any wrong byte aborts the job. */
#ifndef MPICHECK_CHECK_H
#define MPICHECK_CHECK_H

#include <mpi.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define WORLD MPI_COMM_WORLD

extern int rank, ranks;
/* This rank's neighbours in the ring of all ranks. */
extern int left, right;
/* The options: the longest message, and how often to repeat what is repeated. */
extern int max_size, repeats;
/* Another option, for an MPI whose wildcard is broken: always name the source. */
extern int exact_sources;
#define ANY_SOURCE_OR(source) (exact_sources ? (source) : MPI_ANY_SOURCE)

#define CHECK(condition)                                                                           \
	do {                                                                                       \
		if (!(condition))                                                                  \
			fail("%s:%d: %s is false", __FILE__, __LINE__, #condition);                \
	} while (0)

_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Returns zeroed memory. */
void *allocate(size_t size);

/* Writes bytes that depend on their offset, on the rank that they come from and on a label. */
void fill(void *buffer, size_t size, int source, unsigned label);

/* Fails unless the buffer holds what fill wrote with the same arguments. */
void verify(const void *buffer, size_t size, int source, unsigned label);

/* Verifies, and counts the bytes as having crossed the transport if they are another rank's. */
void received(const void *buffer, size_t size, int source, unsigned label);

uint64_t received_bytes(void);

/*
 * Steps through sizes up to max_size: each power of two with its two neighbours, which is where
 * protocols change. Start from 0; the result is negative at the end.
 */
int next_size(int size);

void check_point_to_point(void);
void check_rare_calls(void);
void check_one_node(void);
void check_collectives(void);
void check_all_to_all(void);
void check_one_sided(void);
void check_backlog(void);
void check_replace(void);
void check_threads(void);
void check_waiter(void);
void check_huge(void);
void check_killed_peer(void);
void measure_sweep(void);
void measure_unexpected(void);
void measure_posted(void);
void measure_allreduce(void);
void measure_alltoall(void);
void measure_exchange(void);
void measure_incast(void);

#endif
