// SPDX-License-Identifier: MIT
/* Checks of grants of dma-bufs, which need odl_fakegpu. */

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "fakegpu.h"
#include "grants.h"

#define SIZE	(ODL_TB5_FETCH_MAX + 8 * PAGE)

/* A whole buffer. Its range has no bytes that the process could look at. */
struct buffer {
	int fd;
	struct range range;
};

static int gpu(void)
{
	static int fd;

	fd = fd ?: open(FAKEGPU_PATH, O_RDWR);
	expect(fd > 0);
	return fd;
}

static int mappings(int fd)
{
	return ioctl(gpu(), FAKEGPU_MAPPINGS, fd);
}

static struct buffer buffer_alloc(unsigned int flags)
{
	struct buffer buffer = { fakegpu_alloc(gpu(), SIZE, flags), { .length = SIZE } };

	expect(buffer.fd >= 0);
	return buffer;
}

static int buffer_try_grant(struct buffer *buffer, struct port *port, const struct port *peer,
			    uint64_t offset, uint32_t rights)
{
	struct odl_tb5_grant grant = {
		offset, buffer->range.length, rights, buffer->fd, peer->host, peer->bind.port, 0
	};
	int result = ioctl(port->fd, ODL_TB5_GRANT, &grant);

	buffer->range.port = port;
	buffer->range.handle = grant.handle;
	return result;
}

/* A controller that has not given a frame back yet may hold on to a source for a moment. */
static void buffer_free(struct buffer *buffer)
{
	expect_eventually(!mappings(buffer->fd));
	close(buffer->fd);
}

/* A grant of @length bytes from @offset on, of a buffer or of memory that is SIZE bytes of @image. */
struct end {
	struct buffer buffer;
	struct range memory;
	struct range *granted;
};

enum kind { MEMORY = -1, SCATTERED, CONTIGUOUS = FAKEGPU_CONTIGUOUS };

static void end_open(struct end *end, enum kind kind, struct port *port, const struct port *peer,
		     uint32_t offset, uint32_t length, const uint8_t *image)
{
	if (kind == MEMORY) {
		end->memory = range_open(port, peer, offset, length, READ_WRITE);
		memcpy(end->memory.bytes, image + offset, length);
		end->granted = &end->memory;
		return;
	}
	end->buffer = buffer_alloc(kind);
	end->buffer.range.length = length;
	expect(!fakegpu_write(gpu(), end->buffer.fd, 0, image, SIZE));
	expect(!buffer_try_grant(&end->buffer, port, peer, offset, READ_WRITE));
	end->granted = &end->buffer.range;
}

/* Reads the end back into @image. */
static struct odl_tb5_revoke end_close(struct end *end, uint32_t offset, uint8_t *image)
{
	struct odl_tb5_revoke revoke;

	if (end->granted == &end->memory) {
		memcpy(image + offset, end->memory.bytes, end->memory.length);
		return range_close(&end->memory);
	}
	revoke = range_revoke(end->granted, 0);
	expect(!fakegpu_read(gpu(), end->buffer.fd, 0, image, SIZE));
	buffer_free(&end->buffer);
	return revoke;
}

enum { NO_WAY = ODL_TB5_WAYS };

/* Offsets and lengths, and the way that they must take where there is a direct ring. */
static const struct move {
	enum kind source_kind;
	uint32_t source_offset;
	enum kind sink_kind;
	uint32_t sink_offset;
	uint32_t length;
	uint8_t way;
} moves[] = {
	{ SCATTERED, 0, SCATTERED, 0, SIZE, DIRECT_RECEIVE },
	{ SCATTERED, 2 * PAGE, CONTIGUOUS, 3 * PAGE, 20 * PAGE, DIRECT_RECEIVE },
	{ SCATTERED, PAGE + 8, SCATTERED, PAGE, 100, DIRECT_RECEIVE },
	{ CONTIGUOUS, PAGE + 8, SCATTERED, PAGE, 9 * PAGE, DIRECT_RECEIVE },
	{ MEMORY, 0, SCATTERED, PAGE, 20 * PAGE, DIRECT_RECEIVE },
	{ MEMORY, 123, SCATTERED, PAGE, 20 * PAGE, DIRECT_RECEIVE },
	{ SCATTERED, PAGE, MEMORY, 0, 20 * PAGE, DIRECT_RECEIVE },
	{ SCATTERED, PAGE + 5, MEMORY, 77, SIZE - 2 * PAGE + 9, DIRECT_SEND },
	{ SCATTERED, 8, SCATTERED, 0, 2 * PAGE, NO_WAY },
	{ MEMORY, 0, SCATTERED, 8, PAGE, NO_WAY },
	{ MEMORY, 0, SCATTERED, 0, PAGE + 1, NO_WAY },
	{}
};

