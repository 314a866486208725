#include "check.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static atomic_uint_fast64_t total;

void fail(const char *format, ...)
{
	char text[256];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	fprintf(stderr, "mpicheck: rank %d: FAILED: %s\n", rank, text);
	MPI_Abort(WORLD, EXIT_FAILURE);
	abort();
}

void *allocate(size_t size)
{
	void *memory = calloc(1, MAX(size, 1));

	if (!memory)
		fail("no memory for %zu bytes", size);
	return memory;
}

/* Both steps are one to one, so a word that lands at another offset never matches. */
static uint64_t word_at(size_t offset, int source, unsigned label)
{
	uint64_t start = ((uint64_t)label << 16 ^ source) * 0xd1342543de82ef95;
	uint64_t word = (start + offset + 1) * 0x9e3779b97f4a7c15;

	return word ^ word >> 32;
}

void fill(void *buffer, size_t size, int source, unsigned label)
{
	size_t offset;
	uint64_t word;

	for (offset = 0; offset + sizeof(word) <= size; offset += sizeof(word)) {
		word = word_at(offset, source, label);
		memcpy((char *)buffer + offset, &word, sizeof(word));
	}
	word = word_at(offset, source, label);
	memcpy((char *)buffer + offset, &word, size - offset);
}

void verify(const void *buffer, size_t size, int source, unsigned label)
{
	size_t offset;
	uint64_t word;

	for (offset = 0; offset + sizeof(word) <= size; offset += sizeof(word)) {
		word = word_at(offset, source, label);
		if (memcmp((const char *)buffer + offset, &word, sizeof(word)))
			break;
	}
	word = word_at(offset, source, label);
	if (memcmp((const char *)buffer + offset, &word, MIN(size - offset, sizeof(word))))
		fail("wrong data at byte %zu of %zu from rank %d, label %u", offset, size, source,
		     label);
}

void received(const void *buffer, size_t size, int source, unsigned label)
{
	verify(buffer, size, source, label);
	if (source != rank)
		total += size;
}

uint64_t received_bytes(void)
{
	return total;
}

int next_size(int size)
{
	int past_a_power = size > 2 && !((size - 1) & (size - 2));
	int next = past_a_power ? MAX(2 * size - 3, size + 1) : size + 1;

	return next <= max_size ? next : -1;
}
