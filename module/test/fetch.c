// SPDX-License-Identifier: MIT
/* A port's part in a fetch: it repeats it until it has a report, and then fetches what is missing. */

#include <string.h>
#include <sys/param.h>

#include "grants.h"

#define REPEAT_MS	20

struct pair pair_open(int a, int b)
{
	return (struct pair){ a, b, host_port_open(a, NULL, 64), host_port_open(b, NULL, 64) };
}

void pair_close(struct pair *pair)
{
	port_close(&pair->from);
	port_close(&pair->to);
}

uint64_t next_number(unsigned int slot)
{
	static uint64_t round;

	return __atomic_add_fetch(&round, 1, __ATOMIC_RELAXED) * ODL_TB5_FETCH_SLOTS + slot;
}

/* A new fetch that fills the sink. With no source, the bytes must follow it. */
struct odl_tb5_fetch fetch_of(const struct range *sink, const struct range *source, uint8_t way)
{
	return (struct odl_tb5_fetch){
		.sink = sink->handle,
		.source = source ? source->handle : 0,
		.number = next_number(0),
		.length = sink->length,
		.way = way,
	};
}

/* Like the cable, it drops the fetch if there is no room. */
void fetch_send(struct port *by, const struct port *to, const struct odl_tb5_fetch *fetch,
		const void *bytes, size_t size)
{
	struct odl_tb5_frame *frame;

	if (port_unsent(by) < by->bind.tx_slots) {
		frame = port_compose(by, to, 0, sizeof(*frame) + sizeof(*fetch) + size);
		frame->kind = ODL_TB5_KIND_FETCH;
		memcpy(frame + 1, fetch, sizeof(*fetch));
		if (size)
			memcpy((void *)(frame + 1) + sizeof(*fetch), bytes, size);
		port_publish(by);
	}
	port_kick(by);
}

/* Returns false if no report came in time. */
bool report_take(struct port *port, struct odl_tb5_fetch *report, int timeout_ms)
{
	const struct odl_tb5_frame *frame = port_peek(port);

	if (!frame && timeout_ms) {
		port_set_wake(port, ODL_TB5_WAKE_ALWAYS);
		port_poll(port, POLLIN, timeout_ms);
		frame = port_peek(port);
	}
	if (!frame)
		return false;
	expect(frame->kind == ODL_TB5_KIND_REPORT);
	expect((frame->length & ~ODL_TB5_LENGTH_MARK) == sizeof(*frame) + sizeof(*report));
	memcpy(report, frame + 1, sizeof(*report));
	port_consume(port);
	return true;
}

/* Repeats one fetch until it is reported. */
struct odl_tb5_fetch fetch_finish(struct port *by, const struct port *to,
				  const struct odl_tb5_fetch *fetch, const void *bytes, size_t size)
{
	double deadline = now() + PATIENCE_S;
	struct odl_tb5_fetch report;

	for (;;) {
		expect(now() < deadline);
		fetch_send(by, to, fetch, bytes, size);
		while (report_take(by, &report, REPEAT_MS))
			if (report.number == fetch->number)
				return report;
	}
}

static void send_all(const struct transfer *transfer, const struct odl_tb5_fetch *slots)
{
	for (int slot = 0; slot < ODL_TB5_FETCH_SLOTS; slot++)
		if (slots[slot].length)
			fetch_send(transfer->by, transfer->sink->port, &slots[slot], NULL, 0);
}

/* Whatever a report says has landed must be there. */
static void take_report(struct transfer *transfer, struct odl_tb5_fetch *fetch,
			const struct odl_tb5_fetch *report)
{
	const uint8_t *sink = transfer->sink->bytes, *source = transfer->source->bytes;

	expect(report->sink == fetch->sink && report->length == fetch->length);
	expect(report->position <= fetch->length && report->way <= transfer->way);
	expect(!sink || !source ||
	       !memcmp(sink + fetch->sink_offset, source + fetch->source_offset, report->position));
	transfer->landed[report->way] += report->position;
	transfer->short_fetches += report->position < fetch->length;
	fetch->number = next_number(fetch->number % ODL_TB5_FETCH_SLOTS);
	fetch->sink_offset += report->position;
	fetch->source_offset += report->position;
	fetch->length -= report->position;
}

