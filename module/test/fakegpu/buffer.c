// SPDX-License-Identifier: GPL-2.0
/*
 * The exporter. Like a GPU's own memory, a buffer is given to importers as bus
 * addresses with no pages, so no bounce buffer stands between it and a controller.
 * It warns, which fails the run, when an importer breaks a dynamic exporter's rules.
 */

#include <linux/dma-mapping.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/sort.h>

#include "buffer.h"

#define misuse(condition, text) WARN_ONCE(condition, "odl_fakegpu: " text "\n")

/* What one attachment holds. Under the reservation lock. */
struct importer {
	int pins;
	int mappings;
	enum dma_data_direction direction;
};

static struct importer *locked_importer(struct dma_buf_attachment *attachment)
{
	misuse(!dma_resv_is_locked(attachment->dmabuf->resv), "a call without the reservation lock");
	return attachment->priv;
}

static int attach(struct dma_buf *dmabuf, struct dma_buf_attachment *attachment)
{
	misuse(!attachment->importer_ops || !attachment->peer2peer,
	       "a GPU would move its buffer to system memory for this importer");
	attachment->priv = kzalloc(sizeof(struct importer), GFP_KERNEL);
	return attachment->priv ? 0 : -ENOMEM;
}

static void detach(struct dma_buf *dmabuf, struct dma_buf_attachment *attachment)
{
	struct importer *importer = attachment->priv;

	misuse(importer->pins || importer->mappings, "detached while pinned or mapped");
	kfree(importer);
}

static int pin(struct dma_buf_attachment *attachment)
{
	locked_importer(attachment)->pins++;
	return 0;
}

static void unpin(struct dma_buf_attachment *attachment)
{
	struct importer *importer = locked_importer(attachment);

	importer->pins--;
	misuse(importer->pins < 0, "unpinned twice");
	misuse(!importer->pins && importer->mappings, "unpinned while mapped");
}

static void free_table(struct device *device, struct sg_table *table,
		       enum dma_data_direction direction)
{
	struct scatterlist *entry;
	unsigned int i;

	for_each_sgtable_dma_sg(table, entry, i)
		if (device_iommu_mapped(device) && sg_dma_len(entry))
			dma_unmap_resource(device, sg_dma_address(entry), sg_dma_len(entry), direction,
					   DMA_ATTR_SKIP_CPU_SYNC);
	sg_free_table(table);
	kfree(table);
}

/* An IOMMU may give scattered pages adjacent addresses. This never returns @unwanted. */
static dma_addr_t map_apart(struct device *device, phys_addr_t physical, size_t size,
			    enum dma_data_direction direction, dma_addr_t unwanted)
{
	const unsigned long attributes = DMA_ATTR_SKIP_CPU_SYNC;
	dma_addr_t address = dma_map_resource(device, physical, size, direction, attributes);

	if (dma_mapping_error(device, address) || address != unwanted)
		return address;
	address = dma_map_resource(device, physical, size, direction, attributes);
	dma_unmap_resource(device, unwanted, size, direction, attributes);
	return address;
}

static struct sg_table *map(struct dma_buf_attachment *attachment, enum dma_data_direction direction)
{
	struct importer *importer = locked_importer(attachment);
	struct fakegpu_buffer *buffer = attachment->dmabuf->priv;
	size_t size = buffer->contiguous ? attachment->dmabuf->size : PAGE_SIZE;
	struct sg_table *table = kzalloc(sizeof(*table), GFP_KERNEL);
	struct device *device = attachment->dev;
	struct scatterlist *entry;
	dma_addr_t address, previous_end = 0;
	unsigned int i;

	misuse(!importer->pins, "mapped before it is pinned");
	if (!table || sg_alloc_table(table, attachment->dmabuf->size / size, GFP_KERNEL)) {
		kfree(table);
		return ERR_PTR(-ENOMEM);
	}
	for_each_sgtable_dma_sg(table, entry, i) {
		address = page_to_phys(buffer->pages[i]);
		if (device_iommu_mapped(device))
			address = map_apart(device, address, size, direction, previous_end);
		if (dma_mapping_error(device, address)) {
			free_table(device, table, direction);
			return ERR_PTR(-EIO);
		}
		sg_dma_address(entry) = address;
		sg_dma_len(entry) = size;
		previous_end = address + size;
	}
	importer->direction = direction;
	importer->mappings++;
	buffer->mappings++;
	return table;
}