static void move(struct pair *pair, const struct move *move, uint8_t way)
{
	static uint8_t sent[SIZE], got[SIZE];
	uint32_t landed = way == NO_WAY ? 0 : move->length, end = move->sink_offset + landed;
	struct end source, sink;
	struct transfer transfer = {
		.by = &pair->from, .length = move->length, .way = DIRECT_RECEIVE,
		/* More than one run, so that a fetch can land in part. */
		.chunk = 18 * PAGE,
	};

	fill(sent, SIZE, next_number(0));
	memset(got, CANARY, SIZE);
	end_open(&source, move->source_kind, &pair->from, &pair->to, move->source_offset,
		 move->length, sent);
	end_open(&sink, move->sink_kind, &pair->to, &pair->from, move->sink_offset, move->length, got);
	transfer.source = source.granted;
	transfer.sink = sink.granted;
	expect(transfer_run(&transfer) == (landed ? ODL_TB5_FETCH_OK : ODL_TB5_FETCH_NO_WAY));
	expect(!landed || transfer.landed[way] == landed);
	end_close(&sink, move->sink_offset, got);
	expect(!end_close(&source, move->source_offset, sent).sent[PLACED]);
	expect(!memcmp(got + move->sink_offset, sent + move->source_offset, landed));
	/* The direct ring's markers may land in the range of a fetch that fails. */
	end = landed ? end : end + move->length;
	expect(holds_only(got, move->sink_offset, CANARY) && holds_only(got + end, SIZE - end, CANARY));
}

void check_dmabuf(int a, int b)
{
	struct pair pair = pair_open(a, b);

	for (const struct move *next = moves; next->length; next++) {
		if (has_direct_ring(b))
			move(&pair, next, next->way);
		else
			move(&pair, next, next->sink_kind == MEMORY ? DIRECT_SEND : NO_WAY);
	}
	expect(!pinned_kib());
}

static void bad_grants(struct pair *pair)
{
	struct buffer buffer = buffer_alloc(0), read_only = buffer_alloc(FAKEGPU_READ_ONLY);
	struct port far = { .host = pair->to.host % 100 + 1, .bind.port = 1 };
	struct port *from = &pair->from, *to = &pair->to;

	expect(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, buffer.fd, 0) == MAP_FAILED);
	expect_errno(buffer_try_grant(&buffer, from, to, 1, READ_WRITE), EINVAL);
	expect_errno(buffer_try_grant(&buffer, from, to, -1ULL, READ_WRITE), EINVAL);
	expect_errno(buffer_try_grant(&buffer, from, &far, 0, READ_WRITE), EHOSTUNREACH);
	expect_errno(buffer_try_grant(&read_only, from, to, 0, ODL_TB5_GRANT_WRITE), EACCES);
	expect(!mappings(buffer.fd) && !mappings(read_only.fd));
	expect(!buffer_try_grant(&read_only, from, to, 0, ODL_TB5_GRANT_READ));
	expect(mappings(read_only.fd) == 1);
	range_revoke(&read_only.range, 0);
	expect(!mappings(read_only.fd));
}

/* The processor never touches a dma-buf, even if a fetch allows no other way. */
static void no_copies(struct pair *pair)
{
	struct range source = source_open(pair, 0, SIZE), sink = sink_open(pair, 0, SIZE);
	struct buffer from = buffer_alloc(0), to = buffer_alloc(0);
	struct odl_tb5_fetch fetch;

	expect(!buffer_try_grant(&from, &pair->from, &pair->to, 0, READ_WRITE));
	expect(!buffer_try_grant(&to, &pair->to, &pair->from, 0, READ_WRITE));
	expect(move_all(&sink, &from.range, PLACED) == ODL_TB5_FETCH_NO_WAY && range_is_blank(&sink));
	expect(move_all(&to.range, &source, DIRECT_SEND) == ODL_TB5_FETCH_NO_WAY);
	fetch = fetch_of(&to.range, NULL, DIRECT_RECEIVE);
	fetch.length = 1;
	expect(fetch_finish(&pair->from, &pair->to, &fetch, "", 1).status == ODL_TB5_FETCH_NO_WAY);

	/* A grant keeps its buffer. */
	expect(!close(from.fd) && !move_all(&sink, &from.range, DIRECT_RECEIVE));
	expect(holds_only(sink.bytes, SIZE, 0));
}

struct work {
	int fd;
	bool over;
};

