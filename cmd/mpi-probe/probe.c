/*
 * The MPI job that odl doctor runs: two ranks swap a message and check it.
 *
 * It loads the MPI library that it is given, so one binary serves Open MPI and MPICH on a host
 * with no compiler. Their handles are a pointer and an int, and either travels in one register.
 */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define MESSAGE_BYTES (256 * 1024)

/* Fixed by the MPICH ABI. */
#define MPICH_COMM_WORLD 0x44000000
#define MPICH_BYTE 0x4c00010d

typedef uintptr_t handle;

static void *library;

static void *symbol(const char *name)
{
	void *address = dlsym(library, name);

	if (!address) {
		fprintf(stderr, "mpi-probe: %s\n", dlerror());
		exit(1);
	}
	return address;
}

static unsigned char pattern(int rank, int at)
{
	return (at + 17 * rank) % 251;
}

int main(int argc, char **argv)
{
	static unsigned char sent[MESSAGE_BYTES], received[MESSAGE_BYTES];
	uint64_t status[16];
	int rank;

	if (argc != 2) {
		fprintf(stderr, "usage: mpirun -n 2 mpi-probe LIBMPI\n");
		return 2;
	}
	library = dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL);
	if (!library) {
		fprintf(stderr, "mpi-probe: %s\n", dlerror());
		return 1;
	}

	int (*init)(int *, char ***) = symbol("MPI_Init");
	int (*comm_rank)(handle, int *) = symbol("MPI_Comm_rank");
	int (*sendrecv)(const void *, int, handle, int, int, void *, int, handle, int, int, handle,
			void *) = symbol("MPI_Sendrecv");
	int (*finalize)(void) = symbol("MPI_Finalize");
	handle world = (handle)dlsym(library, "ompi_mpi_comm_world");
	handle byte = world ? (handle)symbol("ompi_mpi_byte") : MPICH_BYTE;

	if (!world)
		world = MPICH_COMM_WORLD;

	/* MPI's default error handler ends the job, so no status needs checking. */
	init(&argc, &argv);
	comm_rank(world, &rank);
	for (int at = 0; at < MESSAGE_BYTES; at++)
		sent[at] = pattern(rank, at);
	sendrecv(sent, MESSAGE_BYTES, byte, rank ^ 1, 0, received, MESSAGE_BYTES, byte, rank ^ 1, 0,
		 world, status);
	for (int at = 0; at < MESSAGE_BYTES; at++) {
		if (received[at] != pattern(rank ^ 1, at)) {
			fprintf(stderr, "mpi-probe: rank %d: byte %d arrived changed\n", rank, at);
			return 1;
		}
	}
	printf("rank %d checked %d bytes\n", rank, MESSAGE_BYTES);
	return finalize();
}
