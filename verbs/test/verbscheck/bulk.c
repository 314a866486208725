/*
 * Long transfers between two processes. Over a cable these are the ones that the module serves from
 * pinned memory, so each is made often enough for its memory to be leased.
 */
#include "check.h"

#include <signal.h>
#include <string.h>
#include <sys/wait.h>

enum {
	PAGE = 4096,
	LONG = 256 << 10,
	MARGIN = 2 * PAGE,
	ROUNDS = 3
};

static const struct shape {
	uint32_t length, here, there;
} shapes[] = {
	{LONG, 0, 0},
	{LONG + PAGE + 123, 16, 16},
	{2 * LONG + 5, 1000, 24},
};

static struct ibv_send_wr to_offset(struct side *side, enum ibv_wr_opcode opcode,
				    struct ibv_sge *sge, size_t offset)
{
	struct ibv_send_wr wr = request(side, opcode, sge);

	wr.wr.rdma.remote_addr += offset;
	return wr;
}

static void transfer(struct side *side, enum ibv_wr_opcode opcode, struct shape shape)
{
	struct ibv_sge sge = element(side, MARGIN + shape.here, shape.length);

	EQUAL(post(side, to_offset(side, opcode, &sge, MARGIN + shape.there)), 0);
	COMPLETES(side, IBV_WC_SUCCESS);
}

/* Checks what has landed and the margins around it, and clears it. */
static void take(struct side *side, size_t offset, size_t length, unsigned int seed)
{
	CHECK(is_zero(side->memory, MARGIN + offset));
	CHECK(is_filled(side->memory + MARGIN + offset, length, seed));
	CHECK(is_zero(side->memory + MARGIN + offset + length, MARGIN));
	memset(side->memory + MARGIN + offset, 0, length);
}

static void finish(struct side *side, pid_t child)
{
	meet();
	close_side(side);
	if (!child)
		exit(0);
	await_child(child);
}

/* The parent makes one operation on the child. */
static void operate(struct side *side, bool is_parent, enum ibv_wr_opcode opcode,
		    struct shape shape, unsigned int seed)
{
	bool is_source = is_parent != (opcode == IBV_WR_RDMA_READ);
	bool is_received = opcode == IBV_WR_SEND || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
	size_t offset = is_parent ? shape.here : shape.there;

	if (is_source)
		fill(side->memory + MARGIN + offset, shape.length, seed);
	if (!is_parent && is_received)
		EQUAL(post_receive(side, 0, element(side, MARGIN + offset, shape.length)), 0);
	meet();
	if (is_parent)
		transfer(side, opcode, shape);
	else if (is_received)
		EQUAL(completion(side).byte_len, shape.length);
	meet();
	take(side, offset, shape.length, seed);
}

CASE(long_transfers)
{
	static const enum ibv_wr_opcode opcodes[] = {IBV_WR_SEND,      IBV_WR_RDMA_WRITE_WITH_IMM,
						     IBV_WR_RDMA_READ, IBV_WR_RDMA_WRITE,
						     IBV_WR_RDMA_READ, IBV_WR_RDMA_WRITE};
	struct side side = {0};
	pid_t child = open_across_processes(&side);
	unsigned int seed = 0;

	for (size_t s = 0; s < COUNT(shapes); s++)
		for (size_t o = 0; o < COUNT(opcodes); o++)
			operate(&side, child, opcodes[o], shapes[s], ++seed);
	finish(&side, child);
}

