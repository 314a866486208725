/* The C library's functions that must know of the device, and the way to the real libibverbs. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload.h"

#define LIBRARY "libibverbs.so.1"

static void *library;

static __typeof__(&dlopen) next_dlopen(void)
{
	static void *next;
	void *found = __atomic_load_n(&next, __ATOMIC_RELAXED);

	if (!found) {
		found = dlsym(RTLD_NEXT, "dlopen");
		__atomic_store_n(&next, found, __ATOMIC_RELAXED);
	}
	return found;
}

void *odl_real_dlopen(const char *name, int flags)
{
	return next_dlopen()(name, flags);
}

/* By its soname, the library is whichever release the program has already loaded. */
static void *open_library(const char *name, int flags)
{
	void *handle = __atomic_load_n(&library, __ATOMIC_ACQUIRE);

	if (!handle && (handle = odl_real_dlopen(name, RTLD_NOW | flags)))
		__atomic_store_n(&library, handle, __ATOMIC_RELEASE);
	return handle;
}

void *odl_real_symbol(const char *name, void **cache)
{
	void *symbol = __atomic_load_n(cache, __ATOMIC_RELAXED);

	if (symbol)
		return symbol;

	void *handle = open_library(LIBRARY, 0);

	if (!handle) {
		fprintf(stderr, "odl: the verbs device needs rdma-core: %s\n", dlerror());
		return NULL;
	}
	symbol = dlsym(handle, name);
	__atomic_store_n(cache, symbol, __ATOMIC_RELAXED);
	return symbol;
}

/* Kept out of dlopen, where a local whose address is taken would rule out the tail call. */
__attribute__((noinline)) static void *stand_in(const char *name, int flags)
{
	Dl_info self;

	if (!open_library(strchr(name, '/') ? name : LIBRARY, flags & RTLD_NOLOAD) ||
	    !dladdr(&library, &self))
		return NULL;
	return odl_real_dlopen(self.dli_fname, flags);
}

/* Other names are passed on as a tail call, so that the loader searches the caller's RUNPATH. */
void *dlopen(const char *name, int flags)
{
	if (name && (!strcmp(basename(name), LIBRARY) || !strcmp(basename(name), "libibverbs.so")))
		return stand_in(name, flags);
	return next_dlopen()(name, flags);
}

/* UCX skips a device unless its node is a character device that it may read and write. */
static const char *redirect(const char *path)
{
	return path && !strcmp(path, "/dev/infiniband/" ODL_DEVICE_NAME) ? "/dev/null" : path;
}

/* These have other names in C, since the headers promise that a path is never NULL. */
int hook_stat(const char *path, struct stat *status) __asm__("stat");
int hook_stat64(const char *path, struct stat64 *status) __asm__("stat64");
int hook_xstat(int version, const char *path, struct stat *status) __asm__("__xstat");
int hook_xstat64(int version, const char *path, struct stat64 *status) __asm__("__xstat64");
int hook_access(const char *path, int mode) __asm__("access");

int hook_stat(const char *path, struct stat *status)
{
	return fstatat(AT_FDCWD, redirect(path), status, 0);
}

int hook_stat64(const char *path, struct stat64 *status)
{
	return fstatat64(AT_FDCWD, redirect(path), status, 0);
}

int hook_xstat(int version __attribute__((unused)), const char *path, struct stat *status)
{
	return hook_stat(path, status);
}

int hook_xstat64(int version __attribute__((unused)), const char *path, struct stat64 *status)
{
	return hook_stat64(path, status);
}

int hook_access(const char *path, int mode)
{
	return syscall(SYS_faccessat, AT_FDCWD, redirect(path), mode);
}
