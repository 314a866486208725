/* Timings between ranks 0 and 1. The data is checked outside the timed parts. */
#include "check.h"

#include <stdio.h>
#include <stdlib.h>

#define WINDOW 8

/* Returns the seconds one way. Rank 1 returns what it gets, so rank 0's check covers both ways. */
static double ping_pong(char *out, char *in, int size, int trips)
{
	double start = 0;

	fill(out, size, rank, size);
	for (int i = -trips / 10 - 1; i < trips; i++) {
		if (i == 0)
			start = MPI_Wtime();
		if (rank == 0)
			MPI_Send(out, size, MPI_BYTE, 1, 0, WORLD);
		MPI_Recv(in, size, MPI_BYTE, !rank, 0, WORLD, MPI_STATUS_IGNORE);
		if (rank == 1)
			MPI_Send(in, size, MPI_BYTE, 0, 0, WORLD);
	}
	double elapsed = MPI_Wtime() - start;

	received(in, size, 0, size);
	return elapsed / trips / 2;
}

/* Returns bytes a second. A window's time ends when the receiver says that it has it all. */
static double stream(char *buffers, size_t size, int windows)
{
	double elapsed = 0;

	for (int round = -1; round < windows; round++) {
		MPI_Request requests[WINDOW];
		MPI_Status statuses[WINDOW];

		for (int i = 0; i < WINDOW; i++) {
			if (rank == 0)
				fill(buffers + i * size, size, 0, round * WINDOW + i);
			else
				MPI_Irecv(buffers + i * size, size, MPI_BYTE, 0, 1, WORLD,
					  &requests[i]);
		}
		MPI_Barrier(WORLD);
		double start = MPI_Wtime();

		for (int i = 0; rank == 0 && i < WINDOW; i++)
			MPI_Isend(buffers + i * size, size, MPI_BYTE, 1, 1, WORLD, &requests[i]);
		MPI_Waitall(WINDOW, requests, statuses);
		MPI_Barrier(WORLD);
		if (round >= 0)
			elapsed += MPI_Wtime() - start;
		for (int i = 0; rank == 1 && i < WINDOW; i++)
			received(buffers + i * size, size, 0, round * WINDOW + i);
	}
	return (double)size * WINDOW * windows / elapsed;
}

void measure_sweep(void)
{
	char *buffers = allocate((size_t)max_size * WINDOW);

	CHECK(ranks == 2);
	if (rank == 0)
		printf("%10s %14s %16s\n", "bytes", "latency (us)", "bandwidth (MB/s)");
	for (int size = 1; size <= max_size; size *= 4) {
		int trips = MAX(repeats / (1 + size / 16384), 1);
		double latency = ping_pong(buffers, buffers + max_size, size, trips);
		double bandwidth = stream(buffers, size, MAX(trips / WINDOW, 1));

		if (rank == 0)
			printf("%10d %14.2f %16.1f\n", size, latency * 1e6, bandwidth / 1e6);
	}
	free(buffers);
}

/* Messages meet their receives in opposite orders: the worst case for a list. */
static void measure_matching(int unexpected)
{
	uint64_t *words = allocate(repeats * sizeof(*words));
	MPI_Request *requests = allocate(repeats * sizeof(MPI_Request));

	CHECK(ranks == 2);
	for (int i = 0; rank == 0 && i < repeats; i++)
		fill(&words[i], sizeof(*words), 0, i);
	MPI_Barrier(WORLD);
	double start = MPI_Wtime();

	for (int phase = 0; phase < 2; phase++) {
		int sending = phase != unexpected;

		for (int i = 0; sending && rank == 0 && i < repeats; i++)
			MPI_Isend(&words[i], 1, MPI_UINT64_T, 1, i, WORLD, &requests[i]);
		for (int i = repeats - 1; !sending && rank == 1 && i >= 0; i--)
			MPI_Irecv(&words[i], 1, MPI_UINT64_T, 0, i, WORLD, &requests[i]);
		MPI_Barrier(WORLD);
	}
	for (int i = 0; i < repeats; i++)
		MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
	double elapsed = MPI_Wtime() - start;

	for (int i = 0; rank == 1 && i < repeats; i++)
		received(&words[i], sizeof(*words), 0, i);
	if (rank == 1)
		printf("%d %.4f us a message\n", repeats, elapsed / repeats * 1e6);
	free(requests);
	free(words);
}

void measure_unexpected(void)
{
	measure_matching(1);
}

void measure_posted(void)
{
	measure_matching(0);
}
