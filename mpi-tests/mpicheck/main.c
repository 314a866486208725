/*
 * mpicheck runs data-checked suites on any MPI. After each one, rank 0 prints how many checked
 * bytes passed between ranks, for comparison with the transport's own counters.
 */
#include "check.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define LIMIT (256 << 20)

int rank, ranks, left, right;
int max_size = 1 << 20, repeats = 100, exact_sources;

static const struct suite {
	const char *name;
	void (*run)(void);
	const char *summary;
} suites[] = {
	{"p2p", check_point_to_point, "send modes, matching, probes, cancel, truncation"},
	{"rare", check_rare_calls, "a matched probe of a synchronous send; cancelling a send"},
	{"node", check_one_node, "MPI_COMM_TYPE_SHARED holds every rank"},
	{"coll", check_collectives, "collectives"},
	{"alltoall", check_all_to_all, "every rank to every other, then memory use"},
	{"rma", check_one_sided, "put, get and atomics under each kind of synchronisation"},
	{"backlog", check_backlog, "receives and a probe for messages behind REPEATS others"},
	{"replace", check_replace, "MPI_Get_accumulate returns the bytes that it replaces"},
	{"threads", check_threads, "MPI_THREAD_MULTIPLE"},
	{"waiter", check_waiter, "REPEATS messages pass a thread that is blocked in MPI_Recv"},
	{"huge", check_huge, "one message of more than 2 GiB"},
	{"kill", check_killed_peer, "rank 1 dies; rank 0 must get an error, and aborts with 42"},
	{"sweep", measure_sweep, "latency and bandwidth by size"},
	{"unexpected", measure_unexpected, "the time to match REPEATS unexpected messages"},
	{"posted", measure_posted, "the time to match REPEATS posted receives"},
	{"time-allreduce", measure_allreduce, "the time of an MPI_Allreduce of MAX_BYTES"},
	{"time-alltoall", measure_alltoall, "the time of an MPI_Alltoall of MAX_BYTES a pair"},
	{"time-exchange", measure_exchange, "the rate of REPEATS messages between all pairs"},
	{"time-incast", measure_incast, "the rate and fairness of REPEATS from each rank to 0"},
};

static _Noreturn void usage(const char *problem, const char *word)
{
	fprintf(stderr, "mpicheck: %s%s\n", problem, word);
	fprintf(stderr, "usage: mpicheck [-e] [-m MAX_BYTES] [-n REPEATS] SUITE...\n");
	for (size_t i = 0; i < COUNT(suites); i++)
		fprintf(stderr, "  %-14s %s\n", suites[i].name, suites[i].summary);
	exit(2);
}

static const struct suite *find_suite(const char *name)
{
	for (size_t i = 0; i < COUNT(suites); i++)
		if (!strcasecmp(name, suites[i].name))
			return &suites[i];
	usage("no such suite: ", name);
}

static int parse_amount(const char *text)
{
	char *unit;
	long amount = strtol(text, &unit, 10);
	int shift = !strcasecmp(unit, "k") ? 10 : !strcasecmp(unit, "m") ? 20 : 0;

	if ((*unit && !shift) || amount < 1 || amount > LIMIT >> shift)
		usage("not a number from 1 to 256M: ", text);
	return amount << shift;
}

static void run(const struct suite *suite)
{
	uint64_t before = received_bytes(), own, sum;

	suite->run();
	own = received_bytes() - before;
	MPI_Reduce(&own, &sum, 1, MPI_UINT64_T, MPI_SUM, 0, WORLD);
	if (rank == 0)
		printf("ok %s: %" PRIu64 " bytes checked\n", suite->name, sum);
	MPI_Barrier(WORLD);
}

int main(int argc, char **argv)
{
	int option, wanted = MPI_THREAD_SINGLE, provided;

	while ((option = getopt(argc, argv, "em:n:")) != -1) {
		if (option == '?')
			usage("bad option", "");
		if (option == 'e')
			exact_sources = 1;
		else
			*(option == 'm' ? &max_size : &repeats) = parse_amount(optarg);
	}
	int first = optind;

	if (first == argc)
		usage("name a suite", "");
	for (int i = first; i < argc; i++) {
		const struct suite *suite = find_suite(argv[i]);

		if (suite->run == check_threads || suite->run == check_waiter)
			wanted = MPI_THREAD_MULTIPLE;
	}

	setlinebuf(stdout);
	MPI_Init_thread(NULL, NULL, wanted, &provided);
	MPI_Comm_rank(WORLD, &rank);
	MPI_Comm_size(WORLD, &ranks);
	CHECK(provided >= wanted);
	CHECK(ranks >= 2);
	left = (rank + ranks - 1) % ranks;
	right = (rank + 1) % ranks;

	for (int i = first; i < argc; i++)
		run(find_suite(argv[i]));
	MPI_Finalize();
	return 0;
}
