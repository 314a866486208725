/* SPDX-License-Identifier: GPL-2.0 */
#ifndef ODL_PIN_H
#define ODL_PIN_H

#include <linux/dma-buf.h>
#include <linux/dma-mapping.h>
#include <linux/mmu_notifier.h>

/* The controllers that a dma-buf is attached to: those of the cables to one peer. */
#define ODL_MAX_ATTACHMENTS	4

/**
 * struct odl_attachment - a dma-buf as one controller sees it
 * @attachment: the exporter's record, which names the controller
 * @table: the whole buffer
 * @addresses: the range's, one for each ODL_TB5_FRAME_SIZE bytes
 */
struct odl_attachment {
	struct dma_buf_attachment *attachment;
	struct sg_table *table;
	dma_addr_t *addresses;
};

/**
 * struct odl_pin - memory that stays where it is: a process's pages, or a dma-buf
 * @start: how far into its first page the range begins. Offsets count from there.
 * @length: the range's size
 * @writable: bytes may land in it
 * @lock: held to begin any access, and to set @ended
 * @ended: no access may begin: the mapping has changed, a controller has gone, or the owner
 *	has let go
 * @pages: a process's pages, or NULL
 * @page_count: their number
 * @notifier: watches their mapping
 * @dmabuf: the dma-buf, or NULL
 * @node: its place among all pins of dma-bufs
 * @attachment_count: how many of @attachments it has. A controller that goes takes its own
 *	away, under @lock.
 * @attachments: its addresses
 */
struct odl_pin {
	u32 start;
	u32 length;
	bool writable;
	spinlock_t lock; /* see above */
	bool ended;

	struct page **pages;
	unsigned long page_count;
	struct mmu_interval_notifier notifier;

	struct dma_buf *dmabuf;
	struct list_head node;
	unsigned int attachment_count;
	struct odl_attachment attachments[ODL_MAX_ATTACHMENTS];
};

/* pages.c; the first two may sleep */
int odl_pages_pin(struct odl_pin *pin, u64 address);
void odl_pages_unpin(struct odl_pin *pin);
void odl_pages_read(const struct odl_pin *pin, u32 offset, void *to, size_t size);
void odl_pages_write(const struct odl_pin *pin, u32 offset, const void *from, size_t size);
dma_addr_t odl_pages_map(const struct odl_pin *pin, struct device *controller, u32 offset,
			 size_t size, enum dma_data_direction direction);
void odl_pages_unmap(struct device *controller, dma_addr_t address, size_t size,
		     enum dma_data_direction direction);

/* dmabuf.c; all but the last may sleep */
int odl_dmabuf_init(void);
void odl_dmabuf_exit(void);
int odl_dmabuf_pin(struct odl_pin *pin, int fd, u64 offset, struct device **controllers,
		   unsigned int count);
void odl_dmabuf_unpin(struct odl_pin *pin);
dma_addr_t odl_dmabuf_address(const struct odl_pin *pin, struct device *controller, u32 offset,
			      size_t size);

#endif
