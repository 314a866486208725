// SPDX-License-Identifier: GPL-2.0
/*
 * A process's pages, pinned and charged to it as the kernel's RDMA core does.
 *
 * Pinned pages outlive their mapping, and would then hold stale bytes. So any
 * change of the mapping ends the pin, before it takes effect. Most changes are
 * harmless, such as a fork's, but the library recovers from all in one way.
 */

#include <linux/capability.h>
#include <linux/highmem.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "pin.h"

/* Pinning changes the mapping too, when it unshares a page. */
#define ODL_PIN_TRIES	4

#ifdef CONFIG_MMU_NOTIFIER

static bool mapping_changes(struct mmu_interval_notifier *notifier,
			    const struct mmu_notifier_range *range, unsigned long sequence)
{
	struct odl_pin *pin = container_of(notifier, struct odl_pin, notifier);

	spin_lock_bh(&pin->lock);
	mmu_interval_set_seq(notifier, sequence);
	pin->ended = true;
	spin_unlock_bh(&pin->lock);
	return true;
}

static const struct mmu_interval_notifier_ops notifier_ops = {
	.invalidate = mapping_changes,
};

static int charge(struct mm_struct *mm, unsigned long pages)
{
	u64 limit = rlimit(RLIMIT_MEMLOCK) >> PAGE_SHIFT;

	if (atomic64_add_return(pages, &mm->pinned_vm) <= limit || capable(CAP_IPC_LOCK))
		return 0;
	atomic64_sub(pages, &mm->pinned_vm);
	return -EDQUOT;
}

static int pin_all(struct odl_pin *pin, unsigned long first)
{
	unsigned int flags = FOLL_LONGTERM | (pin->writable ? FOLL_WRITE : 0);
	unsigned long pinned;
	int got;

	for (pinned = 0; pinned < pin->page_count; pinned += got) {
		got = pin_user_pages_fast(first + pinned * PAGE_SIZE,
					  min(pin->page_count - pinned, 4096UL), flags,
					  pin->pages + pinned);
		if (got <= 0) {
			unpin_user_pages(pin->pages, pinned);
			return got ?: -EFAULT;
		}
		cond_resched();
	}
	return 0;
}

/* Returns -EAGAIN if the mapping changed meanwhile. */
static int try_pin(struct odl_pin *pin, unsigned long first)
{
	unsigned long sequence = mmu_interval_read_begin(&pin->notifier);
	int err = pin_all(pin, first);
	bool changed;

	if (err)
		return err;
	spin_lock_bh(&pin->lock);
	changed = mmu_interval_read_retry(&pin->notifier, sequence);
	pin->ended = changed;
	spin_unlock_bh(&pin->lock);
	if (!changed)
		return 0;
	unpin_user_pages(pin->pages, pin->page_count);
	return -EAGAIN;
}

/* Returns -EDQUOT past RLIMIT_MEMLOCK, and -EFAULT for memory that cannot be pinned. */
int odl_pages_pin(struct odl_pin *pin, u64 address)
{
	/* Pinning ignores a pointer's tag, and the notifier does not. */
	unsigned long first = untagged_addr(address) & PAGE_MASK;
	unsigned int tries = 0;
	int err;

	if (address > ULONG_MAX - PAGE_SIZE - pin->length ||
	    !access_ok(u64_to_user_ptr(address), pin->length))
		return -EFAULT;
	pin->start = offset_in_page(address);
	pin->page_count = PFN_UP((u64)pin->start + pin->length);
	err = charge(current->mm, pin->page_count);
	if (err)
		return err;
	pin->pages = kvmalloc_array(pin->page_count, sizeof(*pin->pages), GFP_KERNEL_ACCOUNT);
	if (!pin->pages) {
		err = -ENOMEM;
		goto err_charge;
	}
	err = mmu_interval_notifier_insert(&pin->notifier, current->mm, first,
					   pin->page_count << PAGE_SHIFT, &notifier_ops);
	if (err)
		goto err_pages;
	do {
		err = try_pin(pin, first);
	} while (err == -EAGAIN && ++tries < ODL_PIN_TRIES);
	if (!err)
		return 0;

	mmu_interval_notifier_remove(&pin->notifier);
err_pages:
	kvfree(pin->pages);
err_charge:
	atomic64_sub(pin->page_count, &current->mm->pinned_vm);
	return err;
}

