// SPDX-License-Identifier: GPL-2.0
/* The calls of /dev/odl_fakegpu, which fakegpu.h defines. */

#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "buffer.h"

static DEFINE_SPINLOCK(fence_lock);

static const char *fence_name(struct dma_fence *fence)
{
	return KBUILD_MODNAME;
}

static const struct dma_fence_ops fence_ops = {
	.get_driver_name = fence_name,
	.get_timeline_name = fence_name,
};

static struct dma_buf *get_buffer(int fd)
{
	struct dma_buf *dmabuf = dma_buf_get(fd);

	if (IS_ERR(dmabuf) || dmabuf->ops == &fakegpu_ops)
		return dmabuf;
	dma_buf_put(dmabuf);
	return ERR_PTR(-EINVAL);
}

static int ioctl_alloc(const void __user *arg)
{
	struct fakegpu_alloc request;
	struct dma_buf *dmabuf;
	int fd;

	if (copy_from_user(&request, arg, sizeof(request)))
		return -EFAULT;
	if (!request.size || request.size > FAKEGPU_MAX_SIZE ||
	    request.flags & ~(FAKEGPU_READ_ONLY | FAKEGPU_CONTIGUOUS))
		return -EINVAL;
	dmabuf = fakegpu_export(PAGE_ALIGN(request.size), request.flags);
	if (IS_ERR(dmabuf))
		return PTR_ERR(dmabuf);
	fd = dma_buf_fd(dmabuf, O_CLOEXEC);
	if (fd < 0)
		dma_buf_put(dmabuf);
	return fd;
}

static int copy(struct dma_buf *dmabuf, const struct fakegpu_copy *request, bool writes)
{
	const struct fakegpu_buffer *buffer = dmabuf->priv;
	size_t done, part;

	if (request->offset > dmabuf->size || request->size > dmabuf->size - request->offset)
		return -EINVAL;
	for (done = 0; done < request->size; done += part) {
		size_t at = request->offset + done;
		void *bytes = page_address(buffer->pages[PFN_DOWN(at)]) + offset_in_page(at);
		void __user *memory = u64_to_user_ptr(request->memory + done);

		part = min_t(size_t, request->size - done, PAGE_SIZE - offset_in_page(at));
		if (writes ? copy_from_user(bytes, memory, part) : copy_to_user(memory, bytes, part))
			return -EFAULT;
	}
	return 0;
}

static int list_pages(struct dma_buf *dmabuf, const struct fakegpu_copy *request)
{
	const struct fakegpu_buffer *buffer = dmabuf->priv;
	u64 __user *to = u64_to_user_ptr(request->memory);
	size_t i;

	if (request->offset || request->size > dmabuf->size)
		return -EINVAL;
	for (i = 0; i < PFN_UP(request->size); i++)
		if (put_user((u64)page_to_pfn(buffer->pages[i]), to + i))
			return -EFAULT;
	return 0;
}

static int ioctl_copy(const void __user *arg, unsigned int command)
{
	struct fakegpu_copy request;
	struct dma_buf *dmabuf;
	int err;

	if (copy_from_user(&request, arg, sizeof(request)))
		return -EFAULT;
	dmabuf = get_buffer(request.dmabuf);
	if (IS_ERR(dmabuf))
		return PTR_ERR(dmabuf);
	if (command == FAKEGPU_PAGES)
		err = list_pages(dmabuf, &request);
	else
		err = copy(dmabuf, &request, command == FAKEGPU_WRITE);
	dma_buf_put(dmabuf);
	return err;
}

/* Under the reservation lock. */
static int add_fence(struct dma_buf *dmabuf, enum dma_resv_usage usage)
{
	struct fakegpu_buffer *buffer = dmabuf->priv;

	if (buffer->fence)
		return -EBUSY;
	if (dma_resv_reserve_fences(dmabuf->resv, 1))
		return -ENOMEM;
	buffer->fence = kzalloc(sizeof(*buffer->fence), GFP_KERNEL);
	if (!buffer->fence)
		return -ENOMEM;
	dma_fence_init(buffer->fence, &fence_ops, &fence_lock, dma_fence_context_alloc(1), 1);
	dma_resv_add_fence(dmabuf->resv, buffer->fence, usage);
	return 0;
}

static int ioctl_on_buffer(unsigned int command, int fd)
{
	struct dma_buf *dmabuf = get_buffer(fd);
	struct fakegpu_buffer *buffer;
	int result;

	if (IS_ERR(dmabuf))
		return PTR_ERR(dmabuf);
	buffer = dmabuf->priv;
	dma_resv_lock(dmabuf->resv, NULL);
	if (command == FAKEGPU_MAPPINGS)
		result = buffer->mappings;
	else if (command == FAKEGPU_SIGNAL)
		result = fakegpu_signal(buffer);
	else if (command == FAKEGPU_BEGIN_WRITING)
		result = add_fence(dmabuf, DMA_RESV_USAGE_WRITE);
	else
		result = add_fence(dmabuf, DMA_RESV_USAGE_READ);
	dma_resv_unlock(dmabuf->resv);
	dma_buf_put(dmabuf);
	return result;
}

static long fakegpu_ioctl(struct file *file, unsigned int command, unsigned long arg)
{
	switch (command) {
	case FAKEGPU_ALLOC:
		return ioctl_alloc((const void __user *)arg);
	case FAKEGPU_WRITE:
	case FAKEGPU_READ:
	case FAKEGPU_PAGES:
		return ioctl_copy((const void __user *)arg, command);
	case FAKEGPU_BEGIN_WRITING:
	case FAKEGPU_BEGIN_READING:
	case FAKEGPU_SIGNAL:
	case FAKEGPU_MAPPINGS:
		return ioctl_on_buffer(command, arg);
	default:
		return -ENOTTY;
	}
}

static const struct file_operations fakegpu_fops = {
	.owner = THIS_MODULE,
	.unlocked_ioctl = fakegpu_ioctl,
};

static struct miscdevice fakegpu = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = KBUILD_MODNAME,
	.fops = &fakegpu_fops,
	.mode = 0666,
};
module_misc_device(fakegpu);

MODULE_DESCRIPTION("Dma-bufs that the processor cannot map, for tests");
MODULE_LICENSE("GPL");
MODULE_IMPORT_NS(DMA_BUF);
