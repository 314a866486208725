// SPDX-License-Identifier: MIT
/* Checks that bad grants and forged, late or repeated fetches are refused, and bring no byte. */

#include <string.h>

#include "grants.h"

#define SIZE	(4 * PAGE)

static void bad_grants(struct pair *pair)
{
	struct range range = range_map(0, SIZE);
	struct port plain = port_open(pair->from_device, 0, 0, 16);
	const struct odl_tb5_grant good = {
		(uintptr_t)range.bytes, SIZE, READ_WRITE, -1, pair->to.host, pair->to.bind.port, 0
	};
	int fd = pair->from.fd, unbound = device_open(pair->from_device);
	struct odl_tb5_grant grant;

#define expect_refusal(file, change, error) \
	expect_errno((grant = good, change, ioctl(file, ODL_TB5_GRANT, &grant)), error)
	expect_refusal(unbound, (void)0, ENOTCONN);
	expect_refusal(plain.fd, (void)0, ENOTCONN);
	expect_refusal(fd, grant.length = 0, EINVAL);
	expect_refusal(fd, grant.rights = 0, EINVAL);
	expect_refusal(fd, grant.rights |= 4, EINVAL);
	expect_refusal(fd, grant.peer_host = 0, EINVAL);
	expect_refusal(fd, grant.peer_host = 0xc000, EINVAL);
	expect_refusal(fd, grant.peer_host = pair->from.host, EINVAL);
	expect_refusal(fd, grant.peer_port = 0, EINVAL);
	expect_refusal(fd, grant.peer_port = ODL_TB5_MAX_PORT + 1, EINVAL);
	expect_refusal(fd, grant.address = 0, EFAULT);
	expect_refusal(fd, grant.address = -PAGE, EFAULT);
	expect_refusal(fd, grant.address = 1ULL << 63, EFAULT);
	expect_refusal(fd, grant.length += PAGE + 1, EFAULT);
	expect_refusal(fd, grant.dmabuf = -2, EBADF);
	expect_refusal(fd, grant.dmabuf = fd, EINVAL);
	expect_refusal(fd, mprotect(range.bytes + PAGE, PAGE, PROT_READ), EFAULT);
	expect_errno(ioctl(fd, ODL_TB5_GRANT, NULL), EFAULT);
	expect(!pinned_kib());
	expect(!range_try_grant(&range, &pair->from, &pair->to, ODL_TB5_GRANT_READ));
	range_close(&range);
	port_close(&plain);
	close(unbound);
}

static void bad_revokes(struct pair *pair)
{
	struct port other = host_port_open(pair->from_device, NULL, 16);
	struct range range = source_open(pair, 0, SIZE);
	struct odl_tb5_revoke revoke = { .handle = range.handle };
	int fd = pair->from.fd;

	expect_errno(ioctl(other.fd, ODL_TB5_REVOKE, &revoke), ENOENT);
	expect_errno(ioctl(fd, ODL_TB5_REVOKE, NULL), EFAULT);
	revoke.flags = ODL_TB5_REVOKE_HOLD << 1;
	expect_errno(ioctl(fd, ODL_TB5_REVOKE, &revoke), EINVAL);
	for (int bit = 0; bit < 64; bit++) {
		revoke = (struct odl_tb5_revoke){ .handle = range.handle ^ 1ULL << bit };
		expect_errno(ioctl(fd, ODL_TB5_REVOKE, &revoke), ENOENT);
	}
	expect(!range_revoke(&range, ODL_TB5_REVOKE_KEEP).lapsed && !range_close(&range).lapsed);
	revoke.handle = range.handle;
	expect_errno(ioctl(fd, ODL_TB5_REVOKE, &revoke), ENOENT);

	range = range_map(0, 1);
	for (int i = 0; i < ODL_TB5_MAX_GRANTS; i++)
		expect(!range_try_grant(&range, &other, &pair->to, READ_WRITE));
	expect_errno(range_try_grant(&range, &other, &pair->to, READ_WRITE), ENOSPC);
	port_close(&other);
	expect(!pinned_kib());
}

