// SPDX-License-Identifier: GPL-2.0
/*
 * A grant's life: made by its owner, found by frames, lent to controllers, and revoked.
 *
 * The processor copies only under the pin's lock, so ending the pin stops it at
 * once. A controller cannot be stopped so. Revoking waits for its frames, and a
 * link whose ring sits on them starts over.
 */

#include <linux/random.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "grant.h"
#include "wire.h"

/* A handle is 32 random bits, the place in the host's table, and ODL_TB5_HANDLE_OFFSET. */
#define ODL_INDEX_SHIFT		12
#define ODL_MAX_INDEX		0xfffff

static DECLARE_WAIT_QUEUE_HEAD(frames_returned);

static u32 index_of(u64 handle)
{
	return handle >> ODL_INDEX_SHIFT & ODL_MAX_INDEX;
}

static void destroy(struct odl_grant *grant)
{
	if (grant->pin.dmabuf)
		odl_dmabuf_unpin(&grant->pin);
	else
		odl_pages_unpin(&grant->pin);
	kfree_rcu(grant, rcu);
}

static void release_work(struct work_struct *work)
{
	destroy(container_of(work, struct odl_grant, release));
}

static void release_now(struct kref *references)
{
	destroy(container_of(references, struct odl_grant, references));
}

static void release_later(struct kref *references)
{
	queue_work(odl_wq, &container_of(references, struct odl_grant, references)->release);
}

/* Any context, but not under the pin's lock unless the caller has another reference. */
void odl_grant_put(struct odl_grant *grant)
{
	kref_put(&grant->references, release_later);
}

static struct odl_grant *create(struct odl_port *port, const struct odl_tb5_grant *request)
{
	struct odl_grant *grant = kzalloc(sizeof(*grant), GFP_KERNEL_ACCOUNT);
	unsigned int slot;

	if (!grant)
		return NULL;
	grant->rights = request->rights;
	grant->file_id = port->file_id;
	grant->port = port->number;
	grant->peer_lid = request->peer_host;
	grant->peer_port = request->peer_port;
	kref_init(&grant->references);
	INIT_WORK(&grant->release, release_work);
	spin_lock_init(&grant->pin.lock);
	grant->pin.length = request->length;
	grant->pin.writable = request->rights & ODL_TB5_GRANT_WRITE;
	for (slot = 0; slot < ODL_TB5_FETCH_SLOTS; slot++) {
		grant->landings[slot].grant = grant;
		grant->jobs[slot].grant = grant;
	}
	return grant;
}

/* Returns, with a reference, the controller of a cable that ends at the neighbour @lid. */
static struct device *controller_to(struct odl_cable *cable, u16 lid)
{
	struct odl_rail *rail = &cable->rails[0];
	struct device *controller = NULL;

	spin_lock_bh(&rail->rx_lock);
	if (rail->wire && rail->wire->peer_lid == lid)
		controller = get_device(rail->wire->dma);
	spin_unlock_bh(&rail->rx_lock);
	return controller;
}

static int pin_dmabuf(struct odl_host *host, struct odl_grant *grant, int fd, u64 offset)
{
	struct device *controllers[ODL_MAX_ATTACHMENTS], *controller;
	unsigned int count = 0, i, known;
	struct odl_cable *cable;
	int err;

	mutex_lock(&host->lock);
	odl_for_each_cable(host, i, cable) {
		controller = controller_to(cable, grant->peer_lid);
		for (known = 0; known < count && controllers[known] != controller; known++)
			;
		if (controller && known == count && count < ODL_MAX_ATTACHMENTS)
			controllers[count++] = controller;
		else
			put_device(controller);
	}
	mutex_unlock(&host->lock);
	err = odl_dmabuf_pin(&grant->pin, fd, offset, controllers, count);
	while (count)
		put_device(controllers[--count]);
	return err;
}

/* Under port->grants_lock. */
static int add(struct odl_port *port, struct odl_grant *grant)
{
	struct xarray *table = &port->cable->host->grants;
	u32 index;
	int err;

	if (port->grant_count >= ODL_TB5_MAX_GRANTS)
		return -ENOSPC;
	/* Frames find it only once it has its handle. */
	err = xa_alloc_bh(table, &index, NULL, XA_LIMIT(1, ODL_MAX_INDEX), GFP_KERNEL_ACCOUNT);
	if (err)
		return err == -EBUSY ? -ENOSPC : err;
	grant->handle = (u64)get_random_u32() << 32 | index << ODL_INDEX_SHIFT |
			(grant->pin.start & ODL_TB5_HANDLE_OFFSET);
	grant->owner = port;
	list_add(&grant->node, &port->grants);
	port->grant_count++;
	xa_store_bh(table, index, grant, GFP_KERNEL);
	return 0;
}

