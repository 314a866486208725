// SPDX-License-Identifier: MIT
/*
 * Threads that make grants, revokes, fetches and changes of mapping at random, on the same two ports.
 * ODL_FUZZ_SEED and ODL_FUZZ_STEPS choose the run. Memory that is never granted for writing must
 * not change, and everything must be given back at the end.
 *
 * No port can send the frames that modules exchange, so the cable fuzzes those, by flipping bits
 * unnoticed. ODL_FUZZ_GARBLED=1 says that it does, and that reports may therefore hold anything.
 */

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fakegpu.h"
#include "grants.h"

#define THREADS		4
#define GRANTS		6
#define ARENA		(96 * PAGE)
/* What may be granted for writing begins and ends inside a page. */
#define WRITABLE	(ARENA - 200)

/* One host's part. Threads race on the handles and lengths on purpose. */
struct side {
	struct port port;
	pthread_mutex_t rings;
	struct range writable;
	struct range readable;
	int dmabuf;
	volatile uint64_t handles[GRANTS];
	volatile uint32_t lengths[GRANTS];
};

static struct side sides[2];
static unsigned long steps;
static bool garbled;
static uint64_t landed[ODL_TB5_WAYS], refused;
static __thread unsigned int dice;

static uint32_t below(uint32_t limit)
{
	return limit ? rand_r(&dice) % limit : 0;
}

/* Mostly a good value, since a bad one ends a call early. */
static uint64_t spoil(uint64_t good)
{
	switch (below(80)) {
	case 0:
		return good ^ 1ULL << below(64);
	case 1:
		return good + below(3) - 1;
	case 2:
		return -(uint64_t)below(2 * PAGE);
	case 3:
		return 0;
	default:
		return good;
	}
}

static uint32_t some_of(uint32_t size, bool aligned)
{
	return aligned ? below(size / PAGE + 1) * PAGE : below(size + 1);
}

static struct side *peer_of(const struct side *side)
{
	return &sides[side == sides];
}

static void revoke_one(struct side *side, uint64_t handle, uint32_t flags)
{
	struct odl_tb5_revoke revoke = { .handle = handle, .flags = flags };

	expect(!ioctl(side->port.fd, ODL_TB5_REVOKE, &revoke) || errno == ENOENT || errno == EINVAL);
}

static void grant_one(struct side *side)
{
	const struct range *range = below(4) ? &side->writable : &side->readable;
	uint32_t skew = -(uintptr_t)range->bytes % PAGE, slot = below(GRANTS);
	bool aligned = below(4);
	uint32_t offset = (aligned ? skew : 0) + some_of(ARENA / 4, aligned);
	struct odl_tb5_grant grant = {
		.address = (uintptr_t)range->bytes + offset,
		.length = range->length - offset - below(2) * below(ARENA / 2),
		.rights = ODL_TB5_GRANT_READ,
		.dmabuf = -1,
		.peer_host = spoil(peer_of(side)->port.host),
		.peer_port = spoil(peer_of(side)->port.bind.port),
	};

	if (!below(4)) {
		grant.dmabuf = spoil(side->dmabuf);
		grant.address = spoil(some_of(ARENA / 4, aligned));
		grant.length = spoil(ARENA / 2);
		grant.rights = spoil(READ_WRITE);
	} else if (range == &side->writable) {
		grant.rights = spoil(READ_WRITE);
	} else {
		grant.address = spoil(grant.address);
		grant.length = spoil(grant.length) % (16 * ARENA);
	}
	if (ioctl(side->port.fd, ODL_TB5_GRANT, &grant))
		return;
	side->lengths[slot] = grant.length;
	revoke_one(side, __atomic_exchange_n(&side->handles[slot], grant.handle, __ATOMIC_RELAXED),
		   below(2) * ODL_TB5_REVOKE_SETTLED);
}

static void fetch_one(struct side *side)
{
	struct side *sink = below(2) ? side : peer_of(side), *source = peer_of(sink);
	uint32_t into = below(GRANTS), from = below(GRANTS), size = 0;
	static const uint8_t bytes[INLINE_ROOM];
	bool aligned = below(2);
	struct odl_tb5_fetch fetch = {
		.sink = spoil(sink->handles[into]),
		.source = spoil(source->handles[from]),
		.number = next_number(below(ODL_TB5_FETCH_SLOTS)),
		.sink_offset = spoil(some_of(sink->lengths[into] / 2, aligned)),
		.source_offset = spoil(some_of(source->lengths[from] / 2, aligned)),
		.length = spoil(some_of(below(8) ? 4 * PAGE : ODL_TB5_FETCH_MAX, aligned)),
		.position = spoil(0),
		.way = spoil(below(2) ? DIRECT_RECEIVE : below(2)),
		.status = spoil(0),
		.marked = spoil(0),
		.reserved = spoil(0),
		.link = spoil(0),
	};

	fetch.number = spoil(fetch.number - below(8) / 7 * below(64));
	if (!below(5)) {
		fetch.source = spoil(0);
		fetch.length = below(INLINE_ROOM + 1);
		size = spoil(fetch.length) % (INLINE_ROOM + 1);
	}
	pthread_mutex_lock(&side->rings);
	do {
		fetch_send(&side->port, &sink->port, &fetch, bytes, size);
	} while (!below(6));
	pthread_mutex_unlock(&side->rings);
}

