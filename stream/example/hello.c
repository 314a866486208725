/*
 * Greets the other end of the cable. Run it on both hosts, or twice on a host with no cable:
 *
 *   cc hello.c $(pkg-config --cflags --libs odl_tb5) -o hello
 *   ./hello left & ./hello right
 *
 * With a second argument it greets the host of that name, anywhere in the cluster.
 */
#include <odl_tb5/odl_tb5.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define STREAM 1

static void check(int result, const char *doing)
{
	if (result < 0) {
		fprintf(stderr, "hello: %s: %s\n", doing, strerror(-result));
		exit(1);
	}
}

int main(int argc, char **argv)
{
	odl_tb5_t cable;
	uint8_t stream;
	uint32_t length;
	char reply[256];

	if (argc != 2 && argc != 3) {
		fprintf(stderr, "usage: hello NAME [HOST]\n");
		return 2;
	}
	if (argc == 3)
		check(odl_tb5_open_host(&cable, argv[2]), "opening the host");
	else
		check(odl_tb5_open(&cable, 0), "opening the cable");
	check(odl_tb5_wait_peer(cable, 30000), "waiting for the peer");
	check(odl_tb5_stream_open(cable, STREAM, &stream), "opening a stream");

	/* The peer need not have opened its stream yet. */
	check(odl_tb5_stream_send(cable, stream, STREAM, argv[1], strlen(argv[1])), "sending");
	check(odl_tb5_stream_recv(cable, stream, reply, sizeof(reply), NULL, &length), "receiving");
	printf("%s heard from %.*s\n", argv[1], (int)length, reply);

	odl_tb5_close(cable);
	return 0;
}
