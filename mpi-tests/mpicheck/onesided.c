#include "check.h"

#include <stdlib.h>

#define ELEMENTS 300

/* On one host, Open MPI 4's osc/rdma follows a null handle when a rank swaps in its own memory. */
#if defined(OMPI_MAJOR_VERSION) && OMPI_MAJOR_VERSION == 4
#define CANNOT_SWAP_OWN_WINDOW 1
#else
#define CANNOT_SWAP_OWN_WINDOW 0
#endif

/* The window of the atomic tests. */
struct cells {
	int64_t counter, lock, guarded;
	int64_t sums[ELEMENTS];
	double reals[ELEMENTS];
};

#define CELL(field) offsetof(struct cells, field)

typedef void (*checker)(const void *, size_t, int, unsigned);

static void with_fences(MPI_Win window, char *exposed, char *local, int size, checker check)
{
	fill(local, size, rank, size);
	MPI_Win_fence(0, window);
	MPI_Put(local, size, MPI_BYTE, right, max_size - size, size, MPI_BYTE, window);
	MPI_Win_fence(0, window);
	check(exposed + max_size - size, size, left, size);

	fill(exposed, size, rank, size + 1);
	MPI_Win_fence(0, window);
	MPI_Get(local, size, MPI_BYTE, left, 0, size, MPI_BYTE, window);
	MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
	check(local, size, left, size + 1);
}

static MPI_Group group_of(int member)
{
	MPI_Group world, group;

	MPI_Comm_group(WORLD, &world);
	MPI_Group_incl(world, 1, &member, &group);
	MPI_Group_free(&world);
	return group;
}

static void with_groups(MPI_Win window, char *exposed, char *local, int size, checker check)
{
	MPI_Group origin = group_of(left), target = group_of(right);

	fill(local, size, rank, size + 2);
	MPI_Win_post(origin, 0, window);
	MPI_Win_start(target, 0, window);
	MPI_Put(local, size, MPI_BYTE, right, 0, size, MPI_BYTE, window);
	MPI_Win_complete(window);
	MPI_Win_wait(window);
	check(exposed, size, left, size + 2);
	MPI_Group_free(&origin);
	MPI_Group_free(&target);
}

/* After the flush the data must be at the target, where the get finds it. */
static void with_locks(MPI_Win window, char *exposed, char *local, int size, checker check)
{
	MPI_Barrier(WORLD);
	fill(local, size, rank, size + 3);
	MPI_Win_lock(MPI_LOCK_EXCLUSIVE, right, 0, window);
	MPI_Put(local, size, MPI_BYTE, right, 0, size, MPI_BYTE, window);
	MPI_Win_flush(right, window);
	fill(local, size, rank, 0);
	MPI_Get(local, size, MPI_BYTE, right, 0, size, MPI_BYTE, window);
	MPI_Win_unlock(right, window);
	verify(local, size, rank, size + 3);

	MPI_Barrier(WORLD);
	MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, window);
	check(exposed, size, left, size + 3);
	MPI_Win_unlock(rank, window);
	MPI_Barrier(WORLD);
}

static void transfers(MPI_Win window, char *exposed, int divisor, checker check)
{
	char *local = allocate(max_size);

	for (int size = max_size; size > 0; size /= divisor) {
		with_fences(window, exposed, local, size, check);
		with_groups(window, exposed, local, size, check);
		with_locks(window, exposed, local, size, check);
	}
	free(local);
	MPI_Win_free(&window);
}

/* Between them the ranks must draw each ticket once. */
static void draw_tickets(MPI_Win window, int each)
{
	int64_t one = 1, ticket, own = 0, sum, all = (int64_t)each * ranks;

	for (int i = 0; i < each; i++) {
		MPI_Fetch_and_op(&one, &ticket, MPI_INT64_T, 0, CELL(counter), MPI_SUM, window);
		MPI_Win_flush(0, window);
		own += ticket;
	}
	MPI_Allreduce(&own, &sum, 1, MPI_INT64_T, MPI_SUM, WORLD);
	CHECK(sum == all * (all - 1) / 2);
}

