/*
 * loader LIBRARY dlopens libibverbs as NCCL does, and prints each device and whether it opens.
 * It first loads a library that only its own RUNPATH leads to.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdio.h>

#undef ibv_get_device_list
#define VERB(name) ((__typeof__(&name))dlvsym(library, #name, "IBVERBS_1.1"))

int main(int argc, char **argv)
{
	void *library;

	if (argc != 2 || !dlopen("libcard.so", RTLD_NOW) ||
	    !(library = dlopen(argv[1], RTLD_NOW))) {
		fprintf(stderr, "loader: %s\n", dlerror());
		return 1;
	}

	struct ibv_device **list = VERB(ibv_get_device_list)(NULL);

	for (struct ibv_device **device = list; *device; device++) {
		struct ibv_context *context = VERB(ibv_open_device)(*device);

		printf("%s %s\n", VERB(ibv_get_device_name)(*device), context ? "opens" : "fails");
	}
	VERB(ibv_free_device_list)(list);
	return 0;
}
