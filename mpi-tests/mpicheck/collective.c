#include "check.h"

#include <stdio.h>
#include <stdlib.h>

static void broadcast(char *buffer, int size, int root)
{
	if (rank == root)
		fill(buffer, size, root, size);
	MPI_Bcast(buffer, size, MPI_BYTE, root, WORLD);
	received(buffer, size, root, size);
}

static void gather_and_scatter(char *own, char *all, size_t size, int root)
{
	fill(own, size, rank, 1);
	MPI_Allgather(own, size, MPI_BYTE, all, size, MPI_BYTE, WORLD);
	for (int i = 0; i < ranks; i++)
		received(all + i * size, size, i, 1);

	fill(own, size, rank, 2);
	MPI_Gather(own, size, MPI_BYTE, all, size, MPI_BYTE, root, WORLD);
	for (int i = 0; rank == root && i < ranks; i++) {
		received(all + i * size, size, i, 2);
		fill(all + i * size, size, root, 3 + i);
	}
	MPI_Scatter(all, size, MPI_BYTE, own, size, MPI_BYTE, root, WORLD);
	received(own, size, root, 3 + rank);
}

static void all_to_all(char *out, char *in, size_t size)
{
	for (int i = 0; i < ranks; i++)
		fill(out + i * size, size, rank, size + i);
	MPI_Alltoall(out, size, MPI_BYTE, in, size, MPI_BYTE, WORLD);
	for (int i = 0; i < ranks; i++)
		received(in + i * size, size, i, size + rank);
}

/* Rank r gives (r + 1) * (i + 1) as element i, so a sum tells how many ranks it covers. */
static void expect_sums(int64_t *sums, int count, int64_t covered)
{
	for (int i = 0; i < count; i++) {
		CHECK(sums[i] == covered * (covered + 1) / 2 * (i + 1));
		sums[i] = 0;
	}
}

static void reductions(int count, int root)
{
	int64_t *terms = allocate(count * sizeof(*terms)), *sums = allocate(count * sizeof(*sums));
	MPI_Request request;

	for (int i = 0; i < count; i++)
		terms[i] = (int64_t)(rank + 1) * (i + 1);
	MPI_Allreduce(terms, sums, count, MPI_INT64_T, MPI_SUM, WORLD);
	expect_sums(sums, count, ranks);
	MPI_Reduce(terms, sums, count, MPI_INT64_T, MPI_SUM, root, WORLD);
	if (rank == root)
		expect_sums(sums, count, ranks);
	MPI_Scan(terms, sums, count, MPI_INT64_T, MPI_SUM, WORLD);
	expect_sums(sums, count, rank + 1);
	MPI_Iallreduce(terms, sums, count, MPI_INT64_T, MPI_SUM, WORLD, &request);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	expect_sums(sums, count, ranks);
	free(terms);
	free(sums);
}

/* Two communicators with a broadcast in flight on each must not see each other's data. */
static void communicators(char *first, char *second, int size)
{
	int root_of_half = rank % 2;
	MPI_Request whole_done, half_done;
	MPI_Comm half;

	MPI_Comm_split(WORLD, rank % 2, rank, &half);
	fill(first, size, rank, 1);
	fill(second, size, rank, 2);
	MPI_Ibcast(first, size, MPI_BYTE, 0, WORLD, &whole_done);
	MPI_Ibcast(second, size, MPI_BYTE, 0, half, &half_done);
	MPI_Wait(&half_done, MPI_STATUS_IGNORE);
	MPI_Wait(&whole_done, MPI_STATUS_IGNORE);
	received(first, size, 0, 1);
	received(second, size, root_of_half, 2);
	MPI_Comm_free(&half);
}

void check_collectives(void)
{
	char *out = allocate((size_t)max_size * ranks), *in = allocate((size_t)max_size * ranks);
	int root = 0;

	for (int size = max_size; size > 0; size /= 13, root = (root + 1) % ranks) {
		broadcast(in, size, root);
		gather_and_scatter(out, in, size, root);
		all_to_all(out, in, size);
		reductions(MAX(size / 8, 1), root);
		communicators(out, in, size);
	}
	free(out);
	free(in);
}

/* The proportional set size shares each mapped page out among the processes that map it. */
static long memory_kib(void)
{
	FILE *file = fopen("/proc/self/smaps_rollup", "r");
	char line[128];
	long kib = -1;

	CHECK(file);
	while (kib < 0 && fgets(line, sizeof(line), file))
		sscanf(line, "Pss: %ld", &kib);
	fclose(file);
	return kib;
}

/* MPI_Alltoall may relay through other ranks, so each pair also talks directly. */
void check_all_to_all(void)
{
	char *out = allocate((size_t)max_size * ranks), *in = allocate((size_t)max_size * ranks);

	all_to_all(out, in, max_size);
	for (int step = 1; step < ranks; step++) {
		int to = (rank + step) % ranks, from = (rank + ranks - step) % ranks;

		fill(out, max_size, rank, to);
		MPI_Sendrecv(out, max_size, MPI_BYTE, to, 0, in, max_size, MPI_BYTE, from, 0, WORLD,
			     MPI_STATUS_IGNORE);
		received(in, max_size, from, rank);
	}
	free(out);
	free(in);
	MPI_Barrier(WORLD);

	long own = memory_kib(), largest;

	MPI_Reduce(&own, &largest, 1, MPI_LONG, MPI_MAX, 0, WORLD);
	if (rank == 0)
		printf("the largest of %d ranks uses %ld KiB (PSS)\n", ranks, largest);
}
