/* SPDX-License-Identifier: GPL-2.0 */
#ifndef FAKEGPU_BUFFER_H
#define FAKEGPU_BUFFER_H

#include <linux/dma-buf.h>
#include <linux/dma-resv.h>

#include "../fakegpu.h"

/**
 * struct fakegpu_buffer - the memory behind a dma-buf
 * @pages: its pages
 * @page_count: their number
 * @contiguous: they follow each other
 * @fence: the one that has not been signalled, or NULL. Under the reservation lock.
 * @mappings: the importers' mappings. Likewise.
 */
struct fakegpu_buffer {
	struct page **pages;
	unsigned int page_count;
	bool contiguous;
	struct dma_fence *fence;
	unsigned int mappings;
};

extern const struct dma_buf_ops fakegpu_ops;

struct dma_buf *fakegpu_export(size_t size, unsigned int flags);
int fakegpu_signal(struct fakegpu_buffer *buffer);

#endif
