// SPDX-License-Identifier: MIT
/* Checks of the ways in which a grant ends while its bytes move. All need a slow cable. */

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "grants.h"

#define SIZE	ODL_TB5_FETCH_MAX
/* What a source's memory holds once it is no longer granted. */
#define SECRET	0x5e

/* A grant of each host, and a fetch between them that has begun to land. */
struct flight {
	struct pair *pair;
	struct range source;
	struct range sink;
	struct odl_tb5_fetch fetch;
};

static struct flight take_off(struct pair *pair, uint8_t way)
{
	struct flight flight = { pair, source_open(pair, 0, SIZE), sink_open(pair, 0, SIZE), {} };

	flight.fetch = begin_landing(&flight.sink, &flight.source, way);
	return flight;
}

static struct odl_tb5_fetch await_report(struct flight *flight)
{
	return fetch_finish(&flight->pair->to, &flight->pair->to, &flight->fetch, NULL, 0);
}

static bool holds_secret(const struct range *range)
{
	return memmem(range->bytes, range->length, (uint8_t[8]){ [0 ... 7] = SECRET }, 8);
}

/* This and the others return false if the fetch was over too soon to prove anything. */
static bool revoke_sink(struct pair *pair, uint8_t way, uint32_t flags)
{
	struct flight flight = take_off(pair, way);
	bool under_way = range_revoke(&flight.sink, flags).landed[way] < SIZE;

	memset(flight.sink.bytes, CANARY, SIZE);
	expect(move_all(&flight.sink, &flight.source, way) == ODL_TB5_FETCH_REFUSED);
	flush_cable(pair);
	expect(range_is_blank(&flight.sink));
	if (flags & ODL_TB5_REVOKE_HOLD)
		range_revoke(&flight.sink, 0);
	range_unmap(&flight.sink);
	range_close(&flight.source);
	return under_way;
}

static bool revoke_source(struct pair *pair, uint8_t way)
{
	struct flight flight = take_off(pair, way);
	bool under_way = range_revoke(&flight.sink, ODL_TB5_REVOKE_KEEP).landed[way] < SIZE;
	static uint8_t granted[SIZE];

	memcpy(granted, flight.source.bytes, SIZE);
	range_revoke(&flight.source, 0);
	memset(flight.source.bytes, SECRET, SIZE);
	expect(!memcmp(flight.sink.bytes, granted, await_report(&flight).position));
	expect(move_all(&flight.sink, &flight.source, way) == ODL_TB5_FETCH_REFUSED);
	flush_cable(pair);
	expect(!holds_secret(&flight.sink));
	range_unmap(&flight.source);
	range_close(&flight.sink);
	return under_way;
}

void check_grants_revoke(int a, int b)
{
	struct pair pair = pair_open(a, b);

	for (int way = 0; way < ODL_TB5_WAYS; way++) {
		/* This flag is for sources, and must not shorten a sink's wait. */
		expect_in_some_try(revoke_sink(&pair, way, ODL_TB5_REVOKE_SETTLED));
		expect_in_some_try(revoke_sink(&pair, way, ODL_TB5_REVOKE_HOLD));
		expect_in_some_try(revoke_source(&pair, way));
	}
	await_nothing_pinned();
}