/* The target sees the last word of the last write, and then everything before it. */
CASE(long_writes_keep_their_order)
{
	enum {
		WRITES = 4,
		STEP = LONG / 2
	};
	struct side side = {0};
	pid_t child = open_across_processes(&side);
	volatile uint8_t *last = side.memory + (WRITES - 1) * STEP + LONG - 1;

	for (unsigned int round = 0; round < ROUNDS; round++) {
		for (unsigned int i = 0; child && i < WRITES; i++) {
			struct ibv_sge sge = element(&side, i * LONG, LONG);

			fill(side.memory + i * LONG, LONG, round + 7 * i);
			EQUAL(post(&side, to_offset(&side, IBV_WR_RDMA_WRITE, &sge, i * STEP)), 0);
		}
		for (unsigned int i = 0; child && i < WRITES; i++)
			COMPLETES(&side, IBV_WC_SUCCESS);
		while (!child && !*last)
			usleep(100);
		for (unsigned int i = 0; !child && i < WRITES; i++)
			CHECK(is_filled(side.memory + i * STEP, i < WRITES - 1 ? STEP : LONG,
					round + 7 * i));
		if (!child)
			memset(side.memory, 0, WRITES * LONG);
		meet();
	}
	finish(&side, child);
}

static void use_often(struct side *side, bool is_parent)
{
	for (unsigned int round = 0; round < ROUNDS; round++)
		operate(side, is_parent, IBV_WR_RDMA_WRITE, shapes[0], round);
}

/* Reads and writes find the pages that are mapped now, and a forked child's stay its own. */
CASE(long_transfers_follow_the_mapping)
{
	struct side side = {0};
	pid_t child = open_across_processes(&side), copy = 0;
	int go[2];

	for (int i = 0; i < 2; i++) {
		use_often(&side, child);
		CHECK(mmap(side.memory, MEMORY, PROT_READ | PROT_WRITE,
			   MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == side.memory);
		operate(&side, child, i ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ, shapes[0], 100);
	}

	use_often(&side, child);
	EQUAL(pipe(go), 0);
	if (!child && !(copy = fork()))
		_exit(read(go[0], &(char){0}, 1) != 1 || !is_zero(side.memory, MARGIN + LONG));
	operate(&side, child, IBV_WR_RDMA_WRITE, shapes[0], 101);
	if (!child) {
		EQUAL(write(go[1], "", 1), 1);
		await_child(copy);
	}
	finish(&side, child);
}

CASE(long_write_after_deregistration)
{
	struct side side = {0};
	pid_t child = open_across_processes(&side);
	struct ibv_sge sge = element(&side, MARGIN, LONG);

	use_often(&side, child);
	if (!child) {
		EQUAL(ibv_dereg_mr(side.mr), 0);
		side.mr = NULL;
	}
	meet();
	if (child) {
		fill(side.memory + MARGIN, LONG, 1);
		EQUAL(post(&side, to_offset(&side, IBV_WR_RDMA_WRITE, &sge, MARGIN)), 0);
		COMPLETES(&side, IBV_WC_REM_ACCESS_ERR);
	}
	meet();
	if (!child) {
		EQUAL(async_event(&side), IBV_EVENT_QP_ACCESS_ERR);
		CHECK(is_zero(side.memory, MEMORY));
	}
	finish(&side, child);
}

/* The parent writes and reads back, one operation at a time. */
static void write_and_read(struct side *side, uint32_t length, unsigned int seed)
{
	struct shape shape = {length, 0, 0};

	fill(side->memory + MARGIN, length, seed);
	transfer(side, IBV_WR_RDMA_WRITE, shape);
	memset(side->memory + MARGIN, 0, length);
	transfer(side, IBV_WR_RDMA_READ, shape);
	take(side, 0, length, seed);
}

/* Only a module can pass this: every thread of the target is stopped. */
CASE(stopped_target_is_served)
{
	static const uint32_t lengths[] = {8, 5000, LONG};
	struct side side = {0};
	pid_t child = open_across_processes(&side);
	int status;

	if (child) {
		for (unsigned int i = 0; i < 10; i++)
			write_and_read(&side, 8, i);
		EQUAL(kill(child, SIGSTOP), 0);
		EQUAL(waitpid(child, &status, WUNTRACED), child);
		for (unsigned int i = 0; i < ROUNDS * COUNT(lengths); i++)
			write_and_read(&side, lengths[i % COUNT(lengths)], i);
		EQUAL(kill(child, SIGCONT), 0);
	}
	meet();
	CHECK(child || is_filled(side.memory + MARGIN, LONG, ROUNDS * COUNT(lengths) - 1));
	finish(&side, child);
}
