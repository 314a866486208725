// SPDX-License-Identifier: MIT
/* Checks of host ports and forwarding. Each takes a device of each end of a chain of three hosts. */

#include <stdio.h>

#include "portcheck.h"

#define FRAMES	1024

/* The middle host's device that leads to an end's host. */
int middle_device(int end)
{
	for (int device = 0;; device++)
		if (device_info(device).peer_host == device_info(end).host)
			return device;
}

void join_ends(int a, int c)
{
	host_set_route(a, device_info(c).host, host_table(a).cables);
	host_set_route(c, device_info(a).host, host_table(c).cables);
}

static void await_counter(int device, const char *name, uint64_t value)
{
	double deadline = now() + PATIENCE_S;

	while (counter(device, name) < value) {
		expect(now() < deadline);
		usleep(1000);
	}
}

static void send_one(struct port *from, const struct port *to, uint32_t number)
{
	port_send(from, to, number, 64);
	port_kick(from);
}

static void bad_binds(int a, int left, int right)
{
	struct port port = host_port_open(left, NULL, 16), plain = port_open(left, 0, 0, 16);
	struct odl_tb5_bind_host request = { port.bind, -1 };
	int fd = device_open(right), unbound = device_open(right);

	expect_errno(ioctl(fd, ODL_TB5_BIND, &request.bind), EADDRINUSE);
	expect_errno(ioctl(fd, ODL_TB5_BIND_HOST, &request), EADDRINUSE);
	expect_errno(ioctl(fd, ODL_TB5_BIND_HOST, NULL), EFAULT);
	for (int *bad = (int[]){ -2, STDERR_FILENO, unbound, plain.fd, 0 }; *bad; bad++) {
		request.sibling = *bad;
		expect_errno(ioctl(fd, ODL_TB5_BIND_HOST, &request), EBADF);
	}
	request.sibling = port.fd;
	expect_errno(ioctl(device_open(left), ODL_TB5_BIND_HOST, &request), EADDRINUSE);
	expect_errno(ioctl(device_open(a), ODL_TB5_BIND_HOST, &request), EINVAL);
	request.bind = plain.bind;
	expect_errno(ioctl(fd, ODL_TB5_BIND_HOST, &request), EINVAL);
	request.sibling = -1;
	expect_errno(ioctl(fd, ODL_TB5_BIND_HOST, &request), EADDRINUSE);
}

/* The middle host's port works through any one of its files, and lasts as long as the last. */
void check_host_port(int a, int c)
{
	int left = middle_device(a), right = middle_device(c);
	struct port first = host_port_open(left, NULL, 16), second, end = port_open(c, 0, 0, 16);

	bad_binds(a, left, right);
	send_one(&end, &first, 1);
	expect(port_take(&first, &end) == 1);
	send_one(&first, &end, 2);
	expect(port_take(&end, &first) == 2);

	second = host_port_open(right, &first, 16);
	send_one(&end, &first, 3);
	expect(port_take(&second, &end) == 3 && !port_peek(&first));
	port_close(&first);
	first = host_port_open(left, &second, 16);
	port_close(&second);
	send_one(&end, &first, 4);
	expect(port_take(&first, &end) == 4);
	port_close(&first);
	send_one(&end, &first, 5);
	expect_notice(&end, &first);
}

/* The middle host and the far end each take a frame's host to be behind the other. */
static void loop(struct port *from, int a, int c)
{
	struct port nobody = { .host = 1, .bind.port = 1 };
	int left = middle_device(a), right = middle_device(c);

	host_set_route(a, 0x10001, 1ULL << a);
	send_one(from, &nobody, 0);
	await_counter(left, "transit_no_route", 1);

	host_set_route(right, 0x10001, 1ULL << right);
	host_set_route(c, 0x10001, 1ULL << c);
	send_one(from, &nobody, 0);
	await_counter(right, "transit_expired", 1);
	await_counter(c, "forwarded_frames", ODL_TB5_MAX_HOPS / 2);
	expect(counter(c, "forwarded_frames") == ODL_TB5_MAX_HOPS / 2);

	host_set_route(left, 0x10001, 1ULL << left);
	send_one(from, &nobody, 0);
	await_counter(a, "transit_expired", 1);
}

void check_transit(int a, int c)
{
	struct port from = host_port_open(a, NULL, FRAMES), to = host_port_open(c, NULL, FRAMES);
	struct port plain = port_open(c, 0, 0, 16);
	uint64_t dropped = counter(a, "tx_dropped");
	int right = middle_device(c);
	uint32_t i;

	send_one(&from, &to, 0);
	expect(counter(a, "tx_dropped") == dropped + 1);
	join_ends(a, c);

	/* No more than the transit queue holds, however slowly it drains. */
	for (i = 0; i < 400; i++) {
		port_compose(&from, &to, i, ODL_TB5_FRAME_SIZE - i)->version |= 5 << ODL_TB5_PATH_SHIFT;
		port_publish(&from);
	}
	port_kick(&from);
	for (i = 0; i < 400; i++) {
		expect(port_await(&to, false)->version == ODL_TB5_FRAME_VERSION);
		expect(port_take(&to, &from) == i);
	}
	await_counter(right, "forwarded_bytes", 400 * ODL_TB5_FRAME_SIZE - 399 * 200);
	expect(counter(right, "forwarded_frames") == 400);

	/* A port of one cable is closed to hosts further away, and so is a number past the last. */
	send_one(&from, &plain, 0);
	expect_notice(&from, &plain);
	expect(!port_peek(&plain));
	plain.bind.port = to.bind.port + ODL_TB5_MAX_PORT + 1;
	send_one(&from, &plain, 0);
	expect_notice(&from, &plain);
	loop(&from, a, c);
}

static void flood(struct port *from, const struct port *to)
{
	while (port_unsent(from) < from->bind.tx_slots)
		port_send(from, to, from->tx_next, ODL_TB5_FRAME_SIZE);
	port_kick(from);
}

/*
 * One port of the first host and three of the middle one all send to the last, on slow cables with
 * one rail. The hosts share alike, but for the first one's having several cables.
 */
void check_share(int a, int c)
{
	int right = middle_device(c), ways = __builtin_popcountll(host_table(a).cables);
	struct port far = host_port_open(a, NULL, FRAMES), to = host_port_open(c, NULL, FRAMES);
	uint32_t counted = 0, forwarded = 0, next = 0;
	double deadline = now() + 5 * PATIENCE_S;
	struct port near[3];
	bool marked = false;

	join_ends(a, c);
	for (int i = 0; i < 3; i++)
		near[i] = host_port_open(right, NULL, FRAMES);
	while (counted < 120 || !counter(right, "transit_dropped")) {
		expect(now() < deadline);
		for (int i = 0; i < 3; i++)
			flood(&near[i], &to);
		flood(&far, &to);
		for (int i = 0; i < 60; i++) {
			const struct odl_tb5_frame *frame = port_await(&to, true);
			bool is_far = frame->src_host == far.host;

			expect(is_far || !(frame->length & ODL_TB5_LENGTH_MARK));
			marked |= frame->length & ODL_TB5_LENGTH_MARK;
			counted += marked;
			forwarded += marked && is_far;
			if (is_far) {
				uint32_t number = port_take(&to, &far);

				expect(number >= next);
				next = number + 1;
			} else {
				port_consume(&to);
			}
		}
	}
	printf("%u of %u frames were forwarded ones\n", forwarded, counted);
	expect(forwarded * (1 + ways) > counted * 0.9 && forwarded * (1 + ways) < counted * 1.1);
	expect(counter(right, "transit_marked"));
}