static bool is_sound_report(const struct odl_tb5_frame *frame)
{
	const struct odl_tb5_fetch *report = (const void *)(frame + 1);

	return frame->kind == ODL_TB5_KIND_REPORT && report->position <= report->length &&
	       report->status <= ODL_TB5_FETCH_NO_WAY &&
	       (!report->position || report->way < ODL_TB5_WAYS);
}

static void take_reports(struct side *side)
{
	const struct odl_tb5_fetch *report;
	const struct odl_tb5_frame *frame;

	pthread_mutex_lock(&side->rings);
	for (; (frame = port_peek(&side->port)); port_consume(&side->port)) {
		report = (const void *)(frame + 1);
		if (!is_sound_report(frame)) {
			expect(garbled);
			continue;
		}
		if (report->position)
			__atomic_add_fetch(&landed[report->way], 1, __ATOMIC_RELAXED);
		__atomic_add_fetch(&refused, !!report->status, __ATOMIC_RELAXED);
	}
	pthread_mutex_unlock(&side->rings);
}

static void discard_page(const struct side *side)
{
	void *page = side->writable.map + (2 + below(ARENA / PAGE - 2)) * PAGE;

	expect(!madvise(page, PAGE, MADV_DONTNEED));
}

static void *run_thread(void *seed)
{
	dice = (uintptr_t)seed;
	for (unsigned long step = 0; step < steps; step++) {
		struct side *side = &sides[below(2)];
		uint32_t choice = below(200);

		if (choice < 24)
			grant_one(side);
		else if (choice < 30)
			revoke_one(side, spoil(side->handles[below(GRANTS)]), spoil(below(8)));
		else if (choice < 31)
			discard_page(side);
		else if (choice < 50)
			usleep(below(2000));
		else
			fetch_one(side);
		take_reports(side);
	}
	return NULL;
}

static unsigned long setting(const char *name, unsigned long otherwise)
{
	return getenv(name) ? strtoul(getenv(name), NULL, 0) : otherwise;
}

void check_grants_fuzz(int a, int b)
{
	unsigned long seed = setting("ODL_FUZZ_SEED", 1);
	int gpu = open(FAKEGPU_PATH, O_RDWR);
	struct pair pair = pair_open(a, b);
	pthread_t threads[THREADS];

	steps = setting("ODL_FUZZ_STEPS", 1500);
	garbled = setting("ODL_FUZZ_GARBLED", 0);
	for (int i = 0; i < 2; i++) {
		sides[i] = (struct side){
			.port = host_port_open(i ? b : a, NULL, 64),
			.rings = PTHREAD_MUTEX_INITIALIZER,
			.writable = range_map(100, WRITABLE),
			.readable = range_map(0, ARENA),
			.dmabuf = fakegpu_alloc(gpu, ARENA, i * FAKEGPU_CONTIGUOUS),
		};
		expect(sides[i].dmabuf >= 0);
		memset(sides[i].writable.bytes, 1, WRITABLE);
	}
	for (uintptr_t i = 0; i < THREADS; i++)
		expect(!pthread_create(&threads[i], NULL, run_thread, (void *)(seed * THREADS + i)));
	for (int i = 0; i < THREADS; i++)
		expect(!pthread_join(threads[i], NULL));
	for (int i = 0; i < 2; i++)
		port_close(&sides[i].port);

	printf("seed %lu: %lu, %lu and %lu reports by way, and %lu refusals\n", seed, landed[PLACED],
	       landed[DIRECT_SEND], landed[DIRECT_RECEIVE], refused);
	expect(landed[PLACED] && landed[DIRECT_SEND] && landed[DIRECT_RECEIVE] && refused);
	if (!garbled)
		flush_cable(&pair);
	await_nothing_pinned();
	for (int i = 0; i < 2; i++) {
		expect(range_margins_are_blank(&sides[i].writable) && range_is_blank(&sides[i].readable));
		expect_eventually(!ioctl(gpu, FAKEGPU_MAPPINGS, sides[i].dmabuf));
	}
}