/* The GPU's work ends some time after the buffer has been attached. */
static void *finish_work(void *argument)
{
	struct work *work = argument;

	expect_eventually(mappings(work->fd));
	usleep(200000);
	__atomic_store_n(&work->over, true, __ATOMIC_SEQ_CST);
	expect(!ioctl(gpu(), FAKEGPU_SIGNAL, work->fd));
	return NULL;
}

static void expect_wait(struct pair *pair, unsigned long begin, uint32_t rights)
{
	struct buffer buffer = buffer_alloc(0);
	struct work work = { buffer.fd, false };
	pthread_t thread;

	expect(!ioctl(gpu(), begin, buffer.fd) && !pthread_create(&thread, NULL, finish_work, &work));
	expect(!buffer_try_grant(&buffer, &pair->from, &pair->to, 0, rights));
	expect(__atomic_load_n(&work.over, __ATOMIC_SEQ_CST) && !pthread_join(thread, NULL));
}

static void ignore(int signal)
{
	(void)signal;
}

static void fences(struct pair *pair)
{
	struct buffer buffer = buffer_alloc(0);

	expect_wait(pair, FAKEGPU_BEGIN_WRITING, ODL_TB5_GRANT_READ);
	expect_wait(pair, FAKEGPU_BEGIN_WRITING, ODL_TB5_GRANT_WRITE);
	expect_wait(pair, FAKEGPU_BEGIN_READING, ODL_TB5_GRANT_WRITE);

	/* Readers do not wait for each other, and a writer's wait can be interrupted. */
	expect(!ioctl(gpu(), FAKEGPU_BEGIN_READING, buffer.fd));
	expect(!buffer_try_grant(&buffer, &pair->from, &pair->to, 0, ODL_TB5_GRANT_READ));
	expect(!sigaction(SIGALRM, &(struct sigaction){ .sa_handler = ignore }, NULL));
	ualarm(100000, 100000);
	expect_errno(buffer_try_grant(&buffer, &pair->from, &pair->to, 0, READ_WRITE), EINTR);
	ualarm(0, 0);
	expect(mappings(buffer.fd) == 1);
}

void check_dmabuf_rules(int a, int b)
{
	struct pair pair = pair_open(a, b);

	bad_grants(&pair);
	no_copies(&pair);
	fences(&pair);
}

/* No bounce buffer hides a write to a dma-buf that comes after the revoke. */
static bool revoke_under_dma(struct pair *pair, const struct range *source)
{
	static const uint8_t zeros[SIZE];
	static uint8_t got[SIZE];
	struct buffer sink = buffer_alloc(0);
	double deadline = now() + PATIENCE_S;
	struct odl_tb5_fetch fetch;
	bool under_way;

	sink.range.length = ODL_TB5_FETCH_MAX;
	expect(!buffer_try_grant(&sink, &pair->to, &pair->from, 0, ODL_TB5_GRANT_WRITE));
	do {
		expect(now() < deadline);
		fetch = fetch_of(&sink.range, source, DIRECT_RECEIVE);
		fetch_send(&pair->to, &pair->to, &fetch, NULL, 0);
		report_take(&pair->to, &fetch, 1);
		expect(!fakegpu_read(gpu(), sink.fd, 0, got, PAGE));
	} while (holds_only(got, PAGE, 0));
	under_way = !range_revoke(&sink.range, 0).landed[DIRECT_RECEIVE];
	expect(!fakegpu_write(gpu(), sink.fd, 0, zeros, SIZE));
	flush_cable(pair);
	expect(!fakegpu_read(gpu(), sink.fd, 0, got, SIZE) && holds_only(got, SIZE, 0));
	buffer_free(&sink);
	return under_way;
}

/* Needs a slow cable. */
void check_dmabuf_revoke(int a, int b)
{
	struct pair pair = pair_open(a, b);
	struct range source = source_open(&pair, 0, SIZE);

	expect_in_some_try(revoke_under_dma(&pair, &source));
}

/* After "granted" the caller takes the first device's controller from its driver, and sends a line. */
void check_dmabuf_unbound(int a, int b)
{
	struct pair pair = pair_open(a, b);
	struct buffer lost = buffer_alloc(0), kept = buffer_alloc(0);

	expect(!buffer_try_grant(&lost, &pair.from, &pair.to, 0, READ_WRITE));
	expect(!buffer_try_grant(&kept, &pair.to, &pair.from, 0, READ_WRITE));
	puts("granted");
	expect(getchar() == '\n');
	expect(!mappings(lost.fd) && range_revoke(&lost.range, 0).lapsed);
	expect(mappings(kept.fd) == 1 && !range_revoke(&kept.range, 0).lapsed);
}
