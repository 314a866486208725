/*
 * Rank 1 dies while rank 0 waits for it to take a message. A launcher that notices ends the job
 * itself, so run rank 1 under a shell that outlives it.
 */
#include "check.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#define SAW_THE_ERROR 42

void check_killed_peer(void)
{
	char *buffer = allocate(max_size);
	MPI_Request request;

	if (rank == 1) {
		MPI_Probe(0, 0, WORLD, MPI_STATUS_IGNORE);
		raise(SIGKILL);
	}
	while (rank != 0)
		pause();

	MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
	CHECK(MPI_Isend(buffer, max_size, MPI_BYTE, 1, 0, WORLD, &request) == MPI_SUCCESS);
	CHECK(MPI_Wait(&request, MPI_STATUS_IGNORE) != MPI_SUCCESS);
	printf("ok kill: the send to the dead rank failed\n");
	MPI_Abort(WORLD, SAW_THE_ERROR);
}
