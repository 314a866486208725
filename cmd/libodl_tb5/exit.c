#include <pthread.h>
#include <unistd.h>

#include "_cgo_export.h"

static pid_t owner;

__attribute__((constructor)) static void remember_owner(void)
{
	owner = getpid();
}

static void *drain(void *unused)
{
	odl_core_exit();
	return unused;
}

/*
 * A forked child has none of Go's threads, and the endpoints are its parent's. The work gets a
 * thread of its own because exit may come from a signal handler that interrupted Go code.
 */
__attribute__((destructor)) static void drain_at_exit(void)
{
	pthread_t thread;

	if (getpid() == owner && pthread_create(&thread, NULL, drain, NULL) == 0)
		pthread_join(thread, NULL);
}
