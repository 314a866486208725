/* The double-buffer and dma-buf calls. */
#include "streamcheck.h"

#include <linux/dma-buf.h>
#include <poll.h>

#define FRAMES(length) (((length) + 4095) / 4096)

static void send_front(size_t offset, size_t length, uint64_t seed, bool control)
{
	struct odl_tb5_completion counts;

	fill((char *)odl_tb5_tx_buffer(cable, NULL) + offset, length, seed);
	OK(odl_tb5_swap_tx(cable));
	OK((control ? odl_tb5_send_ctrl : odl_tb5_send)(cable, offset, length));
	OK(odl_tb5_wait_tx(cable, &counts));
	EXPECT(counts.tx_completed, FRAMES(length));
	EXPECT(counts.tx_submitted, FRAMES(length));
}

static void await_receives(uint32_t frames)
{
	struct odl_tb5_completion counts;

	for (; frames; frames -= counts.rx_completed) {
		OK(odl_tb5_wait_rx(cable, &counts));
		EXPECT(counts.rx_submitted, frames);
	}
}

void check_double_buffers(void)
{
	struct odl_tb5_completion counts;
	uint64_t tx_size, rx_size;
	size_t size;

	OK(odl_tb5_get_buf_info(cable, &tx_size, &rx_size));
	CHECK(odl_tb5_tx_buffer(cable, &size) && size == tx_size);
	CHECK(odl_tb5_rx_buffer(cable, &size) && size == rx_size);
	EXPECT(odl_tb5_send(cable, tx_size, 1), -EINVAL);
	EXPECT(odl_tb5_recv(cable, 2, SIZE_MAX), -EINVAL);

	/* A send that comes before its receive, and takes two to hold it. */
	send_front(64, 10000, side.rank, false);
	barrier(&side);
	OK(odl_tb5_recv(cable, 0, 4096));
	OK(odl_tb5_recv(cable, 4096, 8192));
	await_receives(3);
	OK(odl_tb5_swap_rx(cable));
	CHECK(holds(odl_tb5_rx_buffer(cable, NULL), 10000, !side.rank));

	for (size_t length = 1; length <= 1000000; length *= 100) {
		OK(odl_tb5_recv(cable, rx_size - length, length));
		OK(odl_tb5_poll(cable, &counts));
		EXPECT(counts.rx_completed, 0);
		EXPECT(counts.rx_submitted, FRAMES(length));
		barrier(&side);
		send_front(tx_size - length, length, length + side.rank, length == 100);
		CHECK(polls(POLLIN, PATIENCE));
		OK(odl_tb5_poll(cable, &counts));
		EXPECT(counts.rx_completed, FRAMES(length));
		CHECK(!polls(POLLIN, 0));

		char *end = (char *)odl_tb5_rx_buffer(cable, NULL) + rx_size;

		CHECK(!holds(end - length, length, length + !side.rank));
		OK(odl_tb5_swap_rx(cable));
		end = (char *)odl_tb5_rx_buffer(cable, NULL) + rx_size;
		CHECK(holds(end - length, length, length + !side.rank));
	}
}

#define EXPORTED (4 << 20)
#define LENGTH 1500001
#define FROM 5
#define TO ((2 << 20) + 3)

/*
 * Our own writes need a bracket too, or a bouncing exporter undoes them. A memfd refuses it.
 * udmabuf keeps the direction of its first bracket, and DMA debugging objects to any other later.
 */
static void bracket(struct exported memory, uint64_t end)
{
	struct dma_buf_sync sync = {end | DMA_BUF_SYNC_RW};

	ioctl(memory.fd, DMA_BUF_IOCTL_SYNC, &sync);
}

static void verify(struct exported memory)
{
	CHECK(holds(memory.bytes + TO, LENGTH, !side.rank));
	CHECK(!memory.bytes[TO - 1] && !memory.bytes[TO + LENGTH]);
	bracket(memory, DMA_BUF_SYNC_START);
	memset(memory.bytes + TO, 0, LENGTH);
	bracket(memory, DMA_BUF_SYNC_END);
}

void check_dmabufs(void)
{
	struct exported memory = export_memory(EXPORTED);
	struct odl_tb5_completion counts;
	int fd = memory.fd;

	bracket(memory, DMA_BUF_SYNC_START);
	fill(memory.bytes + FROM, LENGTH, side.rank);
	bracket(memory, DMA_BUF_SYNC_END);
	open_stream(8);
	EXPECT(odl_tb5_send_dmabuf(cable, -1, 0, 1), -EBADF);
	EXPECT(odl_tb5_send_dmabuf(cable, fd, -1, 1), -EINVAL);
	EXPECT(odl_tb5_recv_dmabuf(cable, side.socket, 0, 1), -EINVAL);
	EXPECT(odl_tb5_stream_send_dmabuf(cable, 8, 8, fd, 1, EXPORTED), -EINVAL);
	EXPECT(odl_tb5_stream_recv_dmabuf(cable, 9, fd, 0, 1), -ENOENT);

	/* On a blocking descriptor the data is in place when the receive returns. */
	OK(odl_tb5_stream_send_dmabuf(cable, 8, 8, fd, FROM, LENGTH));
	EXPECT(odl_tb5_stream_recv_dmabuf(cable, 8, fd, TO, LENGTH - 1), -EMSGSIZE);
	OK(odl_tb5_stream_recv_dmabuf(cable, 8, fd, TO, LENGTH));
	verify(memory);
	OK(odl_tb5_send_dmabuf(cable, fd, FROM, LENGTH));
	OK(odl_tb5_recv_dmabuf(cable, fd, TO, LENGTH));
	verify(memory);
	await_receives(FRAMES(LENGTH));
	OK(odl_tb5_wait_tx(cable, &counts));
	barrier(&side);

	set_nonblocking(true);
	OK(odl_tb5_recv_dmabuf(cable, fd, TO, LENGTH));
	barrier(&side);
	OK(odl_tb5_send_dmabuf(cable, fd, FROM, LENGTH));
	await_receives(FRAMES(LENGTH));
	verify(memory);

	OK(odl_tb5_stream_recv_dmabuf(cable, 8, fd, TO, LENGTH));
	EXPECT(odl_tb5_stream_wait_rx(cable, 8, BRIEFLY), -ETIMEDOUT);
	barrier(&side);
	OK(odl_tb5_stream_send_dmabuf(cable, 8, 8, fd, FROM, LENGTH));
	close(fd);
	memory.fd = -1;
	CHECK(polls(POLLIN, PATIENCE));
	OK(odl_tb5_stream_wait_rx(cable, 8, PATIENCE));
	verify(memory);
	set_nonblocking(false);
	OK(odl_tb5_stream_close(cable, 8));
}