static bool request_valid(struct odl_host *host, const struct odl_tb5_grant *request)
{
	return request->length && request->rights &&
	       !(request->rights & ~(ODL_TB5_GRANT_READ | ODL_TB5_GRANT_WRITE)) &&
	       request->peer_host && request->peer_host <= ODL_MAX_LID &&
	       request->peer_host != odl_host_lid(host) &&
	       request->peer_port && request->peer_port <= ODL_TB5_MAX_PORT;
}

/* @port is part of a host port. */
int odl_ioctl_grant(struct odl_port *port, void __user *arg)
{
	struct odl_host *host = port->cable->host;
	struct odl_tb5_grant request;
	struct odl_grant *grant;
	int err;

	/* Writing it back finds a read-only argument before anything is pinned. */
	if (copy_from_user(&request, arg, sizeof(request)) ||
	    copy_to_user(arg, &request, sizeof(request)))
		return -EFAULT;
	if (!request_valid(host, &request))
		return -EINVAL;
	grant = create(port, &request);
	if (!grant)
		return -ENOMEM;
	if (request.dmabuf == -1)
		err = odl_pages_pin(&grant->pin, request.address);
	else
		err = pin_dmabuf(host, grant, request.dmabuf, request.address);
	if (err) {
		kfree(grant);
		return err;
	}

	mutex_lock(&port->grants_lock);
	err = add(port, grant);
	request.handle = grant->handle;
	mutex_unlock(&port->grants_lock);
	if (err) {
		destroy(grant);
		return err;
	}
	return copy_to_user(arg, &request, sizeof(request)) ? -EFAULT : 0;
}

/* A transmit ring is looked at only when there is more to send. */
static void reclaim_frames(struct odl_host *host)
{
	struct odl_cable *cable;
	unsigned int i, rail;

	rcu_read_lock();
	for (i = 0; i < ODL_MAX_CABLES; i++) {
		cable = rcu_dereference(host->cables[i]);
		for (rail = 0; cable && rail < ODL_MAX_RAILS; rail++)
			odl_rail_reclaim(&cable->rails[rail]);
	}
	rcu_read_unlock();
}

static void wait_for_frames(struct odl_host *host, struct odl_grant *grant)
{
	if (!atomic_read(&grant->lent))
		return;
	reclaim_frames(host);
	atomic_inc(&host->revokers);
	while (!wait_event_timeout(frames_returned, !atomic_read(&grant->lent), 1))
		reclaim_frames(host);
	atomic_dec(&host->revokers);
}

static void read_counters(struct odl_grant *grant, struct odl_tb5_revoke *answer, bool end)
{
	spin_lock_bh(&grant->pin.lock);
	answer->lapsed = grant->pin.ended;
	grant->pin.ended |= end;
	memcpy(answer->sent, grant->sent, sizeof(answer->sent));
	memcpy(answer->landed, grant->landed, sizeof(answer->landed));
	spin_unlock_bh(&grant->pin.lock);
}

/* Under owner->grants_lock. The caller then calls retire(). */
static void disown(struct odl_grant *grant, struct odl_tb5_revoke *answer)
{
	read_counters(grant, answer, true);
	list_del(&grant->node);
	grant->owner->grant_count--;
	WRITE_ONCE(grant->owner, NULL);
}

/* It stays in the table while bytes may land, or a fetch would be told that none can. */
static void retire(struct odl_host *host, struct odl_grant *grant, bool settled)
{
	if (!settled || grant->pin.writable)
		wait_for_frames(host, grant);
	else if (atomic_read(&grant->lent))
		reclaim_frames(host);
	xa_erase_bh(&host->grants, index_of(grant->handle));
	kref_put(&grant->references, release_now);
}