static int64_t swap_lock(MPI_Win window, int64_t from, int64_t to)
{
	int64_t found;

	MPI_Compare_and_swap(&to, &from, &found, MPI_INT64_T, 0, CELL(lock), window);
	MPI_Win_flush(0, window);
	return found;
}

/* A plain get and put, made safe only by a lock built on compare-and-swap. */
static void increment_under_lock(MPI_Win window)
{
	int64_t value;
	int found;

	/* Swaps in its own memory may not make rank 0 serve the holder's release. A probe does. */
	while (swap_lock(window, 0, rank + 1) != 0)
		MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &found, MPI_STATUS_IGNORE);
	MPI_Get(&value, 1, MPI_INT64_T, 0, CELL(guarded), 1, MPI_INT64_T, window);
	MPI_Win_flush(0, window);
	value++;
	MPI_Put(&value, 1, MPI_INT64_T, 0, CELL(guarded), 1, MPI_INT64_T, window);
	MPI_Win_flush(0, window);
	CHECK(swap_lock(window, rank + 1, 0) == rank + 1);
}

static void accumulate(MPI_Win window)
{
	struct cells terms, result;

	for (int i = 0; i < ELEMENTS; i++) {
		terms.sums[i] = (rank + 1) * i;
		terms.reals[i] = rank + i / 4.0;
	}
	for (int target = 0; target < ranks; target++) {
		MPI_Accumulate(terms.sums, ELEMENTS, MPI_INT64_T, target, CELL(sums), ELEMENTS,
			       MPI_INT64_T, MPI_SUM, window);
		MPI_Accumulate(terms.reals, ELEMENTS, MPI_DOUBLE, target, CELL(reals), ELEMENTS,
			       MPI_DOUBLE, MPI_MAX, window);
	}
	MPI_Win_flush_all(window);
	MPI_Barrier(WORLD);
	MPI_Get_accumulate(NULL, 0, MPI_INT64_T, result.sums, ELEMENTS, MPI_INT64_T, right,
			   CELL(sums), ELEMENTS, MPI_INT64_T, MPI_NO_OP, window);
	MPI_Get(result.reals, ELEMENTS, MPI_DOUBLE, right, CELL(reals), ELEMENTS, MPI_DOUBLE,
		window);
	MPI_Win_flush(right, window);
	for (int i = 0; i < ELEMENTS; i++) {
		CHECK(result.sums[i] == ranks * (ranks + 1) / 2 * i);
		CHECK(result.reals[i] == ranks - 1 + i / 4.0);
	}
}

static void atomics(MPI_Win window, struct cells *cells, int first_contender)
{
	const int tickets = MAX(repeats / 5, 1), increments = MAX(repeats / 30, 1);

	*cells = (struct cells){0};
	MPI_Barrier(WORLD);
	MPI_Win_lock_all(0, window);
	draw_tickets(window, tickets);
	for (int i = 0; rank >= first_contender && i < increments; i++)
		increment_under_lock(window);
	accumulate(window);
	MPI_Win_sync(window);
	if (rank == 0) {
		CHECK(cells->counter == tickets * ranks);
		CHECK(cells->guarded == increments * (ranks - first_contender));
	}
	MPI_Win_unlock_all(window);
	MPI_Win_free(&window);
}

void check_one_sided(void)
{
	char *exposed = allocate(max_size);
	struct cells *cells = allocate(sizeof(*cells));
	MPI_Win window;

	MPI_Win_create(exposed, max_size, 1, MPI_INFO_NULL, WORLD, &window);
	transfers(window, exposed, 13, received);
	MPI_Win_create(cells, sizeof(*cells), 1, MPI_INFO_NULL, WORLD, &window);
	atomics(window, cells, CANNOT_SWAP_OWN_WINDOW);
	free(exposed);
	free(cells);

	/* An MPI may map such windows into its neighbours, so these bytes are not counted. */
	MPI_Win_allocate(max_size, 1, MPI_INFO_NULL, WORLD, &exposed, &window);
	transfers(window, exposed, 1000, verify);
	MPI_Win_allocate(sizeof(*cells), 1, MPI_INFO_NULL, WORLD, &cells, &window);
	atomics(window, cells, 0);
}
