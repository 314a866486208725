/* Peers that come and go. */
#include "streamcheck.h"

#include <signal.h>

static int send_until_failure(uint8_t id)
{
	int result;

	while (!(result = send_pattern(id, id, 100000, 0)))
		;
	return result;
}

/* What a process sent is readable after it has exited, even with no close and no open stream. */
void check_farewell(void)
{
	open_stream(1);
	OK(send_pattern(1, 1, 1, 0));
	receive_pattern(1, 1, 1, 0);
	barrier(&side);
	if (side.rank == 1) {
		for (int i = 0; i < 600; i++)
			OK(send_pattern(1, 2, i % 100 == 99 ? 200000 : 1 + i, i));
		exit(0);
	}
	reap(&side, 0);
	open_stream(2);
	for (int i = 0; i < 600; i++)
		receive_pattern(2, 1, i % 100 == 99 ? 200000 : 1 + i, i);
	EXPECT(send_until_failure(1), -EPIPE);
	EXPECT(odl_tb5_stream_wait_rx(cable, 2, BRIEFLY), -ETIMEDOUT);

	/* The next handle at the other end is a peer like the first. */
	odl_tb5_t server = cable, client;

	OK(odl_tb5_open(&client, cable_index));
	cable = client;
	open_stream(3);
	OK(send_pattern(3, 2, 5000, 1));
	cable = server;
	receive_pattern(2, 3, 5000, 1);
	OK(send_pattern(2, 3, 5000, 2));
	cable = client;
	receive_pattern(3, 2, 5000, 2);
	odl_tb5_close(server);
}

void check_death(void)
{
	char byte;

	open_stream(1);
	if (side.rank == 1) {
		receive_pattern(1, 1, 1, 0);
		OK(send_pattern(1, 1, 50000, 1));
		OK(odl_tb5_stream_wait_tx(cable, 1, PATIENCE));
		usleep(10 * BRIEFLY * 1000);
		raise(SIGKILL);
	}
	OK(send_pattern(1, 1, 1, 0));
	OK(odl_tb5_stream_wait_rx(cable, 1, PATIENCE));
	EXPECT(send_until_failure(1), -ECONNRESET);
	receive_pattern(1, 1, 50000, 1);
	EXPECT(odl_tb5_stream_recv(cable, 1, &byte, 1, NULL, NULL), -ECONNRESET);
	reap(&side, SIGKILL);
}

/* Rank 1 has three handles on a real cable. Each message must reach the one with its stream. */
void check_sharing(void)
{
	odl_tb5_t handles[3];
	uint8_t id;

	if (side.rank == 0) {
		OK(odl_tb5_open(&cable, cable_index));
		open_stream(1);
		OK(send_pattern(1, 10, 9000, 10)); /* before there is any handle at the other end */
		barrier(&side);
		barrier(&side);
		OK(send_pattern(1, 11, 9000, 11)); /* to two handles, neither with the stream */
		OK(send_pattern(1, 12, 9000, 12)); /* for a handle yet to come */
		OK(odl_tb5_stream_wait_tx(cable, 1, PATIENCE));
		barrier(&side);
		for (int i = 10; i <= 12; i++) {
			receive_pattern(1, i, 1, i);
			OK(send_pattern(1, i, 2, i));
		}
		OK(send_pattern(1, 20, 1, 0));
		reap(&side, 0);
		return;
	}
	barrier(&side);
	OK(odl_tb5_open(&handles[0], cable_index));
	OK(odl_tb5_open(&handles[1], cable_index));
	barrier(&side);
	barrier(&side);
	OK(odl_tb5_open(&handles[2], cable_index));
	for (int i = 10; i <= 12; i++) {
		cable = handles[i - 10];
		open_stream(i);
		EXPECT(odl_tb5_stream_open(handles[(i - 9) % 3], i, &id), -EBUSY);
		receive_pattern(i, 1, 9000, i);
		OK(send_pattern(i, 1, 1, i));
		receive_pattern(i, 1, 2, i);
	}
	/* The first handle has forgotten the early message that the second read. */
	OK(odl_tb5_stream_close(handles[1], 11));
	cable = handles[0];
	open_stream(20);
	receive_pattern(20, 1, 1, 0);
	open_stream(11);
	EXPECT(odl_tb5_stream_wait_rx(cable, 11, BRIEFLY), -ETIMEDOUT);
}
