// SPDX-License-Identifier: MIT
/* Checks that bytes arrive by each way, and that the counters say which was taken. */

#include <string.h>

#include "grants.h"

/* Where in their pages the two ends begin, and how much moves. */
static const struct shape {
	uint32_t source_skew;
	uint32_t sink_skew;
	uint32_t length;
} shapes[] = {
	{ 0, 0, PAGE },
	{ 0, 0, 9 * ODL_TB5_FETCH_MAX + 13 * PAGE },
	{ 0, 0, 1 },
	{ 0, 0, 3 * PAGE + 8 },
	{ PAGE - 1, 5, 2 },
	{ 100, 0, 20 * PAGE },
	{ 0, 3000, 20 * PAGE },
	{ 4001, 77, ODL_TB5_FETCH_MAX + 12345 },
	{}
};

struct counters {
	uint64_t tx_copied, tx_direct, rx_placed, rx_direct;
};

static struct counters counters_of(const struct pair *pair)
{
	return (struct counters){
		counter(pair->from_device, "tx_copied_bytes"),
		counter(pair->from_device, "tx_direct_bytes"),
		counter(pair->to_device, "rx_placed_bytes"),
		counter(pair->to_device, "rx_direct_bytes"),
	};
}

static void expect_counted(const struct pair *pair, struct counters before, uint32_t length,
			   uint8_t way)
{
	struct counters after = counters_of(pair);

	expect(after.tx_direct - before.tx_direct == (way == PLACED ? 0 : length));
	expect(after.rx_direct - before.rx_direct == (way == DIRECT_RECEIVE ? length : 0));
	expect(after.rx_placed - before.rx_placed == (way == DIRECT_RECEIVE ? 0 : length));
	if (way == PLACED)
		expect(after.tx_copied - before.tx_copied >= length);
	else if (length >= ODL_TB5_FETCH_MAX)
		expect(after.tx_copied - before.tx_copied < length / 4);
}

/* The fetch starts a page into each grant, and ends a page before the sink's does. */
static void move_shape(struct pair *pair, const struct shape *shape, bool pushed, uint8_t allowed,
		       uint8_t best)
{
	struct range source = source_open(pair, shape->source_skew, shape->length + PAGE);
	struct range sink = sink_open(pair, shape->sink_skew, shape->length + 2 * PAGE);
	bool aligned = !((shape->source_skew | shape->sink_skew | shape->length) % PAGE);
	struct counters before = counters_of(pair);
	struct transfer transfer = {
		.by = pushed ? &pair->from : &pair->to,
		.sink = &sink, .sink_offset = PAGE, .source = &source, .source_offset = PAGE,
		.length = shape->length, .chunk = ODL_TB5_FETCH_MAX, .way = allowed,
	};
	uint8_t way = allowed < best ? allowed : best;

	if (way == DIRECT_RECEIVE && !aligned)
		way = DIRECT_SEND;
	expect(transfer_run(&transfer) == ODL_TB5_FETCH_OK);
	expect(transfer.landed[way] == shape->length && !transfer.short_fetches);
	expect(!memcmp(sink.bytes + PAGE, source.bytes + PAGE, shape->length));
	expect(holds_only(sink.bytes, PAGE, CANARY));
	expect(holds_only(sink.bytes + PAGE + shape->length, PAGE, CANARY));
	expect(range_close(&sink).landed[way] == shape->length);
	expect(range_close(&source).sent[way] == shape->length);
	expect_counted(pair, before, shape->length, way);
}

/* The sink's port is not woken, and is told nothing. */
static void write_inline(struct pair *pair, uint32_t skew, uint32_t length)
{
	struct range sink = sink_open(pair, skew, length);
	struct odl_tb5_fetch fetch = fetch_of(&sink, NULL, DIRECT_RECEIVE), report;
	uint8_t bytes[INLINE_ROOM];

	while (report_take(&pair->to, &report, 0))
		;
	port_set_wake(&pair->to, ODL_TB5_WAKE_ALWAYS);
	fill(bytes, length, fetch.number);
	report = fetch_finish(&pair->from, &pair->to, &fetch, bytes, length);
	expect(!report.status && report.position == length && report.way == PLACED);
	expect(!memcmp(sink.bytes, bytes, length));
	expect(pair->to.control->rx.wake == ODL_TB5_WAKE_ALWAYS);
	expect(range_close(&sink).landed[PLACED] == length);
}

static void move_each_way(int a, int b, uint8_t best)
{
	for (int way = 0; way < ODL_TB5_WAYS; way++) {
		struct pair pair = pair_open(a, b);

		for (const struct shape *shape = shapes; shape->length; shape++) {
			move_shape(&pair, shape, false, way, best);
			move_shape(&pair, shape, true, way, best);
		}
		pair_close(&pair);
	}
}

static void write_each_size(int a, int b)
{
	struct pair pair = pair_open(a, b);

	for (const uint32_t *size = (uint32_t[]){ 1, 4, 8, 9, INLINE_ROOM, 0 }; *size; size++) {
		write_inline(&pair, 0, *size);
		write_inline(&pair, PAGE - 3, *size);
	}
	pair_close(&pair);
}

void check_grants(int a, int b)
{
	move_each_way(a, b, has_direct_ring(b) ? DIRECT_RECEIVE : DIRECT_SEND);
	write_each_size(a, b);
}

/* Takes devices of the two ends of a chain of three hosts. */
void check_grants_far(int a, int c)
{
	join_ends(a, c);
	move_each_way(a, c, PLACED);
	write_each_size(a, c);
}

/* Goes on until faults have cut many fetches short, or have brought many frames to refuse. */
static void move_despite_faults(struct pair *pair, uint8_t way, uint32_t skew)
{
	const uint32_t length = 96 * PAGE;
	struct range source = source_open(pair, skew, length), sink = sink_open(pair, 2 * skew, length);
	uint64_t refused = counter(pair->to_device, "rx_refused");
	unsigned int short_fetches = 0, round;

	for (round = 0; round < 4 || (short_fetches < 20 &&
	     (way != PLACED || counter(pair->to_device, "rx_refused") < refused + 20)); round++) {
		struct transfer transfer = {
			.by = round % 2 ? &pair->from : &pair->to, .sink = &sink, .source = &source,
			.length = length, .chunk = (1 + round * 5 % 14) * PAGE, .way = way,
		};

		expect(round < 500);
		fill(source.bytes, length, next_number(0));
		expect(transfer_run(&transfer) == ODL_TB5_FETCH_OK);
		expect(!memcmp(sink.bytes, source.bytes, length));
		short_fetches += transfer.short_fetches;
	}
	expect(range_close(&sink).landed[way] == (uint64_t)round * length);
	range_close(&source);
}

/* Needs a cable that loses, repeats or damages frames. */
void check_grants_faulty(int a, int b)
{
	struct pair pair = pair_open(a, b);

	move_despite_faults(&pair, PLACED, 33);
	move_despite_faults(&pair, DIRECT_SEND, 0);
	move_despite_faults(&pair, DIRECT_SEND, 1001);
	move_despite_faults(&pair, DIRECT_RECEIVE, 0);
}