int odl_ioctl_revoke(struct odl_port *port, void __user *arg)
{
	struct odl_host *host = port->cable->host;
	struct odl_tb5_revoke request;
	struct odl_grant *grant;
	bool keep, hold;

	if (copy_from_user(&request, arg, sizeof(request)))
		return -EFAULT;
	if (request.flags & ~(ODL_TB5_REVOKE_KEEP | ODL_TB5_REVOKE_SETTLED | ODL_TB5_REVOKE_HOLD))
		return -EINVAL;
	hold = request.flags & ODL_TB5_REVOKE_HOLD;
	keep = hold || request.flags & ODL_TB5_REVOKE_KEEP;

	mutex_lock(&port->grants_lock);
	rcu_read_lock();
	grant = xa_load(&host->grants, index_of(request.handle));
	if (grant && (grant->handle != request.handle || READ_ONCE(grant->owner) != port))
		grant = NULL;
	rcu_read_unlock();
	if (grant && keep)
		read_counters(grant, &request, hold);
	else if (grant)
		disown(grant, &request);
	if (grant && hold)
		wait_for_frames(host, grant);
	mutex_unlock(&port->grants_lock);

	if (!grant)
		return -ENOENT;
	if (!keep)
		retire(host, grant, request.flags & ODL_TB5_REVOKE_SETTLED);
	return copy_to_user(arg, &request, sizeof(request)) ? -EFAULT : 0;
}

/* For a file that is being closed, and so has no other caller. */
void odl_grants_revoke_all(struct odl_port *port)
{
	struct odl_grant *grant, *next;
	struct odl_tb5_revoke unread;

	list_for_each_entry_safe(grant, next, &port->grants, node) {
		disown(grant, &unread);
		retire(port->cable->host, grant, false);
	}
}

/**
 * odl_grant_find() - find the grant that a frame names, under RCU
 * @host: the host that the frame is for
 * @handle: the name
 * @header: the frame's header, with bare port numbers
 *
 * Return: NULL, unless the frame is for the grant's port, and from its peer or
 * that port itself. The grant may have ended.
 */
struct odl_grant *odl_grant_find(struct odl_host *host, __le64 handle,
				 const struct odl_tb5_frame *header)
{
	u16 lid = le16_to_cpu(header->src_host), port = le16_to_cpu(header->src_port);
	struct odl_grant *grant = xa_load(&host->grants, index_of(le64_to_cpu(handle)));

	if (grant && grant->handle == le64_to_cpu(handle) &&
	    grant->port == le16_to_cpu(header->dst_port) &&
	    (header->src_host == header->dst_host ? port == grant->port :
	     lid == grant->peer_lid && port == grant->peer_port))
		return grant;
	return NULL;
}

/* Under the pin's lock. Whether a fetch may begin. Only then may a reference be taken. */
bool odl_grant_allows(const struct odl_grant *grant, u32 right, __le32 offset, __le32 length)
{
	u32 size = le32_to_cpu(length);

	return !grant->pin.ended && grant->rights & right && size && size <= ODL_TB5_FETCH_MAX &&
	       (u64)le32_to_cpu(offset) + size <= grant->pin.length;
}

/**
 * odl_grant_lend() - let a controller reach one frame's worth of a grant
 * @grant: the grant, whose pin is locked and has not ended
 * @controller: the DMA device
 * @offset: where the frame starts
 * @size: its size
 * @direction: the way that the bytes go
 *
 * Return: the address, for odl_grant_take_back(), or DMA_MAPPING_ERROR.
 */
dma_addr_t odl_grant_lend(struct odl_grant *grant, struct device *controller, u32 offset,
			  size_t size, enum dma_data_direction direction)
{
	dma_addr_t address;

	if (grant->pin.dmabuf)
		address = odl_dmabuf_address(&grant->pin, controller, offset, size);
	else
		address = odl_pages_map(&grant->pin, controller, offset, size, direction);
	if (address != DMA_MAPPING_ERROR && atomic_inc_return(&grant->lent) == 1)
		kref_get(&grant->references);
	return address;
}

/* The controller has finished with a frame, or its ring has stopped. Takes no lock of ours. */
void odl_grant_take_back(struct odl_grant *grant, struct device *controller, dma_addr_t address,
			 size_t size, enum dma_data_direction direction)
{
	if (!grant->pin.dmabuf)
		odl_pages_unmap(controller, address, size, direction);
	if (!atomic_dec_and_test(&grant->lent))
		return;
	odl_grant_put(grant);
	if (wq_has_sleeper(&frames_returned))
		wake_up(&frames_returned);
}
