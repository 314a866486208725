// SPDX-License-Identifier: GPL-2.0
/*
 * A dma-buf, attached to controllers. The processor never touches it.
 *
 * The importer is a dynamic one that pins, as RDMA cards without on-demand
 * paging are: a static one would have a GPU move the buffer to system memory.
 */

#include <linux/dma-resv.h>
#include <linux/module.h>
#include <linux/pci.h>
#include <linux/slab.h>

#include "compat.h"
#include "pin.h"
#include "uapi/odl_tb5.h"

#define ODL_FENCE_WAIT	(10 * HZ)

/*
 * A controller's IOMMU domain may go once its driver has, so no attachment may
 * outlast that. Attaching and detaching read-lock this, and the driver's end
 * write-locks it.
 */
static DECLARE_RWSEM(controllers_lock);
/* Every pin of a dma-buf. Those who only read-lock controllers_lock take pins_lock too. */
static LIST_HEAD(pins);
static DEFINE_SPINLOCK(pins_lock);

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

	if (dev_is_pci(controller) && !READ_ONCE(controller->driver))
		return -EHOSTUNREACH;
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

static void detach(struct odl_pin *pin, const struct odl_attachment *from)
{
	struct device *controller = from->attachment->dev;

	dma_resv_lock(pin->dmabuf->resv, NULL);
	dma_buf_unmap_attachment(from->attachment, from->table, direction_of(pin));
	dma_buf_unpin(from->attachment);
	dma_resv_unlock(pin->dmabuf->resv);
	dma_buf_detach(pin->dmabuf, from->attachment);
	put_device(controller);
	kvfree(from->addresses);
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
	down_read(&controllers_lock);
	spin_lock(&pins_lock);
	list_add(&pin->node, &pins);
	spin_unlock(&pins_lock);
	for (i = 0; i < count && !err; i++)
		err = attach(pin, controllers[i], offset - pin->start);
	up_read(&controllers_lock);
	if (!err)
		err = wait_for_fences(pin);
	if (err)
		odl_dmabuf_unpin(pin);
	return err;
}

void odl_dmabuf_unpin(struct odl_pin *pin)
{
	down_read(&controllers_lock);
	while (pin->attachment_count)
		detach(pin, &pin->attachments[--pin->attachment_count]);
	spin_lock(&pins_lock);
	list_del(&pin->node);
	spin_unlock(&pins_lock);
	up_read(&controllers_lock);
	dma_buf_put(pin->dmabuf);
}

/* Ends a pin that is attached to @controller, whose rings have gone, and so hold no frame of it. */
static void leave_controller(struct odl_pin *pin, struct device *controller)
{
	struct odl_attachment gone;
	unsigned int i;

	for (i = 0; i < pin->attachment_count; i++) {
		gone = pin->attachments[i];
		if (gone.attachment->dev != controller)
			continue;
		spin_lock_bh(&pin->lock);
		pin->ended = true;
		pin->attachments[i] = pin->attachments[--pin->attachment_count];
		spin_unlock_bh(&pin->lock);
		detach(pin, &gone);
		return;
	}
}

static int pci_event(struct notifier_block *block, unsigned long event, void *device)
{
	struct odl_pin *pin;

	if (event != BUS_NOTIFY_UNBOUND_DRIVER)
		return NOTIFY_DONE;
	down_write(&controllers_lock);
	list_for_each_entry(pin, &pins, node)
		leave_controller(pin, device);
	up_write(&controllers_lock);
	return NOTIFY_OK;
}

/* It comes before the notifier of DMA_API_DEBUG, which looks for mappings that are left. */
static struct notifier_block pci_notifier = {
	.notifier_call = pci_event,
	.priority = 1,
};

int odl_dmabuf_init(void)
{
	return bus_register_notifier(&pci_bus_type, &pci_notifier);
}

void odl_dmabuf_exit(void)
{
	bus_unregister_notifier(&pci_bus_type, &pci_notifier);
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
