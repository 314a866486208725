/* Test memory that is the stand-in GPU's, which the processor cannot map, or else the host's. */
#ifndef ODL_TEST_GPU_H
#define ODL_TEST_GPU_H

#include "../../../module/test/fakegpu.h"
#include "harness.h"

#define PAGE 4096

struct memory {
	int fd;	       /* -1 for the host's */
	uint8_t *host; /* NULL for the GPU's */
};

static inline int gpu(void)
{
	static int device = -1;

	if (device < 0)
		device = open(FAKEGPU_PATH, O_RDWR);
	CHECK(device >= 0);
	return device;
}

static inline struct memory gpu_memory(size_t size, unsigned int flags)
{
	struct memory m = {fakegpu_alloc(gpu(), (size + PAGE - 1) / PAGE * PAGE, flags), NULL};

	CHECK(m.fd >= 0);
	CHECK(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, m.fd, 0) == MAP_FAILED);
	return m;
}

static inline struct memory host_memory(size_t size)
{
	struct memory m = {
		-1, mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)};

	CHECK(m.host != MAP_FAILED);
	return m;
}

static inline void copy_to(struct memory m, size_t offset, const void *from, size_t length)
{
	if (m.host)
		memcpy(m.host + offset, from, length);
	else if (length)
		OK(fakegpu_write(gpu(), m.fd, offset, from, length));
}

static inline void copy_from(struct memory m, size_t offset, void *to, size_t length)
{
	if (m.host)
		memcpy(to, m.host + offset, length);
	else
		OK(fakegpu_read(gpu(), m.fd, offset, to, length));
}

static inline void put_pattern(struct memory m, size_t offset, size_t length, uint64_t seed)
{
	void *bytes = malloc(length + 1);

	fill(bytes, length, seed);
	copy_to(m, offset, bytes, length);
	free(bytes);
}

/* Marks the byte after a message, which must survive it. */
static inline void put_end_mark(struct memory m, size_t offset, size_t length)
{
	copy_to(m, offset + length, "|", 1);
}

static inline bool has_pattern_and_mark(struct memory m, size_t offset, size_t length,
					uint64_t seed)
{
	char *bytes = malloc(length + 1);

	copy_from(m, offset, bytes, length + 1);

	bool found = holds(bytes, length, seed) && bytes[length] == '|';

	free(bytes);
	return found;
}

/* How many importers have the buffer mapped for DMA. */
static inline int dma_mappings(struct memory m)
{
	return ioctl(gpu(), FAKEGPU_MAPPINGS, m.fd);
}

#endif
