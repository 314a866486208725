/* SPDX-License-Identifier: MIT */
/* A client of /dev/odl_tb5_N that checks the module with nothing of the core in between. */
#ifndef PORTCHECK_H
#define PORTCHECK_H

#include <errno.h>
#include <poll.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/types.h>
#include <unistd.h>

#include "odl_tb5.h"

/* Generous, for a guest under software emulation on a busy host. */
#define PATIENCE_S	60
#define KIND_DATA	1

#define expect(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))
#define expect_errno(call, error) expect((long)(call) == -1 && errno == (error))

struct port {
	int fd;
	uint16_t host;
	struct odl_tb5_bind bind;
	struct odl_tb5_control *control;
	uint32_t tx_next;
	uint32_t rx_next;
};

/* port.c */
_Noreturn void fail(const char *file, int line, const char *condition);
double now(void);
uint64_t counter(int device, const char *name);
bool has_direct_ring(int device);
int device_open(int device);
struct odl_tb5_info device_info(int device);
struct port port_open(int device, int rail, int number, int slots);
struct port host_port_open(int device, const struct port *sibling, int slots);
struct port host_port_open_as(int device, int number, int slots);
void port_close(struct port *port);
void port_kick(const struct port *port);
short port_poll(const struct port *port, short events, int timeout_ms);
void port_set_wake(const struct port *port, uint32_t wake);
uint32_t port_unsent(const struct port *port);
struct odl_tb5_frame *port_compose(struct port *from, const struct port *to, uint32_t number,
				   size_t length);
void port_publish(struct port *port);
void port_send(struct port *from, const struct port *to, uint32_t number, size_t length);
const struct odl_tb5_frame *port_peek(const struct port *port);
const struct odl_tb5_frame *port_await(const struct port *port, bool kick);
uint32_t port_take(struct port *to, const struct port *from);
void port_consume(struct port *port);

/* events.c */
void expect_notice(struct port *port, const struct port *closed);

/* forward.c */
int middle_device(int end);
void join_ends(int a, int c);

/* host.c */
struct odl_tb5_table host_table(int device);
void host_set_route(int device, uint32_t to, uint64_t cables);

/* The checks. Each takes the devices at the two ends of a cable. */
void stream(int a, int b, int rail, unsigned int frames, bool lossy);
void check_stream(int a, int b);
void check_lossy(int a, int b);
void check_flood(int a, int b);
void check_rails(int a, int b);
void check_unattended(int a, int b);
void check_overtake(int a, int b);
void check_sleep(int a, int b);
void check_gone(int a, int b);
void check_replug(int a, int b);
void check_limits(int a, int b);
void check_abuse(int a, int b);
void check_bulk_alone(int a, int b);
void check_bulk_mixed(int a, int b);
void check_bulk_shared(int a, int b);
void check_spin(int a, int b);
void check_abandon(int a, int b);
void check_sleeper(int a, int b);
void check_quota(int a, int b);
void check_table(int a, int b);
void check_messages(int a, int b);
void check_id(int a, int b);

/* These take devices of the two ends of a chain of three hosts. */
void check_host_port(int a, int c);
void check_transit(int a, int c);
void check_share(int a, int c);

#endif