static void expect_refused(struct port *by, const struct port *to, struct odl_tb5_fetch fetch,
			   size_t bytes)
{
	struct odl_tb5_fetch report;

	fetch.number = next_number(0);
	report = fetch_finish(by, to, &fetch, (uint8_t[INLINE_ROOM]){}, bytes);
	expect(report.status == ODL_TB5_FETCH_REFUSED && !report.position);
}

/* Each is a good fetch but for one thing. */
static void bad_fields(struct pair *pair, struct port *by, const struct odl_tb5_fetch *good)
{
	struct odl_tb5_fetch fetch;

#define expect_changed_refused(change) \
	(fetch = *good, change, expect_refused(by, &pair->to, fetch, 0))
	for (const int *bit = (int[]){ 1, 12, 31, 32, 63, 0 }; *bit; bit++) {
		expect_changed_refused(fetch.sink ^= 1ULL << *bit);
		expect_changed_refused(fetch.source ^= 1ULL << *bit);
	}
	expect_changed_refused(fetch.source = 0);
	expect_changed_refused(fetch.length = 0);
	expect_changed_refused(fetch.length = -PAGE);
	expect_changed_refused(fetch.length++);
	expect_changed_refused(fetch.sink_offset = 1);
	expect_changed_refused(fetch.sink_offset = PAGE);
	expect_changed_refused(fetch.sink_offset = -PAGE);
	expect_changed_refused(fetch.source_offset = 1);
	expect_changed_refused(fetch.source_offset = PAGE);
	expect_changed_refused(fetch.source_offset = -PAGE);
}

static void bad_inline(struct pair *pair, const struct range *sink, const struct range *source)
{
	struct odl_tb5_fetch fetch = fetch_of(sink, NULL, PLACED);

	fetch.length = 100;
	expect_refused(&pair->from, &pair->to, fetch, 99);
	expect_refused(&pair->from, &pair->to, fetch, 101);
	expect_refused(&pair->to, &pair->to, fetch, 100);
	fetch.sink_offset = SIZE - 99;
	expect_refused(&pair->from, &pair->to, fetch, 100);
	fetch.sink_offset = 0;
	fetch.source = source->handle;
	expect_refused(&pair->from, &pair->to, fetch, 100);
}

static void bad_rights(struct pair *pair, const struct range *sink, const struct range *source,
		       uint8_t way)
{
	struct range read_only = range_open(&pair->to, &pair->from, 0, SIZE, ODL_TB5_GRANT_READ);
	struct range write_only = range_open(&pair->from, &pair->to, 0, SIZE, ODL_TB5_GRANT_WRITE);
	struct range long_sink = sink_open(pair, 0, ODL_TB5_FETCH_MAX + PAGE);
	struct range long_source = source_open(pair, 0, ODL_TB5_FETCH_MAX + PAGE);
	struct odl_tb5_fetch fetch = fetch_of(&read_only, NULL, way);

	fetch.length = 8;
	expect_refused(&pair->from, &pair->to, fetch, 8);
	expect_refused(&pair->from, &pair->to, fetch_of(&read_only, source, way), 0);
	fill(write_only.bytes, SIZE, 1);
	expect_refused(&pair->to, &pair->to, fetch_of(sink, &write_only, way), 0);
	expect_refused(&pair->to, &pair->to, fetch_of(&long_sink, &long_source, way), 0);
	expect(range_is_blank(&read_only) && range_is_blank(&long_sink));
	range_close(&read_only);
	range_close(&write_only);
	range_close(&long_sink);
	range_close(&long_source);
}

