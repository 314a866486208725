#include <unistd.h>

#include "_cgo_export.h"

static pid_t owner;

__attribute__((constructor)) static void remember_owner(void)
{
	owner = getpid();
}

/* A forked child has none of Go's threads, and the endpoints are its parent's. */
__attribute__((destructor)) static void drain_at_exit(void)
{
	if (getpid() == owner)
		odl_core_exit();
}
