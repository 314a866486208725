/*
 * streamcheck CHECK INDEX [INDEX SETTING SETTING]: two processes use the C API on each other.
 * They share simulated cable INDEX, or each has a device and a NAME=VALUE of its own.
 * In place of an INDEX, a process may be given the name of the other's host.
 */
#include "streamcheck.h"

#include <ctype.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>

struct side side;
odl_tb5_t cable;
int cable_index;

void open_stream(uint8_t id)
{
	uint8_t opened;

	OK(odl_tb5_stream_open(cable, id, &opened));
	EXPECT(opened, id);
}

void set_nonblocking(bool on)
{
	OK(fcntl(odl_tb5_get_fd(cable), F_SETFL, on ? O_NONBLOCK : 0));
}

bool polls(short events, int timeout)
{
	struct pollfd watch = {odl_tb5_get_fd(cable), events, 0};

	return poll(&watch, 1, timeout) == 1 && watch.revents == events;
}

int send_pattern(uint8_t from, uint8_t to, uint32_t length, uint64_t seed)
{
	void *data = malloc(length);

	fill(data, length, seed);

	int result = odl_tb5_stream_send(cable, from, to, data, length);

	memset(data, 0, length);
	__asm__ volatile("" : : "r"(data) : "memory"); /* the wipe must happen */
	free(data);
	return result;
}

void receive_pattern(uint8_t id, uint8_t from, uint32_t length, uint64_t seed)
{
	void *data = malloc(length + 100);
	uint32_t actual;
	uint8_t source;

	OK(odl_tb5_stream_recv(cable, id, data, length + 100, &source, &actual));
	EXPECT(source, from);
	EXPECT(actual, length);
	CHECK(holds(data, length, seed));
	free(data);
}

static void check_refusals(void)
{
	struct odl_tb5_peer_info peer;
	odl_tb5_t other;
	uint8_t id, byte = 0;

	OK(odl_tb5_get_peer(cable, &peer));
	EXPECT(peer.state, ODL_TB5_STATE_READY);
	CHECK(peer.link_speed && peer.link_width && peer.device_name[0]);

	EXPECT(odl_tb5_open(&other, 999), -ENOENT);
	EXPECT(odl_tb5_open(NULL, 0), -EINVAL);
	EXPECT(odl_tb5_open_path(&other, "/no/such/file"), -ENOENT);
	EXPECT(odl_tb5_open_path(&other, "/dev/null"), -ENOTTY);
	EXPECT(odl_tb5_open_host(&other, NULL), -EINVAL);
	EXPECT(odl_tb5_poll(NULL, NULL), -EINVAL);
	odl_tb5_close(NULL);

	EXPECT(odl_tb5_stream_send(cable, 9, 9, &byte, 1), -ENOENT);
	EXPECT(odl_tb5_stream_close(cable, 9), -ENOENT);
	OK(odl_tb5_stream_open(cable, 0, &id));
	EXPECT(id, 20);
	EXPECT(odl_tb5_stream_open(cable, id, &byte), -EBUSY);
	EXPECT(odl_tb5_stream_send(cable, id, id, &byte, 0), -EINVAL);
	EXPECT(odl_tb5_stream_send(cable, id, 0, &byte, 1), -EINVAL);
	EXPECT(odl_tb5_stream_send(cable, id, id, &byte, UINT32_MAX), -EMSGSIZE);
	EXPECT(odl_tb5_stream_recv(cable, id, NULL, 1, NULL, NULL), -EINVAL);
	EXPECT(odl_tb5_stream_wait_rx(cable, id, BRIEFLY), -ETIMEDOUT);
	OK(odl_tb5_stream_close(cable, id));
}

/* Both ends send before they receive, which works only if a message is taken without a reader. */
static void check_sizes(void)
{
	static const uint32_t sizes[] = {1,    7,     3999,    4000,	4001,
					 4097, 65537, 1 << 20, 3000001, 9 << 20};
	uint8_t byte, source;
	uint32_t length;

	open_stream(1);
	for (size_t i = 0; i < COUNT(sizes); i++) {
		OK(send_pattern(1, 1, sizes[i], 2 * i + side.rank));
		receive_pattern(1, 1, sizes[i], 2 * i + !side.rank);
	}
	OK(send_pattern(1, 1, 5000, 1));
	EXPECT(odl_tb5_stream_recv(cable, 1, &byte, 1, &source, &length), -EMSGSIZE);
	EXPECT(length, 5000);
	receive_pattern(1, 1, 5000, 1);
	OK(odl_tb5_stream_close(cable, 1));
}