/* @stranger knows both handles. */
static void bad_sender(struct port *stranger, const struct range *sink, const struct range *source,
		       uint8_t way)
{
	struct odl_tb5_fetch fetch = fetch_of(sink, NULL, way);
	struct range own;

	fetch.length = 8;
	expect_refused(stranger, sink->port, fetch, 8);
	expect_refused(stranger, sink->port, fetch_of(sink, source, way), 0);
	expect_refused(stranger, stranger, fetch_of(sink, source, way), 0);
	if (stranger->host == source->port->host)
		return;
	own = range_open(stranger, source->port, 0, SIZE, ODL_TB5_GRANT_WRITE);
	expect_refused(stranger, stranger, fetch_of(&own, source, way), 0);
	expect(range_got_no_bytes(&own, way));
	range_close(&own);
}

/* Only the module may ask for bytes, bring them, or report them. */
static void bad_kinds(struct pair *pair, const struct odl_tb5_fetch *fetch)
{
	struct port plain = port_open(pair->from_device, 0, 0, 16);
	uint64_t errors = counter(pair->from_device, "tx_errors");
	struct odl_tb5_frame *frame;

	for (int kind = ODL_TB5_KIND_FETCH; kind < ODL_TB5_KIND_FETCH + 8; kind++) {
		frame = port_compose(&pair->from, &pair->to, 0, PAGE);
		frame->kind = kind;
		memcpy(frame + 1, fetch, sizeof(*fetch));
		if (kind == ODL_TB5_KIND_FETCH)
			frame->length = sizeof(*frame) + sizeof(*fetch) - 1;
		port_publish(&pair->from);
	}
	port_kick(&pair->from);
	fetch_send(&plain, &pair->to, fetch, NULL, 0);
	expect(counter(pair->from_device, "tx_errors") == errors + 9);
	port_close(&plain);
}

/* A grant's place in the table is used again, and its handle is not. */
static void stale_handle(struct pair *pair, const struct range *source, uint8_t way)
{
	struct range old = sink_open(pair, 0, SIZE), fresh = old;

	range_revoke(&old, 0);
	expect(!range_try_grant(&fresh, &pair->to, &pair->from, ODL_TB5_GRANT_WRITE));
	expect_refused(&pair->from, &pair->to, fetch_of(&old, source, way), 0);
	expect(range_is_blank(&fresh));
	range_close(&fresh);
}

void check_grants_forged(int a, int b)
{
	struct pair pair = pair_open(a, b), strangers = pair_open(a, b);

	bad_grants(&pair);
	bad_revokes(&pair);
	for (int way = 0; way < ODL_TB5_WAYS; way++) {
		struct range source = source_open(&pair, 0, SIZE), sink = sink_open(&pair, 0, SIZE);
		struct odl_tb5_fetch good = fetch_of(&sink, &source, way);

		bad_fields(&pair, way % 2 ? &pair.from : &pair.to, &good);
		bad_inline(&pair, &sink, &source);
		bad_rights(&pair, &sink, &source, way);
		bad_sender(&strangers.from, &sink, &source, way);
		bad_sender(&strangers.to, &sink, &source, way);
		bad_kinds(&pair, &good);
		stale_handle(&pair, &source, way);
		flush_cable(&pair);
		expect(range_got_no_bytes(&sink, way));
		expect(!move_all(&sink, &source, way) && range_close(&sink).landed[way] == SIZE);
		range_close(&source);
	}
}

/*
 * Takes devices of the two ends of a chain of three hosts. The middle one has ports with the same
 * numbers as both ends'.
 */
void check_grants_wrong_host(int a, int c)
{
	struct pair pair = pair_open(a, c);
	struct port twins[] = {
		host_port_open_as(middle_device(c), pair.from.bind.port, 16),
		host_port_open_as(middle_device(a), pair.to.bind.port, 16),
	};
	struct range source = source_open(&pair, 0, SIZE), sink = sink_open(&pair, 0, SIZE);

	join_ends(a, c);
	for (int way = 0; way < ODL_TB5_WAYS; way++) {
		bad_sender(&twins[0], &sink, &source, way);
		bad_sender(&twins[1], &sink, &source, way);
	}
	expect(range_is_blank(&sink));
	expect(!move_all(&sink, &source, PLACED));
}

