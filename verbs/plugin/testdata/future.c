/* Preloaded, it makes libibverbs look like a release that has inserted a first operation. */
#define _GNU_SOURCE
#include <dlfcn.h>

void verbs_set_ops(void *context, void *const *table)
{
	void (*real)(void *, void *const *) = dlsym(RTLD_NEXT, "verbs_set_ops");

	real(context, table + 1);
}
