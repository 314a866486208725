// SPDX-License-Identifier: MIT
/* Granted memory, in which every stray byte shows. */

#include <stdio.h>
#include <string.h>

#include "grants.h"

/* No two seeds or places give the same eight bytes. */
void fill(void *bytes, size_t size, uint64_t seed)
{
	uint64_t word;
	size_t at;

	for (at = 0; at + sizeof(word) <= size; at += sizeof(word)) {
		word = (seed << 32 | at) * 0x9e3779b97f4a7c15;
		memcpy(bytes + at, &word, sizeof(word));
	}
	memset(bytes + at, seed % CANARY, size - at);
}

bool holds_only(const void *bytes, size_t size, uint8_t value)
{
	return !size || (*(const uint8_t *)bytes == value && !memcmp(bytes, bytes + 1, size - 1));
}

/* The range starts @skew bytes into a page. */
struct range range_map(uint32_t skew, uint32_t length)
{
	struct range range = { .length = length };
	void *guarded;

	range.map_size = (skew + length + PAGE - 1) / PAGE * PAGE + 2 * PAGE;
	guarded = mmap(NULL, range.map_size + 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	expect(guarded != MAP_FAILED);
	range.map = guarded + PAGE;
	range.bytes = range.map + PAGE + skew;
	expect(!mprotect(range.map, range.map_size, PROT_READ | PROT_WRITE));
	/* Making a huge page would lapse the grant. */
	madvise(range.map, range.map_size, MADV_NOHUGEPAGE);
	memset(range.map, CANARY, range.map_size);
	return range;
}

int range_try_grant(struct range *range, struct port *port, const struct port *peer,
		    uint32_t rights)
{
	struct odl_tb5_grant grant = {
		.address = (uintptr_t)range->bytes,
		.length = range->length,
		.rights = rights,
		.dmabuf = -1,
		.peer_host = peer->host,
		.peer_port = peer->bind.port,
	};

	if (ioctl(port->fd, ODL_TB5_GRANT, &grant))
		return -1;
	expect(grant.handle && !((grant.handle ^ grant.address) & ODL_TB5_HANDLE_OFFSET));
	range->port = port;
	range->handle = grant.handle;
	return 0;
}

struct range range_open(struct port *port, const struct port *peer, uint32_t skew,
			uint32_t length, uint32_t rights)
{
	struct range range = range_map(skew, length);

	expect(!range_try_grant(&range, port, peer, rights));
	return range;
}

/* Each source has bytes of its own. */
struct range source_open(struct pair *pair, uint32_t skew, uint32_t length)
{
	struct range range = range_open(&pair->from, &pair->to, skew, length, ODL_TB5_GRANT_READ);

	fill(range.bytes, length, next_number(0) / ODL_TB5_FETCH_SLOTS);
	return range;
}

struct range sink_open(struct pair *pair, uint32_t skew, uint32_t length)
{
	return range_open(&pair->to, &pair->from, skew, length, ODL_TB5_GRANT_WRITE);
}

struct odl_tb5_revoke range_revoke(const struct range *range, uint32_t flags)
{
	struct odl_tb5_revoke revoke = { .handle = range->handle, .flags = flags };

	expect(!ioctl(range->port->fd, ODL_TB5_REVOKE, &revoke));
	return revoke;
}

bool range_is_blank(const struct range *range)
{
	return holds_only(range->map, range->map_size, CANARY);
}

bool range_margins_are_blank(const struct range *range)
{
	const uint8_t *end = range->bytes + range->length;

	return holds_only(range->map, range->bytes - range->map, CANARY) &&
	       holds_only(end, range->map + range->map_size - end, CANARY);
}

/*
 * For a sink of whole pages that allowed a fetch, whose source refused it. The direct ring had its
 * pages by then, and gets them back by a flush, which puts a one-byte marker in each.
 */
bool range_got_no_bytes(const struct range *range, uint8_t way)
{
	const size_t marker = way == DIRECT_RECEIVE;

	for (size_t page = 0; page < range->length; page += PAGE)
		if (!holds_only(range->bytes + page + marker, PAGE - marker, CANARY))
			return false;
	return range_margins_are_blank(range);
}

void range_unmap(const struct range *range)
{
	expect(!munmap(range->map - PAGE, range->map_size + 2 * PAGE));
}

struct odl_tb5_revoke range_close(const struct range *range)
{
	struct odl_tb5_revoke revoke = range_revoke(range, 0);

	expect(range_margins_are_blank(range));
	range_unmap(range);
	return revoke;
}

unsigned long pinned_kib(void)
{
	FILE *status = fopen("/proc/self/status", "r");
	unsigned long kib;
	char line[256];

	do {
		expect(status && fgets(line, sizeof(line), status));
	} while (sscanf(line, "VmPin: %lu", &kib) != 1);
	fclose(status);
	return kib;
}

/* A queue of the module may hold a revoked grant for a moment longer, without touching it. */
void await_nothing_pinned(void)
{
	expect_eventually(!pinned_kib());
}