/* A fetch comes again after its memory has been put to another use, and so do older ones. */
static void repeat_fetch(struct pair *pair, const struct range *source, uint8_t way)
{
	const uint32_t length = source ? PAGE : 8, size = source ? 0 : length;
	struct range sink = sink_open(pair, 0, length);
	struct odl_tb5_fetch older = fetch_of(&sink, source, way), fetch, report;
	const uint64_t bytes = 1;
	uint64_t landed = 0;

	do {
		fetch = fetch_of(&sink, source, way);
		report = fetch_finish(&pair->from, &pair->to, &fetch, &bytes, size);
		expect(!report.status);
		landed += report.position;
	} while (report.position < length);
	memset(sink.bytes, CANARY, length);

	fetch_send(&pair->from, &pair->to, &older, &bytes, size);
	older.number = 0;
	fetch_send(&pair->from, &pair->to, &older, &bytes, size);
	expect(fetch_finish(&pair->from, &pair->to, &fetch, &bytes, size).position == length);
	/* Whoever repeats it, the report goes to the port that sent it first. */
	fetch_send(&pair->to, &pair->to, &fetch, NULL, 0);
	flush_cable(pair);
	expect(range_is_blank(&sink));
	expect(range_close(&sink).landed[way] == landed);
}

/* Returns false if no frame of the first fetch was still on its way when the second took its slot. */
static bool supersede_fetch(struct pair *pair, const struct range *source, uint8_t way)
{
	struct range sink = sink_open(pair, 0, source->length), other = source_open(pair, 0, 8);
	uint64_t refused = counter(pair->to_device, "rx_refused");
	struct odl_tb5_fetch fetch;
	uint32_t landed;

	begin_landing(&sink, source, way);
	fetch = fetch_of(&sink, &other, PLACED);
	fetch.length = other.length;
	landed = fetch_finish(&pair->to, &pair->to, &fetch, NULL, 0).position;
	expect(!memcmp(sink.bytes, other.bytes, landed));
	memset(sink.bytes, CANARY, sink.length);
	flush_cable(pair);
	expect(range_is_blank(&sink));
	range_close(&other);
	range_close(&sink);
	/* The direct ring finishes a fetch before its slot takes another. */
	return way == DIRECT_RECEIVE || counter(pair->to_device, "rx_refused") > refused;
}

/* A held sink takes no new fetch, and still says what became of its last, whose report may be lost. */
static void repeat_to_held(struct pair *pair, const struct range *source, uint8_t way)
{
	struct range sink = sink_open(pair, 0, PAGE);
	struct odl_tb5_fetch fetch, report;

	do {
		fetch = fetch_of(&sink, source, way);
	} while (fetch_finish(&pair->from, &pair->to, &fetch, NULL, 0).position < PAGE);
	range_revoke(&sink, ODL_TB5_REVOKE_HOLD);
	memset(sink.bytes, CANARY, PAGE);
	report = fetch_finish(&pair->from, &pair->to, &fetch, NULL, 0);
	expect(!report.status && report.position == PAGE);
	expect_refused(&pair->from, &pair->to, fetch, 0);
	flush_cable(pair);
	expect(range_is_blank(&sink));
	range_close(&sink);
}

/* Needs a slow cable. */
void check_grants_late(int a, int b)
{
	struct pair pair = pair_open(a, b);
	struct range source = source_open(&pair, 0, ODL_TB5_FETCH_MAX);

	repeat_fetch(&pair, NULL, PLACED);
	for (int way = 0; way < ODL_TB5_WAYS; way++) {
		repeat_fetch(&pair, &source, way);
		repeat_to_held(&pair, &source, way);
		expect_in_some_try(supersede_fetch(&pair, &source, way));
	}
}
