// SPDX-License-Identifier: GPL-2.0
/*
 * A dma-buf, attached to controllers. The processor never touches it.
 *
 * The importer is a dynamic one that pins, as RDMA cards without on-demand
 * paging are: a static one would have a GPU move the buffer to system memory.
 */

#include <linux/dma-resv.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "compat.h"
#include "pin.h"
#include "uapi/odl_tb5.h"

#define ODL_FENCE_WAIT	(10 * HZ)

/* An exporter does not move a pinned buffer. */
static void never_moves(struct dma_buf_attachment *attachment)
{
}

static const struct dma_buf_attach_ops attach_ops = {
	.allow_peer2peer = true,
	.ODL_MOVE_NOTIFY = never_moves,
};

static enum dma_data_direction direction_of(const struct odl_pin *pin)
{
	return pin->writable ? DMA_BIDIRECTIONAL : DMA_TO_DEVICE;
}

/* Lists the address of each frame's worth of the range, which starts @skip bytes in. */
static int list_addresses(const struct odl_pin *pin, struct odl_attachment *to, u64 skip)
{
	size_t count = DIV_ROUND_UP_ULL((u64)pin->start + pin->length, ODL_TB5_FRAME_SIZE), n = 0;
	struct scatterlist *entry;
	unsigned int i;

	to->addresses = kvmalloc_array(count, sizeof(*to->addresses), GFP_KERNEL_ACCOUNT);
	if (!to->addresses)
		return -ENOMEM;
	for_each_sgtable_dma_sg(to->table, entry, i) {
		if (!IS_ALIGNED(sg_dma_address(entry) | sg_dma_len(entry), ODL_TB5_FRAME_SIZE))
			break;
		for (; skip < sg_dma_len(entry) && n < count; skip += ODL_TB5_FRAME_SIZE)
			to->addresses[n++] = sg_dma_address(entry) + skip;
		if (n == count)
			return 0;
		skip -= sg_dma_len(entry);
	}
	kvfree(to->addresses);
	return -EOPNOTSUPP;
}

static int map_locked(const struct odl_pin *pin, struct odl_attachment *to, u64 skip)
{
	int err = dma_buf_pin(to->attachment);

	if (err)
		return err;
	to->table = dma_buf_map_attachment(to->attachment, direction_of(pin));
	err = PTR_ERR_OR_ZERO(to->table);
	if (err)
		goto err_pin;
	err = list_addresses(pin, to, skip);
	if (!err)
		return 0;

	dma_buf_unmap_attachment(to->attachment, to->table, direction_of(pin));
err_pin:
	dma_buf_unpin(to->attachment);
	return err;
}

static int attach(struct odl_pin *pin, struct device *controller, u64 skip)
{
	struct odl_attachment *to = &pin->attachments[pin->attachment_count];
	int err;

	to->attachment = dma_buf_dynamic_attach(pin->dmabuf, controller, &attach_ops, NULL);
	if (IS_ERR(to->attachment))
		return PTR_ERR(to->attachment);
	dma_resv_lock(pin->dmabuf->resv, NULL);
	err = map_locked(pin, to, skip);
	dma_resv_unlock(pin->dmabuf->resv);
	if (err) {
		dma_buf_detach(pin->dmabuf, to->attachment);
		return err;
	}
	get_device(controller);
	pin->attachment_count++;
	return 0;
}

/* A reader waits for the exporter's moves and for writers, and a writer for readers too. */
static int wait_for_fences(const struct odl_pin *pin)
{
	long left = dma_resv_wait_timeout(pin->dmabuf->resv, dma_resv_usage_rw(pin->writable), true,
					  ODL_FENCE_WAIT);

	return left > 0 ? 0 : left ?: -ETIMEDOUT;
}

int odl_dmabuf_pin(struct odl_pin *pin, int fd, u64 offset, struct device **controllers,
		   unsigned int count)
{
	struct dma_buf *dmabuf = dma_buf_get(fd);
	unsigned int i;
	int err = 0;

	if (IS_ERR(dmabuf))
		return PTR_ERR(dmabuf);
	pin->dmabuf = dmabuf;
	pin->start = offset & (ODL_TB5_FRAME_SIZE - 1);
	if (offset > dmabuf->size || pin->length > dmabuf->size - offset)
		err = -EINVAL;
	else if (pin->writable && !(dmabuf->file->f_mode & FMODE_WRITE))
		err = -EACCES;
	else if (!count)
		err = -EHOSTUNREACH;
	for (i = 0; i < count && !err; i++)
		err = attach(pin, controllers[i], offset - pin->start);
	if (!err)
		err = wait_for_fences(pin);
	if (err)
		odl_dmabuf_unpin(pin);
	return err;
}

void odl_dmabuf_unpin(struct odl_pin *pin)
{
	while (pin->attachment_count) {
		struct odl_attachment *from = &pin->attachments[--pin->attachment_count];
		struct device *controller = from->attachment->dev;

		dma_resv_lock(pin->dmabuf->resv, NULL);
		dma_buf_unmap_attachment(from->attachment, from->table, direction_of(pin));
		dma_buf_unpin(from->attachment);
		dma_resv_unlock(pin->dmabuf->resv);
		dma_buf_detach(pin->dmabuf, from->attachment);
		put_device(controller);
		kvfree(from->addresses);
	}
	dma_buf_put(pin->dmabuf);
}

/* The address of up to a frame's worth, or DMA_MAPPING_ERROR unless @controller sees it whole. */
dma_addr_t odl_dmabuf_address(const struct odl_pin *pin, struct device *controller, u32 offset,
			      size_t size)
{
	u64 position = (u64)pin->start + offset;
	size_t within = position % ODL_TB5_FRAME_SIZE;
	const dma_addr_t *address;
	unsigned int i;

	for (i = 0; i < pin->attachment_count; i++) {
		if (pin->attachments[i].attachment->dev != controller)
			continue;
		address = &pin->attachments[i].addresses[position / ODL_TB5_FRAME_SIZE];
		if (within + size <= ODL_TB5_FRAME_SIZE ||
		    address[1] == address[0] + ODL_TB5_FRAME_SIZE)
			return address[0] + within;
	}
	return DMA_MAPPING_ERROR;
}

ODL_IMPORT_DMA_BUF;
