// SPDX-License-Identifier: MIT
/* Checks that processes keep to what is theirs: their bytes, and their share of pinned memory. */

#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "grants.h"

#define CHUNK	(3 * PAGE)
#define CHUNKS	3

/* A marker of the direct ring may land at the start of a page, and a CRC error spoils one byte. */
static void expect_only_own(const struct range *sink, uint32_t offset, uint8_t others)
{
	expect(!memmem(sink->bytes + offset, CHUNK, (uint8_t[4]){ others, others, others, others }, 4));
}

/* Looks at the pages of fetches that fell short too, which is where strays would be. */
static void fetch_beside_other(int a, int b, uint8_t own, uint8_t others, int *enough)
{
	struct pair pair = pair_open(a, b);
	struct range source = source_open(&pair, 0, CHUNK), sink = sink_open(&pair, 0, CHUNKS * CHUNK);
	struct odl_tb5_fetch fetches[CHUNKS], report;
	double deadline = now() + 3 * PATIENCE_S;
	unsigned int short_fetches = 0;

	memset(source.bytes, own, CHUNK);
	while (__atomic_load_n(enough, __ATOMIC_RELAXED) < 2) {
		expect(now() < deadline);
		for (int i = 0; i < CHUNKS; i++) {
			fetches[i] = fetch_of(&sink, &source, DIRECT_RECEIVE);
			fetches[i].number = next_number(i);
			fetches[i].sink_offset = i * CHUNK;
			fetches[i].length = CHUNK;
			fetch_send(&pair.to, &pair.to, &fetches[i], NULL, 0);
		}
		for (int i = 0; i < CHUNKS; i++) {
			report = fetch_finish(&pair.to, &pair.to, &fetches[i], NULL, 0);
			expect(!report.status && report.way == DIRECT_RECEIVE);
			expect(holds_only(sink.bytes + i * CHUNK, report.position, own));
			expect_only_own(&sink, i * CHUNK, others);
			memset(sink.bytes + i * CHUNK, CANARY, CHUNK);
			if (!report.position && ++short_fetches == 100)
				__atomic_add_fetch(enough, 1, __ATOMIC_RELAXED);
		}
	}
	expect(range_is_blank(&sink) && range_close(&sink).landed[DIRECT_RECEIVE]);
}

/* Two processes share the direct ring. Needs a cable that is slow and loses frames. */
void check_grants_owners(int a, int b)
{
	int *enough = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pid_t child = fork();
	int status;

	fetch_beside_other(a, b, child ? 0x11 : 0x22, child ? 0x22 : 0x11, enough);
	if (!child)
		_exit(0);
	expect(waitpid(child, &status, 0) == child && !status);
}

void check_grants_memlock(int a, int b)
{
	const struct rlimit limit = { 16 * PAGE, 16 * PAGE };
	struct pair pair = pair_open(a, b);
	struct range source, sink, more = range_map(0, 1), large = range_map(0, 17 * PAGE);

	expect(!setrlimit(RLIMIT_MEMLOCK, &limit) && !setresuid(1000, 1000, 0));
	expect_errno(range_try_grant(&large, &pair.to, &pair.from, READ_WRITE), EDQUOT);
	expect(!pinned_kib());

	/* Every page that a range touches counts. */
	source = source_open(&pair, 1, 8 * PAGE);
	expect(pinned_kib() == 9 * PAGE / 1024);
	sink = sink_open(&pair, 0, 7 * PAGE);
	expect(pinned_kib() == 16 * PAGE / 1024);
	expect_errno(range_try_grant(&more, &pair.to, &pair.from, READ_WRITE), EDQUOT);
	expect(!move_all(&sink, &source, DIRECT_RECEIVE));

	/* A grant that has lapsed holds its pages until it is revoked. */
	range_unmap(&sink);
	expect(pinned_kib() == 16 * PAGE / 1024 && range_revoke(&sink, 0).lapsed);
	expect(pinned_kib() == 9 * PAGE / 1024);
	expect(!range_try_grant(&more, &pair.to, &pair.from, READ_WRITE));

	/* CAP_IPC_LOCK lifts the limit, and the pages are still counted. */
	expect(!setresuid(0, 0, 0));
	expect(!range_try_grant(&large, &pair.to, &pair.from, READ_WRITE));
	expect(pinned_kib() == 27 * PAGE / 1024);
	pair_close(&pair);
	await_nothing_pinned();
}
