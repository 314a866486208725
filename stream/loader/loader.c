/*
 * libodl_tb5.so.0, which is what programs linked with -lodl_tb5 load. It starts the core on the
 * first call and no earlier, since the core reads the environment once.
 */
#include <errno.h>
#include <odl_tb5/odl_tb5.h>

#include "core.h"

#define FORWARD_AS(type, failure, name, parameters, ...)                                           \
	type odl_tb5_##name parameters                                                             \
	{                                                                                          \
		__typeof__(odl_tb5_##name) *call = ODL_CORE_FUNCTION(odl_tb5_##name);              \
                                                                                                   \
		return call ? call(__VA_ARGS__) : failure;                                         \
	}
#define FORWARD(...) FORWARD_AS(int, -ENOTRECOVERABLE, __VA_ARGS__)

/* clang-format off */
FORWARD(open, (odl_tb5_t *h, int index), h, index)
FORWARD(open_path, (odl_tb5_t *h, const char *path), h, path)
FORWARD(open_host, (odl_tb5_t *h, const char *host), h, host)
FORWARD_AS(void, (void)0, close, (odl_tb5_t h), h)
FORWARD(get_peer, (odl_tb5_t h, struct odl_tb5_peer_info *info), h, info)
FORWARD(wait_peer, (odl_tb5_t h, int ms), h, ms)
FORWARD(get_fd, (odl_tb5_t h), h)
FORWARD(stream_open, (odl_tb5_t h, uint8_t id, uint8_t *out), h, id, out)
FORWARD(stream_close, (odl_tb5_t h, uint8_t id), h, id)
FORWARD(stream_send, (odl_tb5_t h, uint8_t id, uint8_t dst, const void *data, uint32_t len),
	h, id, dst, data, len)
FORWARD(stream_recv,
	(odl_tb5_t h, uint8_t id, void *buf, uint32_t room, uint8_t *src, uint32_t *len),
	h, id, buf, room, src, len)
FORWARD(stream_wait_tx, (odl_tb5_t h, uint8_t id, uint32_t ms), h, id, ms)
FORWARD(stream_wait_rx, (odl_tb5_t h, uint8_t id, uint32_t ms), h, id, ms)
FORWARD(stream_send_dmabuf,
	(odl_tb5_t h, uint8_t id, uint8_t dst, int fd, uint64_t offset, uint64_t len),
	h, id, dst, fd, offset, len)
FORWARD(stream_recv_dmabuf, (odl_tb5_t h, uint8_t id, int fd, uint64_t offset, uint64_t len),
	h, id, fd, offset, len)
FORWARD_AS(void *, NULL, tx_buffer, (odl_tb5_t h, size_t *size), h, size)
FORWARD_AS(void *, NULL, rx_buffer, (odl_tb5_t h, size_t *size), h, size)
FORWARD(get_buf_info, (odl_tb5_t h, uint64_t *tx, uint64_t *rx), h, tx, rx)
FORWARD(swap_tx, (odl_tb5_t h), h)
FORWARD(swap_rx, (odl_tb5_t h), h)
FORWARD(send, (odl_tb5_t h, size_t offset, size_t len), h, offset, len)
FORWARD(send_ctrl, (odl_tb5_t h, size_t offset, size_t len), h, offset, len)
FORWARD(recv, (odl_tb5_t h, size_t offset, size_t len), h, offset, len)
FORWARD(send_dmabuf, (odl_tb5_t h, int fd, off_t offset, size_t len), h, fd, offset, len)
FORWARD(recv_dmabuf, (odl_tb5_t h, int fd, off_t offset, size_t len), h, fd, offset, len)
FORWARD(poll, (odl_tb5_t h, struct odl_tb5_completion *counts), h, counts)
FORWARD(wait_tx, (odl_tb5_t h, struct odl_tb5_completion *counts), h, counts)
FORWARD(wait_rx, (odl_tb5_t h, struct odl_tb5_completion *counts), h, counts)
/* clang-format on */
