#define _GNU_SOURCE
#include "core.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>

/*
 * While a thread keeps calling into Go, the runtime's monitor wakes every 20 us. On a rank that is
 * bound to one core, that more than doubles the latency. No setting slows the monitor, but it
 * inherits the timer slack of the thread that loads the runtime.
 */
#define MONITOR_SLACK_NS 4000000UL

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
	unsigned long slack = prctl(PR_GET_TIMERSLACK);

	snprintf(path, sizeof(path), "%s/" ODL_CORE_DIR "/libodl_tb5.so", dirname(self));

	/* Go's threads inherit this mask, so the host's signals stay on the host's threads. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	prctl(PR_SET_TIMERSLACK, MONITOR_SLACK_NS);
	core = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
	prctl(PR_SET_TIMERSLACK, slack);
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