/* Each change leaves memory at the range's address. */
static void map_anew(const struct range *range)
{
	expect(!munmap(range->bytes, SIZE));
	expect(mmap(range->bytes, SIZE, PROT_READ | PROT_WRITE,
		    MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == range->bytes);
}

static void move_last_page_in(const struct range *range)
{
	void *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	void *last = range->bytes + SIZE - PAGE;

	expect(mremap(page, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, last) == last);
}

static void move_away_and_back(const struct range *range)
{
	void *away = mmap(NULL, SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	expect(mremap(range->bytes, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, away) == away);
	expect(mremap(away, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, range->bytes) == range->bytes);
}

static void protect(const struct range *range)
{
	expect(!mprotect(range->bytes, SIZE, PROT_NONE));
	expect(!mprotect(range->bytes, SIZE, PROT_READ | PROT_WRITE));
}

static void discard(const struct range *range)
{
	expect(!madvise(range->bytes, SIZE, MADV_DONTNEED));
}

static void await_exit(pid_t child, int expected)
{
	int status;

	expect(waitpid(child, &status, 0) == child && status == expected);
}

static void fork_briefly(const struct range *range)
{
	pid_t child = fork();

	if (!child)
		_exit(!range_margins_are_blank(range));
	await_exit(child, 0);
}

static void (*const changes[])(const struct range *) = {
	map_anew, move_last_page_in, move_away_and_back, protect, discard, fork_briefly, NULL
};

/* A report never says that bytes are in pages which the process no longer has. */
static bool change_sink(struct pair *pair, uint8_t way, void (*change)(const struct range *))
{
	struct flight flight = take_off(pair, way);
	struct odl_tb5_fetch report;
	bool under_way;

	change(&flight.sink);
	under_way = range_revoke(&flight.sink, ODL_TB5_REVOKE_KEEP).landed[way] < SIZE;
	report = await_report(&flight);
	expect(!under_way || report.status == ODL_TB5_FETCH_REFUSED || report.position < SIZE);
	memset(flight.sink.bytes, CANARY, SIZE);
	expect(move_all(&flight.sink, &flight.source, way) == ODL_TB5_FETCH_REFUSED);
	flush_cable(pair);
	expect(range_is_blank(&flight.sink) && range_close(&flight.sink).lapsed);
	range_close(&flight.source);
	return under_way && report.status;
}

/* The old pages' bytes are never sent for a later fetch, and a new grant sends the new ones. */
static void change_source(struct pair *pair, uint8_t way, void (*change)(const struct range *))
{
	struct flight flight = take_off(pair, way);

	change(&flight.source);
	await_report(&flight);
	range_close(&flight.sink);
	flight.sink = sink_open(pair, 0, PAGE);
	expect(move_all(&flight.sink, &flight.source, way) == ODL_TB5_FETCH_REFUSED);
	expect(range_got_no_bytes(&flight.sink, way) && range_revoke(&flight.source, 0).lapsed);

	fill(flight.source.bytes, SIZE, next_number(0));
	expect(!range_try_grant(&flight.source, &pair->from, &pair->to, ODL_TB5_GRANT_READ));
	expect(!move_all(&flight.sink, &flight.source, way));
	range_close(&flight.sink);
	range_close(&flight.source);
}

/* A child's copy of a sink stays as it was at the fork. */
static void fork_and_watch(struct pair *pair, uint8_t way)
{
	struct flight flight = take_off(pair, way);
	static uint8_t at_fork[SIZE];
	int over[2];
	pid_t child;

	expect(!pipe(over));
	child = fork();
	if (!child) {
		memcpy(at_fork, flight.sink.bytes, SIZE);
		_exit(read(over[0], &(char){ 0 }, 1) != 1 || memcmp(at_fork, flight.sink.bytes, SIZE));
	}
	await_report(&flight);
	flush_cable(pair);
	expect(write(over[1], "", 1) == 1 && !close(over[0]) && !close(over[1]));
	await_exit(child, 0);
	range_close(&flight.sink);
	range_close(&flight.source);
}

void check_grants_remap(int a, int b)
{
	struct pair pair = pair_open(a, b);

	for (int way = 0; way < ODL_TB5_WAYS; way++) {
		for (int i = 0; changes[i]; i++) {
			expect_in_some_try(change_sink(&pair, way, changes[i]));
			change_source(&pair, way, changes[i]);
		}
		fork_and_watch(&pair, way);
	}
	await_nothing_pinned();
}

/* Grants memory that its parent shares, says the handle, and ends at the signal. */
static pid_t start_owner(struct range *range, struct port *port, const struct port *peer)
{
	int handle[2];
	pid_t child;

	expect(mmap(range->bytes, SIZE, PROT_READ | PROT_WRITE, MAP_FIXED | MAP_SHARED | MAP_ANONYMOUS,
		    -1, 0) == range->bytes);
	memset(range->bytes, CANARY, SIZE);
	expect(!pipe(handle));
	child = fork();
	if (!child) {
		signal(SIGTERM, _exit);
		expect(!range_try_grant(range, port, peer, READ_WRITE));
		expect(write(handle[1], range, sizeof(*range)) == sizeof(*range));
		for (;;)
			pause();
	}
	port_close(port);
	expect(!close(handle[1]) && read(handle[0], range, sizeof(*range)) == sizeof(*range));
	close(handle[0]);
	return child;
}

static void end_owner(pid_t owner, int how)
{
	expect(!kill(owner, how));
	await_exit(owner, how == SIGKILL ? SIGKILL : W_EXITCODE(how, 0));
}

static bool has_arrived(const struct range *sink, const struct range *source)
{
	return !memcmp(sink->bytes, source->bytes, SIZE);
}

static bool end_sink_owner(struct pair *spare, uint8_t way, int how)
{
	struct pair pair = pair_open(spare->from_device, spare->to_device);
	struct range sink = range_map(0, SIZE), source;
	pid_t owner = start_owner(&sink, &pair.to, &pair.from);
	bool under_way;

	source = source_open(&pair, 0, SIZE);
	begin_landing_by(&pair.from, &sink, &source, way);
	under_way = !has_arrived(&sink, &source);
	end_owner(owner, how);
	memset(sink.bytes, CANARY, SIZE);
	flush_cable(spare);
	expect(range_is_blank(&sink));
	port_close(&pair.from);
	return under_way;
}

static bool end_source_owner(struct pair *spare, uint8_t way, int how)
{
	struct pair pair = pair_open(spare->from_device, spare->to_device);
	struct range source = range_map(0, SIZE), sink;
	pid_t owner = start_owner(&source, &pair.from, &pair.to);
	bool under_way;

	fill(source.bytes, SIZE, next_number(0));
	sink = sink_open(&pair, 0, SIZE);
	begin_landing(&sink, &source, way);
	under_way = !has_arrived(&sink, &source);
	end_owner(owner, how);
	memset(source.bytes, SECRET, SIZE);
	flush_cable(spare);
	expect(!holds_secret(&sink));
	range_close(&sink);
	port_close(&pair.to);
	return under_way;
}

/* The owner exits or is killed. Its memory is shared, so it can be watched afterwards. */
void check_grants_exit(int a, int b)
{
	struct pair spare = pair_open(a, b);

	for (int way = 0; way < ODL_TB5_WAYS; way++) {
		for (const int *how = (int[]){ SIGTERM, SIGKILL, 0 }; *how; how++) {
			expect_in_some_try(end_sink_owner(&spare, way, *how));
			expect_in_some_try(end_source_owner(&spare, way, *how));
		}
	}
}

static volatile sig_atomic_t told;

static void hear(int signal)
{
	told = signal;
}

/* Keeps a fetch of each way in flight, and says "flowing" once each has brought bytes. */
static void fly_until_told(struct pair *pair, struct flight *flights)
{
	struct odl_tb5_fetch report;

	signal(SIGUSR1, hear);
	for (int way = 0; way < ODL_TB5_WAYS; way++)
		flights[way] = take_off(pair, way);
	puts("flowing");
	while (!told) {
		for (int way = 0; way < ODL_TB5_WAYS; way++)
			fetch_send(&pair->to, &pair->to, &flights[way].fetch, NULL, 0);
		usleep(10000);
		while (report_take(&pair->to, &report, 0))
			for (int way = 0; way < ODL_TB5_WAYS; way++)
				if (report.number == flights[way].fetch.number)
					flights[way].fetch.number = next_number(0);
	}
}

/*
 * After "flowing" the caller takes the cable away, and sends SIGUSR1. After "revoked" it brings the
 * cable back, with whatever frames were held up.
 */
void check_grants_outage(int a, int b)
{
	struct flight flights[ODL_TB5_WAYS];
	struct pair pair = pair_open(a, b);

	fly_until_told(&pair, flights);
	for (int way = 0; way < ODL_TB5_WAYS; way++) {
		range_revoke(&flights[way].sink, 0);
		memset(flights[way].sink.bytes, CANARY, SIZE);
		range_revoke(&flights[way].source, 0);
	}
	puts("revoked");
	flush_cable(&pair);
	for (int way = 0; way < ODL_TB5_WAYS; way++)
		expect(range_is_blank(&flights[way].sink));
	await_nothing_pinned();
}

/* Ends with frames of a source in the controller, for the caller to unload the module. */
void check_grants_leave(int a, int b)
{
	struct pair pair = pair_open(a, b);
	struct flight flight = take_off(&pair, DIRECT_SEND);

	range_close(&flight.sink);
	range_revoke(&flight.source, ODL_TB5_REVOKE_SETTLED);
	expect(pinned_kib() == SIZE / 1024);
}
