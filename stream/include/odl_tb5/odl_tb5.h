/* SPDX-License-Identifier: MIT */
/*
 * Reliable messages over a Thunderbolt cable, with the names and ABI of OdinLink's library.
 *
 * A function that returns int gives 0 or a negative errno. A timeout of 0 is no limit. Any number
 * of threads may share a handle. The manual's page c-api.md lists the errors and limits.
 */
#ifndef ODL_TB5_H
#define ODL_TB5_H

#include <odl_tb5/odl_tb5_types.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct odl_tb5_handle *odl_tb5_t;

/* Opens /dev/odl_tb5_INDEX or, on a host with no cable, one end of simulated cable INDEX. */
int odl_tb5_open(odl_tb5_t *handle, int index);
int odl_tb5_open_path(odl_tb5_t *handle, const char *path);

/*
 * Opens the way to a host by its name, through other hosts if need be. That host opens this one's
 * name or, if a cable joins the two, its device. OdinLink's library does not have this function.
 */
int odl_tb5_open_host(odl_tb5_t *handle, const char *host);

/* Cancels calls that are blocked, and gives messages already sent time to arrive. */
void odl_tb5_close(odl_tb5_t handle);

int odl_tb5_get_peer(odl_tb5_t handle, struct odl_tb5_peer_info *info);
int odl_tb5_wait_peer(odl_tb5_t handle, int timeout_ms);

/*
 * Returns a descriptor for poll(), which the handle owns. Set O_NONBLOCK on it, and sends and
 * receives return -EAGAIN in place of blocking.
 */
int odl_tb5_get_fd(odl_tb5_t handle);

/* Streams. Each is a mailbox, numbered 1 to 255, to which any stream of the peer may send. */

/* Opens stream filter_id, or a free one if that is 0. Messages that came early are waiting. */
int odl_tb5_stream_open(odl_tb5_t handle, uint8_t filter_id, uint8_t *stream_id_out);

/* Drops the unread messages. Calls that are blocked on the stream return -ECANCELED. */
int odl_tb5_stream_close(odl_tb5_t handle, uint8_t stream_id);

/* Sends one message. It blocks while dst_id is full; data may be reused once it returns. */
int odl_tb5_stream_send(odl_tb5_t handle, uint8_t stream_id, uint8_t dst_id, const void *data,
			uint32_t len);

/*
 * Receives one message. If it is longer than buf_len, it stays queued, *actual_len is its length,
 * and the result is -EMSGSIZE. src_id and actual_len may be NULL.
 */
int odl_tb5_stream_recv(odl_tb5_t handle, uint8_t stream_id, void *buf, uint32_t buf_len,
			uint8_t *src_id, uint32_t *actual_len);

/* Waits until the peer has everything that the stream sent, whether or not it has read it. */
int odl_tb5_stream_wait_tx(odl_tb5_t handle, uint8_t stream_id, uint32_t timeout_ms);

/* Waits for the stream's asynchronous dma-buf receives or, if there are none, for a message. */
int odl_tb5_stream_wait_rx(odl_tb5_t handle, uint8_t stream_id, uint32_t timeout_ms);

/*
 * As send and recv, on a range of a dma-buf. With O_NONBLOCK the receive is asynchronous: it
 * returns at once, and odl_tb5_stream_wait_rx ends it.
 *
 * If the CPU cannot map the buffer, a receive must start a page, and a send waits for its receive:
 * with O_NONBLOCK, leave the buffer alone until odl_tb5_stream_wait_tx returns. -EOPNOTSUPP means
 * that the controller cannot reach the buffer either.
 */
int odl_tb5_stream_send_dmabuf(odl_tb5_t handle, uint8_t stream_id, uint8_t dst_id, int dmabuf_fd,
			       uint64_t offset, uint64_t len);
int odl_tb5_stream_recv_dmabuf(odl_tb5_t handle, uint8_t stream_id, int dmabuf_fd, uint64_t offset,
			       uint64_t len);

/*
 * Double buffers. The program touches the back buffers, and transfers use the front ones.
 *
 *   to send:     fill odl_tb5_tx_buffer(), swap_tx, send, wait_tx
 *   to receive:  recv, wait_rx, swap_rx, read odl_tb5_rx_buffer()
 */

void *odl_tb5_tx_buffer(odl_tb5_t handle, size_t *size);
void *odl_tb5_rx_buffer(odl_tb5_t handle, size_t *size);
int odl_tb5_get_buf_info(odl_tb5_t handle, uint64_t *tx_size, uint64_t *rx_size);
int odl_tb5_swap_tx(odl_tb5_t handle);
int odl_tb5_swap_rx(odl_tb5_t handle);

/* The two sends are the same to the receiver. */
int odl_tb5_send(odl_tb5_t handle, size_t offset, size_t len);
int odl_tb5_send_ctrl(odl_tb5_t handle, size_t offset, size_t len);

/* Posts a receive for one send. What does not fit is left for the next receive. */
int odl_tb5_recv(odl_tb5_t handle, size_t offset, size_t len);

/* As send and recv, on a dma-buf. Without O_NONBLOCK the receive returns with the data in place. */
int odl_tb5_send_dmabuf(odl_tb5_t handle, int dmabuf_fd, off_t offset, size_t len);
int odl_tb5_recv_dmabuf(odl_tb5_t handle, int dmabuf_fd, off_t offset, size_t len);

/* Reports the counts without blocking. */
int odl_tb5_poll(odl_tb5_t handle, struct odl_tb5_completion *comp);

/* Wait up to 30 s for a transfer to complete, report the counts, and clear what has completed. */
int odl_tb5_wait_tx(odl_tb5_t handle, struct odl_tb5_completion *comp);
int odl_tb5_wait_rx(odl_tb5_t handle, struct odl_tb5_completion *comp);

#ifdef __cplusplus
}
#endif

#endif
