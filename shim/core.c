#define _GNU_SOURCE
#include "core.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

static void *core;
static char self[PATH_MAX];

/* The loader may know us by a relative path, which a later chdir would spoil. */
__attribute__((constructor)) static void find_self(void)
{
	Dl_info info;

	if (!dladdr(&core, &info) || !realpath(info.dli_fname, self))
		self[0] = '\0';
}

static void load(void)
{
	char path[PATH_MAX + 32];
	sigset_t all, old;

	snprintf(path, sizeof(path), "%s/" ODL_CORE_DIR "/libodl_tb5.so", dirname(self));

	/* Go's threads inherit this mask, so the host's signals stay on the host's threads. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	core = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	if (!core)
		fprintf(stderr, "odl: cannot load the core: %s\n", dlerror());
}

void *odl_core_symbol(const char *name)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load);
	if (!core)
		return NULL;

	void *symbol = dlsym(core, name);

	if (!symbol)
		fprintf(stderr, "odl: the core is from another release: %s\n", dlerror());
	return symbol;
}
