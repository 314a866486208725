// SPDX-License-Identifier: MIT
/* A process's side of a port, and numbered frames whose every byte can be checked. */

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "portcheck.h"

void fail(const char *file, int line, const char *condition)
{
	fprintf(stderr, "%s:%d: expected %s (errno: %m)\n", file, line, condition);
	exit(1);
}

double now(void)
{
	struct timespec t;

	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec + t.tv_nsec / 1e9;
}

static uint64_t sysfs_number(int device, const char *directory, const char *name)
{
	char path[128];
	uint64_t value;
	FILE *file;

	snprintf(path, sizeof(path), "/sys/class/odl_tb5/odl_tb5_%d/%s/%s", device, directory, name);
	file = fopen(path, "r");
	expect(file && fscanf(file, "%" SCNu64, &value) == 1);
	fclose(file);
	return value;
}

uint64_t counter(int device, const char *name)
{
	return sysfs_number(device, "statistics", name);
}

bool has_direct_ring(int device)
{
	return sysfs_number(device, ".", "direct_ring");
}

int device_open(int device)
{
	char path[32];
	int fd;

	snprintf(path, sizeof(path), "/dev/odl_tb5_%d", device);
	fd = open(path, O_RDWR | O_NONBLOCK);
	expect(fd >= 0);
	return fd;
}

struct odl_tb5_info device_info(int device)
{
	int fd = device_open(device);
	struct odl_tb5_info info;

	expect(!ioctl(fd, ODL_TB5_INFO, &info) && info.abi_version == ODL_TB5_ABI_VERSION);
	close(fd);
	return info;
}

/* Number 0 takes any free port, so that several checks can run at once. */
static struct port open_with(unsigned long call, int sibling, int device, int rail, int number,
			     int slots)
{
	static unsigned int tries;
	struct port port = { .fd = device_open(device), .host = device_info(device).host & 0xffff };
	struct odl_tb5_bind_host request = {
		{ ODL_TB5_ABI_VERSION, .rail = rail, .tx_slots = slots, .rx_slots = slots }, sibling
	};
	int err;

	do {
		request.bind.port = number ?: (int)(1 + (getpid() * 61U + tries++) % 4000);
		err = ioctl(port.fd, call, &request);
	} while (err && errno == EADDRINUSE && !number);
	expect(!err);
	port.bind = request.bind;
	port.control = mmap(NULL, port.bind.map_size, PROT_READ | PROT_WRITE, MAP_SHARED,
			    port.fd, 0);
	expect(port.control != MAP_FAILED);
	return port;
}

struct port port_open(int device, int rail, int number, int slots)
{
	return open_with(ODL_TB5_BIND, -1, device, rail, number, slots);
}

/* Opens a new host port, or one more file of @sibling. */
struct port host_port_open(int device, const struct port *sibling, int slots)
{
	return open_with(ODL_TB5_BIND_HOST, sibling ? sibling->fd : -1, device, 0,
			 sibling ? sibling->bind.port : 0, slots);
}

struct port host_port_open_as(int device, int number, int slots)
{
	return open_with(ODL_TB5_BIND_HOST, -1, device, 0, number, slots);
}

void port_close(struct port *port)
{
	expect(!munmap(port->control, port->bind.map_size) && !close(port->fd));
}

void port_kick(const struct port *port)
{
	expect(!ioctl(port->fd, ODL_TB5_KICK));
}

short port_poll(const struct port *port, short events, int timeout_ms)
{
	struct pollfd fd = { .fd = port->fd, .events = events };

	expect(poll(&fd, 1, timeout_ms) >= 0);
	return fd.revents;
}

void port_set_wake(const struct port *port, uint32_t wake)
{
	__atomic_store_n(&port->control->rx.wake, wake, __ATOMIC_SEQ_CST);
}

static struct odl_tb5_frame *slot(const struct port *port, uint32_t offset, uint32_t index)
{
	return (void *)port->control + offset + (size_t)index * ODL_TB5_FRAME_SIZE;
}

static struct odl_tb5_frame *tx_slot(const struct port *port)
{
	return slot(port, port->bind.tx_offset, port->tx_next % port->bind.tx_slots);
}

uint32_t port_unsent(const struct port *port)
{
	return port->tx_next - __atomic_load_n(&port->control->tx.consumed, __ATOMIC_ACQUIRE);
}

/* A payload is its number, then a stretch of noise that the number and the sender pick. */
static const uint8_t *noise(uint32_t number, uint16_t port)
{
	static uint8_t bytes[2 * ODL_TB5_FRAME_SIZE];
	static unsigned int seed;

	if (!seed) {
		seed = 1;
		for (size_t i = 0; i < sizeof(bytes); i++)
			bytes[i] = rand_r(&seed);
	}
	return bytes + (number * 31 + port * 7) % ODL_TB5_FRAME_SIZE;
}

/* Fills the next slot, for port_publish(). The source is false, for the module to correct. */
struct odl_tb5_frame *port_compose(struct port *from, const struct port *to, uint32_t number,
				   size_t length)
{
	struct odl_tb5_frame *frame = tx_slot(from);
	uint32_t *payload = (uint32_t *)(frame + 1);

	expect(port_unsent(from) < from->bind.tx_slots);
	frame->version = ODL_TB5_FRAME_VERSION;
	frame->kind = KIND_DATA;
	frame->length = length;
	frame->dst_host = to->host;
	frame->dst_port = to->bind.port;
	frame->src_host = 0xdead;
	frame->src_port = 0xbeef;
	*payload = number;
	memcpy(payload + 1, noise(number, from->bind.port), length - sizeof(*frame) - 4);
	return frame;
}

void port_publish(struct port *port)
{
	__atomic_store_n(&tx_slot(port)->stamp, port->tx_next + 1, __ATOMIC_RELEASE);
	port->tx_next++;
}

void port_send(struct port *from, const struct port *to, uint32_t number, size_t length)
{
	port_compose(from, to, number, length);
	port_publish(from);
}

const struct odl_tb5_frame *port_peek(const struct port *port)
{
	const struct odl_tb5_frame *frame =
		slot(port, port->bind.rx_offset, port->rx_next % port->bind.rx_slots);

	return __atomic_load_n(&frame->stamp, __ATOMIC_ACQUIRE) == port->rx_next + 1 ? frame : NULL;
}

const struct odl_tb5_frame *port_await(const struct port *port, bool kick)
{
	double deadline = now() + PATIENCE_S;

	while (!port_peek(port)) {
		expect(now() < deadline);
		if (kick)
			port_kick(port);
		usleep(200);
	}
	return port_peek(port);
}

void port_consume(struct port *port)
{
	__atomic_store_n(&port->control->rx.consumed, ++port->rx_next, __ATOMIC_RELEASE);
}

/* Waits for a frame, checks it, and returns its number. */
uint32_t port_take(struct port *to, const struct port *from)
{
	const struct odl_tb5_frame *frame = port_await(to, true);
	const uint32_t *payload = (const uint32_t *)(frame + 1);
	size_t length = frame->length & ~ODL_TB5_LENGTH_MARK;
	uint32_t number = *payload;

	expect((frame->kind & ~ODL_TB5_KIND_URGENT) == KIND_DATA);
	expect(frame->src_host == from->host && frame->src_port == from->bind.port);
	expect(frame->dst_host == to->host && frame->dst_port == to->bind.port);
	expect(length >= sizeof(*frame) + 4 && length <= ODL_TB5_FRAME_SIZE);
	expect(!memcmp(payload + 1, noise(number, from->bind.port), length - sizeof(*frame) - 4));
	port_consume(to);
	return number;
}
