/* Several threads of each rank are in the MPI at once. */
#include "check.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#define THREADS 3

struct worker {
	pthread_t thread;
	int tag;
	MPI_Comm own;
};

/* Yields, because threads outnumber cores and some MPIs spin for a whole time slice in MPI_Wait. */
static void finish(MPI_Request *request)
{
	int done;

	while (MPI_Test(request, &done, MPI_STATUS_IGNORE), !done)
		sched_yield();
}

static void *work(void *argument)
{
	const struct worker *worker = argument;
	char *out = allocate(max_size), *in = allocate(max_size);
	int sum, term = rank + worker->tag;

	for (int i = 0; i < MAX(repeats / 2, 1); i++) {
		int size = max_size >> (i * 5 + worker->tag) % 21;
		unsigned label = i * THREADS + worker->tag;
		MPI_Request send, receive;

		fill(out, size, rank, label);
		MPI_Irecv(in, size, MPI_BYTE, left, worker->tag, WORLD, &receive);
		MPI_Isend(out, size, MPI_BYTE, right, worker->tag, WORLD, &send);
		finish(&receive);
		finish(&send);
		received(in, size, left, label);
	}

	/* Blocking calls, so that one thread's polling completes another's request. */
	MPI_Allreduce(&term, &sum, 1, MPI_INT, MPI_SUM, worker->own);
	CHECK(sum == ranks * (ranks - 1) / 2 + ranks * worker->tag);
	fill(out, max_size, rank, worker->tag);
	MPI_Sendrecv(out, max_size, MPI_BYTE, right, 0, in, max_size, MPI_BYTE, ANY_SOURCE_OR(left),
		     0, worker->own, MPI_STATUS_IGNORE);
	received(in, max_size, left, worker->tag);
	free(out);
	free(in);
	return NULL;
}

void check_threads(void)
{
	struct worker workers[THREADS];

	for (int i = 0; i < THREADS; i++) {
		workers[i].tag = i;
		MPI_Comm_dup(WORLD, &workers[i].own);
	}
	for (int i = 0; i < THREADS; i++)
		CHECK(!pthread_create(&workers[i].thread, NULL, work, &workers[i]));
	for (int i = 0; i < THREADS; i++)
		CHECK(!pthread_join(workers[i].thread, NULL));
	for (int i = 0; i < THREADS; i++)
		MPI_Comm_free(&workers[i].own);
}

#define LAST_TAG 1

static void *await_last(void *in)
{
	MPI_Recv(in, max_size, MPI_BYTE, left, LAST_TAG, WORLD, MPI_STATUS_IGNORE);
	received(in, max_size, left, LAST_TAG);
	return NULL;
}

/*
 * A thread blocks in MPI_Recv until the main thread's messages have passed. The MPI may poll for it
 * under a spin lock that the main thread needs, so bind each rank to one core.
 */
void check_waiter(void)
{
	char *out = allocate(max_size), *in = allocate(max_size), *last = allocate(max_size);
	pthread_t waiter;

	CHECK(!pthread_create(&waiter, NULL, await_last, last));
	for (int i = 0; i < repeats; i++) {
		/* The waiter has the core meanwhile. */
		usleep(1000);
		fill(out, max_size, rank, i);
		MPI_Sendrecv(out, max_size, MPI_BYTE, right, 0, in, max_size, MPI_BYTE, left, 0,
			     WORLD, MPI_STATUS_IGNORE);
		received(in, max_size, left, i);
	}
	fill(out, max_size, rank, LAST_TAG);
	MPI_Send(out, max_size, MPI_BYTE, right, LAST_TAG, WORLD);
	CHECK(!pthread_join(waiter, NULL));
	free(out);
	free(in);
	free(last);
}
