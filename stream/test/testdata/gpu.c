/* The dma-buf calls on memory that the processor cannot map. Rank 0 sends, and rank 1 receives. */
#include "streamcheck.h"

#include <poll.h>
#include <pthread.h>
#include <sys/resource.h>

#include "gpu.h"

#define STREAM 8
#define LONGEST (512 << 10)
#define SIZE (LONGEST + 2 * PAGE)

enum order {
	SEND_FIRST,
	RECEIVE_FIRST
};

static struct memory host, device;
static size_t verified, seed;

static void begin(void)
{
	host = host_memory(SIZE);
	device = gpu_memory(SIZE, 0);
	open_stream(STREAM);
	barrier(&side);
}

static void end(void)
{
	barrier(&side);
	while (dma_mappings(device))
		usleep(1000);
	printf("rank %d verified %zu bytes\n", side.rank, verified);
}

static int send_from(struct memory m, size_t offset, size_t length)
{
	if (m.host)
		return odl_tb5_stream_send(cable, STREAM, STREAM, m.host + offset, length);
	return odl_tb5_stream_send_dmabuf(cable, STREAM, STREAM, m.fd, offset, length);
}

/* Into the second page, with room to spare. */
static int receive_into(struct memory m, size_t length)
{
	put_end_mark(m, PAGE, length);
	if (m.host)
		return odl_tb5_stream_recv(cable, STREAM, m.host + PAGE, length + 9, NULL, NULL);
	return odl_tb5_stream_recv_dmabuf(cable, STREAM, m.fd, PAGE, length + 9);
}

static void verify(struct memory m, size_t length)
{
	CHECK(has_pattern_and_mark(m, PAGE, length, seed));
	verified += length;
}

/* Only a receive into a dma-buf can be posted without waiting for it. */
static void move(struct memory from, size_t offset, struct memory to, size_t length,
		 enum order order)
{
	if (getenv("TEST_VERBOSE") && side.rank == 0)
		fprintf(stderr, "%zu bytes from %d+%zu to %d, order %d\n", length, from.fd, offset,
			to.fd, order);
	seed++;
	if (side.rank == 0) {
		put_pattern(from, offset, length, seed);
		barrier(&side);
		OK(send_from(from, offset, length));
		/* The buffer is free again. */
		put_pattern(from, offset, length, 0);
		return;
	}
	if (order == RECEIVE_FIRST) {
		set_nonblocking(true);
		OK(receive_into(to, length));
		set_nonblocking(false);
	}
	barrier(&side);
	CHECK(polls(POLLIN, PATIENCE));
	OK(odl_tb5_stream_wait_rx(cable, STREAM, PATIENCE));
	if (order == SEND_FIRST)
		OK(receive_into(to, length));
	verify(to, length);
}

/* These are the moves that need no copy. */
static void move_directly(size_t length)
{
	move(device, 0, device, length, SEND_FIRST);
	move(device, 0, device, length, RECEIVE_FIRST);
	move(device, 0, host, length, SEND_FIRST);
	move(host, 0, device, length, RECEIVE_FIRST);
}

void check_gpu_bulk(void)
{
	begin();
	move_directly(LONGEST);
	move_directly(LONGEST / 2 + 1);
	end();
}

static void check_refusals_keep_the_message(void)
{
	seed++;
	if (side.rank == 0) {
		put_pattern(device, 0, 5000, seed);
		OK(send_from(device, 0, 5000));
		return;
	}
	EXPECT(odl_tb5_stream_recv_dmabuf(cable, STREAM, device.fd, 100, 5000), -EINVAL);
	EXPECT(odl_tb5_stream_recv_dmabuf(cable, STREAM, gpu_memory(SIZE, FAKEGPU_READ_ONLY).fd, 0,
					  5000),
	       -EACCES);
	EXPECT(odl_tb5_stream_recv_dmabuf(cable, STREAM, device.fd, 0, 4999), -EMSGSIZE);
	OK(receive_into(device, 5000));
	verify(device, 5000);
}

/* Both ends send before either has opened the stream, and other messages keep their places. */
static void check_early_messages_in_order(void)
{
	struct memory source = gpu_memory(SIZE, 0);

	seed++;
	put_pattern(source, 0, 50000, seed);
	set_nonblocking(true);
	OK(send_pattern(STREAM, 9, 60000, 1));
	OK(odl_tb5_stream_send_dmabuf(cable, STREAM, 9, source.fd, 0, 50000));
	close(source.fd);
	OK(send_pattern(STREAM, 9, 70000, 2));
	set_nonblocking(false);
	EXPECT(odl_tb5_stream_wait_tx(cable, STREAM, BRIEFLY), -ETIMEDOUT);
	barrier(&side);
	open_stream(9);
	receive_pattern(9, STREAM, 60000, 1);
	put_end_mark(device, PAGE, 50000);
	OK(odl_tb5_stream_recv_dmabuf(cable, 9, device.fd, PAGE, 50000));
	verify(device, 50000);
	receive_pattern(9, STREAM, 70000, 2);
	OK(odl_tb5_stream_wait_tx(cable, STREAM, PATIENCE));
}