/* Gives each free slot the next chunk, and returns how many are in use. */
static int start_chunks(const struct transfer *transfer, struct odl_tb5_fetch *slots,
			uint32_t *started)
{
	int busy = 0;

	for (int slot = 0; slot < ODL_TB5_FETCH_SLOTS; slot++) {
		struct odl_tb5_fetch *fetch = &slots[slot];

		if (!fetch->length && *started < transfer->length) {
			*fetch = fetch_of(transfer->sink, transfer->source, transfer->way);
			fetch->number = next_number(slot);
			fetch->sink_offset = transfer->sink_offset + *started;
			fetch->source_offset = transfer->source_offset + *started;
			fetch->length = MIN(transfer->length - *started, transfer->chunk);
			*started += fetch->length;
			fetch_send(transfer->by, transfer->sink->port, fetch, NULL, 0);
		}
		busy += !!fetch->length;
	}
	return busy;
}

/* Returns a report's status that was not ODL_TB5_FETCH_OK, if any. Nothing lands afterwards. */
uint8_t transfer_run(struct transfer *transfer)
{
	struct odl_tb5_fetch slots[ODL_TB5_FETCH_SLOTS] = {}, report, *fetch;
	double deadline = now() + 2 * PATIENCE_S;
	uint8_t status = ODL_TB5_FETCH_OK;
	uint32_t started = 0;

	while (start_chunks(transfer, slots, &started)) {
		expect(now() < deadline);
		if (!report_take(transfer->by, &report, REPEAT_MS)) {
			send_all(transfer, slots);
			continue;
		}
		fetch = &slots[report.number % ODL_TB5_FETCH_SLOTS];
		if (!fetch->length || report.number != fetch->number)
			continue;
		if (report.status) {
			status = report.status;
			started = transfer->length;
			fetch->length = 0;
			continue;
		}
		take_report(transfer, fetch, &report);
		if (fetch->length)
			fetch_send(transfer->by, transfer->sink->port, fetch, NULL, 0);
	}
	return status;
}

/* The sink's port fills it from the start of the source. */
uint8_t move_all(const struct range *sink, const struct range *source, uint8_t way)
{
	return transfer_run(&(struct transfer){
		.by = sink->port, .sink = sink, .source = source,
		.length = sink->length, .chunk = ODL_TB5_FETCH_MAX, .way = way,
	});
}

/* Returns a fetch in slot 0 that has brought its first bytes to a blank sink. */
struct odl_tb5_fetch begin_landing_by(struct port *by, const struct range *sink,
				      const struct range *source, uint8_t way)
{
	struct odl_tb5_fetch fetch = fetch_of(sink, source, way), report;
	double deadline = now() + PATIENCE_S, repeat_at = 0;

	while (holds_only(sink->bytes, 8, CANARY)) {
		expect(now() < deadline);
		if (now() > repeat_at) {
			fetch_send(by, sink->port, &fetch, NULL, 0);
			repeat_at = now() + REPEAT_MS / 1e3;
		}
		if (report_take(by, &report, 1) && report.number == fetch.number &&
		    holds_only(sink->bytes, 8, CANARY))
			fetch.number = next_number(0);
	}
	return fetch;
}

struct odl_tb5_fetch begin_landing(const struct range *sink, const struct range *source, uint8_t way)
{
	return begin_landing_by(sink->port, sink, source, way);
}

/* Returns once bytes have crossed by each way, behind all that were on their way. */
void flush_cable(struct pair *pair)
{
	/* Only a fetch of more than a frame waits its turn at the source. */
	struct range source = source_open(pair, 0, 2 * PAGE), sink = sink_open(pair, 0, 2 * PAGE);

	for (int way = 0; way < ODL_TB5_WAYS; way++)
		expect(!move_all(&sink, &source, way));
	range_close(&sink);
	range_close(&source);
}
