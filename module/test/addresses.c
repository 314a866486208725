// SPDX-License-Identifier: MIT
/* The process's part in showing, by the emulated controller's DMA addresses, whose pages it touches. */

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "grants.h"

#define SIZE		ODL_TB5_FETCH_MAX
#define FRAME_BITS	55

/* Prints a line of the range's physical page numbers. */
static void print_pages(const struct range *range)
{
	int pagemap = open("/proc/self/pagemap", O_RDONLY);
	uint64_t entries[SIZE / PAGE];

	expect(pread(pagemap, entries, sizeof(entries),
		     (uintptr_t)range->bytes / PAGE * sizeof(*entries)) == sizeof(entries));
	for (size_t i = 0; i < SIZE / PAGE; i++)
		printf("%" PRIu64 " ", entries[i] & ((UINT64_C(1) << FRAME_BITS) - 1));
	putchar('\n');
	close(pagemap);
}

/* Prints the source's pages and the sink's. Then moves the bytes by each way that it is sent. */
void check_grants_addresses(int a, int b)
{
	struct pair pair = pair_open(a, b);
	struct range source = source_open(&pair, 0, SIZE), sink = sink_open(&pair, 0, SIZE);
	unsigned int way;

	print_pages(&source);
	print_pages(&sink);
	while (scanf("%u", &way) == 1) {
		fill(source.bytes, SIZE, next_number(0));
		expect(!move_all(&sink, &source, way));
		printf("%d\n", SIZE);
	}
}