static void check_closing_frees_the_sender(void)
{
	if (side.rank == 0) {
		OK(odl_tb5_stream_send_dmabuf(cable, STREAM, 9, device.fd, 0, 100));
		return;
	}
	OK(odl_tb5_stream_wait_rx(cable, 9, PATIENCE));
	OK(odl_tb5_stream_close(cable, 9));
}

/* One send takes two receives, and the next takes one. */
static void check_double_buffer_calls(void)
{
	seed++;
	if (side.rank == 0) {
		put_pattern(device, 0, 3 * PAGE + 5, seed);
		OK(odl_tb5_send_dmabuf(cable, device.fd, 0, 3 * PAGE + 5));
		OK(odl_tb5_send_dmabuf(cable, device.fd, 0, 2 * PAGE));
		return;
	}
	put_end_mark(device, PAGE, 3 * PAGE + 5);
	OK(odl_tb5_recv_dmabuf(cable, device.fd, PAGE, PAGE));
	OK(odl_tb5_recv_dmabuf(cable, device.fd, 2 * PAGE, 4 * PAGE));
	verify(device, 3 * PAGE + 5);
	put_pattern(device, PAGE, 2 * PAGE, 0);
	put_end_mark(device, PAGE, 2 * PAGE);
	OK(odl_tb5_recv_dmabuf(cable, device.fd, PAGE, 2 * PAGE));
	verify(device, 2 * PAGE);
}

static void *send_from_device(void *unused)
{
	OK(send_from(device, 0, PAGE));
	return unused;
}

/* A send waits for the GPU to finish writing, and other streams go on meanwhile. */
static void check_fence(void)
{
	pthread_t sender;

	seed++;
	open_stream(10);
	if (side.rank == 0) {
		OK(ioctl(gpu(), FAKEGPU_BEGIN_WRITING, device.fd));
		OK(pthread_create(&sender, NULL, send_from_device, NULL));
		usleep(10 * BRIEFLY * 1000);
	}
	OK(send_pattern(10, 10, 100, 1));
	receive_pattern(10, 10, 100, 1);
	if (side.rank == 0) {
		put_pattern(device, 0, PAGE, seed);
		OK(ioctl(gpu(), FAKEGPU_SIGNAL, device.fd));
		OK(pthread_join(sender, NULL));
		return;
	}
	OK(receive_into(device, PAGE));
	verify(device, PAGE);
}

/* The scenario takes CAP_IPC_LOCK away. Rank 0 can then pin nothing, and sends frames. */
static void check_a_sender_that_cannot_pin(void)
{
	struct rlimit before, none = {0, 0};

	OK(getrlimit(RLIMIT_MEMLOCK, &before));
	none.rlim_max = before.rlim_max;
	if (side.rank == 0) {
		OK(setrlimit(RLIMIT_MEMLOCK, &none));
		put_pattern(host, 0, 300000, ++seed);
		barrier(&side);
		OK(send_from(host, 0, 300000));
		barrier(&side);
		OK(setrlimit(RLIMIT_MEMLOCK, &before));
		barrier(&side);
		return;
	}
	seed++;
	set_nonblocking(true);
	OK(receive_into(device, 300000));
	set_nonblocking(false);
	barrier(&side);
	EXPECT(odl_tb5_stream_wait_rx(cable, STREAM, PATIENCE), -EOPNOTSUPP);
	barrier(&side);
	barrier(&side);
	OK(receive_into(device, 300000));
	verify(device, 300000);
}

/* Rank 0 leaves. What it had sent from host memory can still be received there. */
static void check_a_sender_that_has_left(void)
{
	seed++;
	if (side.rank == 0) {
		put_pattern(host, 0, 100, seed);
		OK(send_from(host, 0, 100));
		odl_tb5_close(cable);
		cable = NULL;
	}
	barrier(&side);
	if (side.rank == 1) {
		EXPECT(receive_into(device, 100), -EPIPE);
		OK(receive_into(host, 100));
		verify(host, 100);
	}
}

void check_gpu_edges(void)
{
	static const size_t lengths[] = {1, 4001, 32 << 10, (32 << 10) + 1};
	static void (*const checks[])(void) = {
		check_refusals_keep_the_message,
		check_early_messages_in_order,
		check_closing_frees_the_sender,
		check_a_sender_that_cannot_pin,
		check_fence,
		check_double_buffer_calls,
		check_a_sender_that_has_left,
	};

	begin();
	for (size_t i = 0; i < COUNT(lengths); i++) {
		move_directly(lengths[i]);
		move(host, 3, device, lengths[i], SEND_FIRST);
	}
	move(host, 3, device, 300001, SEND_FIRST);
	move(device, 77, host, 300001, SEND_FIRST);
	move(device, 77, device, 300001, RECEIVE_FIRST);
	for (size_t i = 0; i < COUNT(checks); i++) {
		barrier(&side);
		checks[i]();
	}
	end();
}

void check_gpu_refused(void)
{
	begin();
	EXPECT(send_from(device, 0, PAGE), -EOPNOTSUPP);
	EXPECT(receive_into(device, PAGE), -EOPNOTSUPP);
	move(host, 0, host, PAGE, SEND_FIRST);
	end();
}