void odl_pages_unpin(struct odl_pin *pin)
{
	unpin_user_pages_dirty_lock(pin->pages, pin->page_count, pin->writable);
	kvfree(pin->pages);
	atomic64_sub(pin->page_count, &pin->notifier.mm->pinned_vm);
	mmu_interval_notifier_remove(&pin->notifier);
}

#else

/* Without word of an munmap, no pin is safe. */
int odl_pages_pin(struct odl_pin *pin, u64 address)
{
	return -EOPNOTSUPP;
}

void odl_pages_unpin(struct odl_pin *pin)
{
}

#endif

/* Returns the page that holds an offset, and cuts @size to what lies in it. */
static struct page *page_at(const struct odl_pin *pin, u32 offset, size_t *within, size_t *size)
{
	u64 position = (u64)pin->start + offset;

	*within = offset_in_page(position);
	*size = min(*size, PAGE_SIZE - *within);
	return pin->pages[position >> PAGE_SHIFT];
}

/* This and the next are called under pin->lock, for a range of a pin that has not ended. */
void odl_pages_read(const struct odl_pin *pin, u32 offset, void *to, size_t size)
{
	size_t within, part;
	struct page *page;

	for (; size; size -= part, offset += part, to += part) {
		part = size;
		page = page_at(pin, offset, &within, &part);
		memcpy_from_page(to, page, within, part);
	}
}

/* Programs poll a write's last word, so that comes last, and in one store. */
static void copy_tail_last(void *to, const void *from, size_t size)
{
	size_t tail = min(size, sizeof(u64)), body = size - tail;

	memcpy(to, from, body);
	/* The program orders its look at the last word before that at the rest. */
	smp_wmb();
	/* A copy of a constant size is one instruction. */
	if (tail == sizeof(u64))
		memcpy(to + body, from + body, sizeof(u64));
	else if (tail == sizeof(u32))
		memcpy(to, from, sizeof(u32));
	else
		memcpy(to, from, tail);
}

void odl_pages_write(const struct odl_pin *pin, u32 offset, const void *from, size_t size)
{
	size_t within, part;
	struct page *page;
	void *mapped;

	for (; size; size -= part, offset += part, from += part) {
		part = size;
		page = page_at(pin, offset, &within, &part);
		mapped = kmap_local_page(page);
		copy_tail_last(mapped + within, from, part);
		kunmap_local(mapped);
		flush_dcache_page(page);
	}
}

/*
 * Returns DMA_MAPPING_ERROR also for a range that leaves its page. Programs do
 * receive into one buffer twice at a time, which the DMA API allows only to
 * callers that synchronise by themselves.
 */
dma_addr_t odl_pages_map(const struct odl_pin *pin, struct device *controller, u32 offset,
			 size_t size, enum dma_data_direction direction)
{
	size_t within, part = size;
	struct page *page = page_at(pin, offset, &within, &part);
	dma_addr_t address;

	if (part < size)
		return DMA_MAPPING_ERROR;
	address = dma_map_page_attrs(controller, page, within, size, direction,
				     DMA_ATTR_SKIP_CPU_SYNC);
	if (dma_mapping_error(controller, address))
		return DMA_MAPPING_ERROR;
	dma_sync_single_for_device(controller, address, size, direction);
	return address;
}

void odl_pages_unmap(struct device *controller, dma_addr_t address, size_t size,
		     enum dma_data_direction direction)
{
	dma_sync_single_for_cpu(controller, address, size, direction);
	dma_unmap_page_attrs(controller, address, size, direction, DMA_ATTR_SKIP_CPU_SYNC);
}