static void check_early_messages(void)
{
	open_stream(2);
	for (int i = 0; i < 20; i++)
		OK(send_pattern(2, 3, 1 + 1000 * i, i));
	OK(odl_tb5_stream_wait_tx(cable, 2, PATIENCE));
	barrier(&side);
	CHECK(!polls(POLLIN, 0));
	open_stream(3);
	CHECK(polls(POLLIN, PATIENCE));
	for (int i = 0; i < 20; i++)
		receive_pattern(3, 2, 1 + 1000 * i, i);
	OK(odl_tb5_stream_close(cable, 2));
	OK(odl_tb5_stream_close(cable, 3));
}

static void *converse(void *argument)
{
	uint8_t id = (uintptr_t)argument, opposite = 256 - id;

	for (int i = 0; i < 4; i++) {
		OK(send_pattern(id, opposite, id + 3000 * i, id << 8 | i));
		receive_pattern(id, opposite, opposite + 3000 * i, opposite << 8 | i);
	}
	OK(odl_tb5_stream_wait_tx(cable, id, PATIENCE));
	return NULL;
}

static void check_every_stream(void)
{
	pthread_t threads[256];
	uint8_t id;

	for (int i = 1; i <= 255; i++)
		OK(odl_tb5_stream_open(cable, 0, &id));
	EXPECT(odl_tb5_stream_open(cable, 0, &id), -ENOSPC);
	for (uintptr_t i = 1; i <= 255; i++)
		OK(pthread_create(&threads[i], NULL, converse, (void *)i));
	for (int i = 1; i <= 255; i++)
		OK(pthread_join(threads[i], NULL));
	for (int i = 1; i <= 255; i++)
		OK(odl_tb5_stream_close(cable, i));
}

#define STALLED 4
#define MOVING 5

static void ping_pong(void)
{
	for (int i = 0; i < 10; i++) {
		OK(send_pattern(MOVING, MOVING, 1 + 9000 * i, i));
		receive_pattern(MOVING, MOVING, 1 + 9000 * i, i);
	}
}

static void *send_one_more(void *length)
{
	OK(send_pattern(STALLED, STALLED, (uintptr_t)length, 0));
	return NULL;
}

/* Rank 0 fills a stream that rank 1 does not read. */
static void stall_with(uintptr_t length)
{
	int sent = 0, theirs, result;
	pthread_t blocked;

	if (side.rank == 0) {
		set_nonblocking(true);
		CHECK(polls(POLLOUT, 0));
		while (!(result = send_pattern(STALLED, STALLED, length, sent)))
			CHECK(++sent * length < 64 << 20);
		EXPECT(result, -EAGAIN);
		OK(odl_tb5_stream_wait_tx(cable, STALLED, PATIENCE));
		CHECK(!polls(POLLOUT, BRIEFLY));
		set_nonblocking(false);
		OK(pthread_create(&blocked, NULL, send_one_more, (void *)length));
	}
	ping_pong();
	if (side.rank == 0)
		EXPECT(pthread_tryjoin_np(blocked, NULL), EBUSY);
	trade(&side, &sent, &theirs, sizeof(sent));
	if (side.rank == 0) {
		CHECK(polls(POLLOUT, PATIENCE));
		OK(pthread_join(blocked, NULL));
		return;
	}
	for (int i = 0; i <= theirs; i++)
		receive_pattern(STALLED, STALLED, length, i % theirs);
}

static void check_a_stalled_reader(void)
{
	open_stream(STALLED);
	open_stream(MOVING);
	barrier(&side);
	stall_with(2000);
	OK(odl_tb5_stream_close(cable, STALLED));
	OK(odl_tb5_stream_close(cable, MOVING));
}

