/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/*
 * /dev/odl_fakegpu stands in for a GPU in the test VM. It exports dma-bufs that
 * the processor cannot map, and fills and reads them as a GPU's copy engine would.
 * A scenario loads it with start_fakegpu.
 */
#ifndef ODL_FAKEGPU_H
#define ODL_FAKEGPU_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define FAKEGPU_PATH		"/dev/odl_fakegpu"
#define FAKEGPU_MAX_SIZE	(256 << 20)

/* The descriptor is opened for reading only. FAKEGPU_WRITE still works. */
#define FAKEGPU_READ_ONLY	1
/* The pages follow each other, up to 4 MiB. Otherwise no page follows the one before. */
#define FAKEGPU_CONTIGUOUS	2

/* FAKEGPU_ALLOC returns the descriptor of a zeroed buffer, of whole pages. Closing it frees that. */
struct fakegpu_alloc {
	__aligned_u64 size;
	__aligned_u64 flags;
};

/* A copy between a buffer and the caller's memory. It waits for no fence. */
struct fakegpu_copy {
	__aligned_u64 dmabuf;
	__aligned_u64 offset;
	__aligned_u64 size;
	__aligned_u64 memory;
};

#define FAKEGPU_ALLOC		_IOW('G', 0x70, struct fakegpu_alloc)
#define FAKEGPU_WRITE		_IOW('G', 0x71, struct fakegpu_copy)
#define FAKEGPU_READ		_IOW('G', 0x72, struct fakegpu_copy)
/* The rest take a buffer's descriptor. These two add an implicit fence; EBUSY if one is pending. */
#define FAKEGPU_BEGIN_WRITING	_IO('G', 0x73)
#define FAKEGPU_BEGIN_READING	_IO('G', 0x74)
/* Signals that fence; ENOENT if there is none. */
#define FAKEGPU_SIGNAL		_IO('G', 0x75)
/* Returns how many importers have the buffer mapped for DMA. */
#define FAKEGPU_MAPPINGS	_IO('G', 0x76)
/* Like FAKEGPU_READ from offset 0, but stores a __u64 for each page: its physical number. */
#define FAKEGPU_PAGES		_IOW('G', 0x77, struct fakegpu_copy)

#ifndef __KERNEL__

#include <stddef.h>
#include <stdint.h>
#include <sys/ioctl.h>

/* @gpu is an open FAKEGPU_PATH. Each returns -1 and sets errno if it fails. */
static inline int fakegpu_alloc(int gpu, size_t size, unsigned int flags)
{
	struct fakegpu_alloc request = { size, flags };

	return ioctl(gpu, FAKEGPU_ALLOC, &request);
}

static inline int fakegpu_write(int gpu, int dmabuf, size_t offset, const void *from, size_t size)
{
	struct fakegpu_copy request = { (__u64)dmabuf, offset, size, (uintptr_t)from };

	return ioctl(gpu, FAKEGPU_WRITE, &request);
}

static inline int fakegpu_read(int gpu, int dmabuf, size_t offset, void *to, size_t size)
{
	struct fakegpu_copy request = { (__u64)dmabuf, offset, size, (uintptr_t)to };

	return ioctl(gpu, FAKEGPU_READ, &request);
}

#endif
#endif