static void unmap(struct dma_buf_attachment *attachment, struct sg_table *table,
		  enum dma_data_direction direction)
{
	struct importer *importer = locked_importer(attachment);
	struct fakegpu_buffer *buffer = attachment->dmabuf->priv;

	if (misuse(!importer->mappings, "unmapped twice"))
		return;
	misuse(direction != importer->direction, "unmapped with another direction");
	importer->mappings--;
	buffer->mappings--;
	free_table(attachment->dev, table, direction);
}

/* Under the reservation lock, or with the last reference. */
int fakegpu_signal(struct fakegpu_buffer *buffer)
{
	if (!buffer->fence)
		return -ENOENT;
	dma_fence_signal(buffer->fence);
	dma_fence_put(buffer->fence);
	buffer->fence = NULL;
	return 0;
}

static void free_buffer(struct fakegpu_buffer *buffer)
{
	while (buffer->page_count)
		__free_page(buffer->pages[--buffer->page_count]);
	kvfree(buffer->pages);
	kfree(buffer);
}

static void release(struct dma_buf *dmabuf)
{
	struct fakegpu_buffer *buffer = dmabuf->priv;

	misuse(buffer->mappings, "released while mapped");
	fakegpu_signal(buffer);
	free_buffer(buffer);
}

/* There is no mmap, vmap or begin_cpu_access. */
const struct dma_buf_ops fakegpu_ops = {
	.attach = attach,
	.detach = detach,
	.pin = pin,
	.unpin = unpin,
	.map_dma_buf = map,
	.unmap_dma_buf = unmap,
	.release = release,
};

static int higher_first(const void *one, const void *other)
{
	return page_to_pfn(*(struct page **)one) > page_to_pfn(*(struct page **)other) ? -1 : 1;
}

static bool alloc_scattered(struct fakegpu_buffer *buffer, size_t size)
{
	for (; buffer->page_count < PFN_DOWN(size); buffer->page_count++) {
		buffer->pages[buffer->page_count] = alloc_page(GFP_KERNEL | __GFP_ZERO);
		if (!buffer->pages[buffer->page_count])
			return false;
	}
	sort(buffer->pages, buffer->page_count, sizeof(*buffer->pages), higher_first, NULL);
	return true;
}

static bool alloc_contiguous(struct fakegpu_buffer *buffer, size_t size)
{
	void *memory = alloc_pages_exact(size, GFP_KERNEL | __GFP_ZERO | __GFP_NOWARN);

	for (; memory && buffer->page_count < PFN_DOWN(size); buffer->page_count++)
		buffer->pages[buffer->page_count] = virt_to_page(memory) + buffer->page_count;
	return memory;
}

/* @size is whole pages. */
struct dma_buf *fakegpu_export(size_t size, unsigned int flags)
{
	struct fakegpu_buffer *buffer = kzalloc(sizeof(*buffer), GFP_KERNEL);
	struct dma_buf *dmabuf = ERR_PTR(-ENOMEM);
	DEFINE_DMA_BUF_EXPORT_INFO(info);

	if (!buffer)
		return dmabuf;
	info.ops = &fakegpu_ops;
	info.size = size;
	info.flags = flags & FAKEGPU_READ_ONLY ? O_RDONLY : O_RDWR;
	info.priv = buffer;
	buffer->contiguous = flags & FAKEGPU_CONTIGUOUS;
	buffer->pages = kvcalloc(PFN_DOWN(size), sizeof(*buffer->pages), GFP_KERNEL);
	if (buffer->pages && (buffer->contiguous ? alloc_contiguous : alloc_scattered)(buffer, size))
		dmabuf = dma_buf_export(&info);
	if (IS_ERR(dmabuf))
		free_buffer(buffer);
	return dmabuf;
}