static void check_polling(void)
{
	char byte;

	open_stream(6);
	set_nonblocking(true);
	for (uint32_t length = 10; length <= 1000000; length *= 10) {
		EXPECT(odl_tb5_stream_recv(cable, 6, &byte, 1, NULL, NULL), -EAGAIN);
		CHECK(!polls(POLLIN, 0));
		barrier(&side);
		OK(send_pattern(6, 6, length, length));
		CHECK(polls(POLLIN, PATIENCE));
		OK(odl_tb5_stream_wait_rx(cable, 6, 0));
		receive_pattern(6, 6, length, length);
	}
	set_nonblocking(false);
	OK(odl_tb5_stream_close(cable, 6));
}

static void *receive_nothing(void *result)
{
	char byte;

	*(int *)result = odl_tb5_stream_recv(cable, 7, &byte, 1, NULL, NULL);
	return NULL;
}

static void ignore(int signal)
{
	(void)signal;
}

static void check_interruptions(void)
{
	struct sigaction action = {.sa_handler = ignore, .sa_flags = SA_ONSTACK};
	pthread_t reader;
	int result;

	open_stream(7);
	OK(sigaction(SIGUSR1, &action, NULL));
	OK(pthread_create(&reader, NULL, receive_nothing, &result));
	while (pthread_tryjoin_np(reader, NULL)) {
		pthread_kill(reader, SIGUSR1);
		usleep(BRIEFLY * 1000);
	}
	EXPECT(result, -EINTR);

	/* The close may come before the reader has begun. */
	do {
		OK(pthread_create(&reader, NULL, receive_nothing, &result));
		usleep(BRIEFLY * 1000);
		OK(odl_tb5_stream_close(cable, 7));
		OK(pthread_join(reader, NULL));
		open_stream(7);
	} while (result == -ENOENT);
	EXPECT(result, -ECANCELED);
	OK(odl_tb5_stream_close(cable, 7));
}

/* Only messages that are long enough to be pinned, so that the counters can show their way. */
static void check_long_messages(void)
{
	static const uint32_t lengths[] = {256 << 10, 300001, 1 << 20};
	size_t verified = 0;

	open_stream(1);
	barrier(&side);
	for (size_t i = 0; i < 2 * COUNT(lengths); i++) {
		uint32_t length = lengths[i / 2];

		if (side.rank == 0) {
			set_nonblocking(i % 2);
			OK(send_pattern(1, 1, length, i));
		} else {
			receive_pattern(1, 1, length, i);
			verified += length;
		}
		barrier(&side);
	}
	printf("rank %d verified %zu bytes\n", side.rank, verified);
}

static void check_all(void)
{
	static void (*const checks[])(void) = {
		check_refusals,		check_sizes,   check_every_stream,  check_early_messages,
		check_a_stalled_reader, check_polling, check_interruptions, check_double_buffers,
		check_dmabufs,
	};

	for (size_t i = 0; i < COUNT(checks); i++) {
		checks[i]();
		barrier(&side);
	}
}

int main(int argc, char **argv)
{
	char path[64];

	CHECK(argc == 3 || argc == 6);
	side = split(argc == 6 ? argv + 4 : NULL);

	const char *target = argv[argc == 6 ? 2 + side.rank : 2];

	cable_index = atoi(target);
	if (!strcmp(argv[1], "sharing")) {
		check_sharing();
		return 0;
	}
	snprintf(path, sizeof(path), "/dev/odl_tb5_%d", cable_index);
	if (!isdigit(target[0]))
		OK(odl_tb5_open_host(&cable, target));
	else if (side.rank)
		OK(odl_tb5_open(&cable, cable_index));
	else
		OK(odl_tb5_open_path(&cable, path));
	OK(odl_tb5_wait_peer(cable, PATIENCE));
	barrier(&side);
	if (!strcmp(argv[1], "farewell"))
		check_farewell();
	else if (!strcmp(argv[1], "death"))
		check_death();
	else if (!strcmp(argv[1], "flood"))
		check_flood();
	else if (!strcmp(argv[1], "long"))
		check_long_messages();
	else if (!strcmp(argv[1], "gpu-bulk"))
		check_gpu_bulk();
	else if (!strcmp(argv[1], "gpu-edges"))
		check_gpu_edges();
	else if (!strcmp(argv[1], "gpu-refused"))
		check_gpu_refused();
	else if (!strcmp(argv[1], "all"))
		check_all();
	else
		return 2;
	odl_tb5_close(cable);
	reap(&side, 0);
	printf("rank %d passed\n", side.rank);
	return 0;
}
