/* SPDX-License-Identifier: MIT */
/* The structures of <odl_tb5/odl_tb5.h>. Their layout is OdinLink's and never changes. */
#ifndef ODL_TB5_TYPES_H
#define ODL_TB5_TYPES_H

#include <stddef.h>
#include <stdint.h>

/* This library reports only DISCONNECTED and READY. */
enum odl_tb5_conn_state {
	ODL_TB5_STATE_DISCONNECTED,
	ODL_TB5_STATE_HANDSHAKE,
	ODL_TB5_STATE_CONNECTED,
	ODL_TB5_STATE_ERROR,
	ODL_TB5_STATE_READY,
};

static inline const char *odl_tb5_state_str(uint32_t state)
{
	const char *const names[] = {"disconnected", "handshake", "connected", "error", "ready"};

	return state <= ODL_TB5_STATE_READY ? names[state] : "unknown";
}

struct odl_tb5_peer_info {
	uint8_t uuid[16];
	uint32_t link_speed; /* Gb/s on each lane */
	uint32_t link_width; /* lanes */
	uint32_t state;	     /* an odl_tb5_conn_state */
	uint32_t reserved;
	char vendor_name[64];
	char device_name[64];
};

/*
 * Progress of the double-buffer calls, in units of 4096 bytes, rounded up for each call.
 * A direction has nothing in flight when its two counts are equal.
 */
struct odl_tb5_completion {
	uint32_t tx_completed;
	uint32_t rx_completed;
	uint32_t tx_submitted;
	uint32_t rx_submitted;
};

/* No call takes this; it is here for programs that name it. */
struct odl_tb5_buf_info {
	uint64_t tx_buf_size;
	uint64_t rx_buf_size;
	uint32_t tx_buf_count;
	uint32_t rx_buf_count;
};

#endif
