// SPDX-License-Identifier: GPL-2.0
/* The system calls on /dev/odl_tb5_N. Only poll(), a lingering close and grants ever wait. */

#include <linux/file.h>
#include <linux/module.h>
#include <linux/nospec.h>
#include <linux/poll.h>
#include <linux/slab.h>
#include <linux/uaccess.h>
#include <linux/vmalloc.h>

#include "compat.h"
#include "grant.h"

/* How long a close waits for published frames to leave on a cable that is up. */
#define ODL_LINGER	(2 * HZ)

/* The port's rail, or NULL before it is bound. */
static struct odl_rail *rail_of(struct odl_port *port)
{
	/* Pairs with the store in bind_locked(), which publishes the rings. */
	return smp_load_acquire(&port->rail);
}

static atomic64_t files_opened;

static int odl_open(struct inode *inode, struct file *file)
{
	struct odl_port *port = kzalloc(sizeof(*port), GFP_KERNEL_ACCOUNT);

	if (!port)
		return -ENOMEM;
	port->cable = odl_cable_open(iminor(inode));
	if (!port->cable) {
		kfree(port);
		return -ENODEV;
	}
	init_waitqueue_head(&port->wait);
	INIT_LIST_HEAD(&port->turn);
	INIT_LIST_HEAD(&port->siblings);
	spin_lock_init(&port->rx_lock);
	port->file_id = atomic64_inc_return(&files_opened);
	mutex_init(&port->grants_lock);
	INIT_LIST_HEAD(&port->grants);
	file->private_data = port;
	return nonseekable_open(inode, file);
}

/*
 * A mapping holds the file, so nothing can be published any more. The port
 * stays in the table until its frames have left, which keeps PORT_GONE behind
 * them.
 */
static void unbind(struct odl_port *port)
{
	struct odl_cable *cable = port->cable;

	WRITE_ONCE(port->closing, true);
	odl_rail_poll(port->rail, port, false, 0);
	odl_grants_revoke_all(port);
	wait_event_timeout(port->wait, !odl_port_peek(port), ODL_LINGER);

	mutex_lock(&cable->host->lock);
	mutex_lock(&cable->lock);
	if (port->of_host)
		odl_host_remove_port(cable->host, port);
	odl_rail_remove_port(port->rail, port);
	cable->ports--;
	mutex_unlock(&cable->lock);
	mutex_unlock(&cable->host->lock);
	if (port->sleeper)
		eventfd_ctx_put(port->sleeper);
	odl_port_free_rings(port);
}

static int odl_release(struct inode *inode, struct file *file)
{
	struct odl_port *port = file->private_data;

	if (port->rail)
		unbind(port);
	odl_cable_close(port->cable);
	kfree(port);
	return 0;
}

static int ioctl_info(struct odl_cable *cable, void __user *arg)
{
	struct odl_tb5_info info;

	mutex_lock(&cable->lock);
	info = cable->info;
	mutex_unlock(&cable->lock);
	return copy_to_user(arg, &info, sizeof(info)) ? -EFAULT : 0;
}

/* What a file is to become. */
enum binding { CABLE_PORT, NEW_HOST_PORT, PART_OF_HOST_PORT };

static bool number_taken(struct odl_rail *rail, u16 number, enum binding binding)
{
	struct odl_host *host = rail->cable->host;

	if (binding == NEW_HOST_PORT)
		return odl_host_number_taken(host, number);
	return xa_load(&rail->ports, number) ||
	       (binding == CABLE_PORT && xa_load(&host->ports, number));
}

static int add_port(struct odl_rail *rail, struct odl_port *port)
{
	int err = odl_rail_add_port(rail, port);

	if (err || !port->of_host)
		return err;
	err = odl_host_add_port(rail->cable->host, port);
	if (err)
		odl_rail_remove_port(rail, port);
	return err;
}

static int bind_locked(struct odl_port *port, struct odl_tb5_bind *bind, enum binding binding)
{
	struct odl_cable *cable = port->cable;
	struct odl_rail *rail;
	int err;

	if (port->rail)
		return -EISCONN;
	if (!bind->port || bind->port > ODL_TB5_MAX_PORT || bind->rail >= cable->info.rails)
		return -EINVAL;
	rail = &cable->rails[array_index_nospec(bind->rail, ODL_MAX_RAILS)];
	if (number_taken(rail, bind->port, binding))
		return -EADDRINUSE;
	if (cable->ports >= odl_params.max_ports)
		return -ENOSPC;

	err = odl_port_alloc_rings(port, bind);
	if (err)
		return err;
	port->number = bind->port;
	port->of_host = binding != CABLE_PORT;
	err = add_port(rail, port);
	if (err) {
		odl_port_free_rings(port);
		return err;
	}
	cable->ports++;
	/* Pairs with rail_of(). */
	smp_store_release(&port->rail, rail);
	return 0;
}

/* @sibling, if not NULL, is a file of a host port that the caller holds open. */
static int ioctl_bind(struct odl_port *port, void __user *arg, enum binding binding,
		      const struct odl_port *sibling)
{
	struct odl_cable *cable = port->cable;
	struct odl_tb5_bind bind;
	int err;

	/* Writing it back finds a read-only argument before the port is taken. */
	if (copy_from_user(&bind, arg, sizeof(bind)) || copy_to_user(arg, &bind, sizeof(bind)))
		return -EFAULT;
	if (bind.abi_version != ODL_TB5_ABI_VERSION)
		return -EPROTONOSUPPORT;
	if (sibling && (sibling->cable->host != cable->host || sibling->number != bind.port))
		return -EINVAL;

	mutex_lock(&cable->host->lock);
	mutex_lock(&cable->lock);
	err = bind_locked(port, &bind, binding);
	mutex_unlock(&cable->lock);
	mutex_unlock(&cable->host->lock);
	if (err)
		return err;
	return copy_to_user(arg, &bind, sizeof(bind)) ? -EFAULT : 0;
}

static int ioctl_bind_host(struct odl_port *port, struct odl_tb5_bind_host __user *arg)
{
	struct odl_port *sibling;
	struct file *file;
	int err = -EBADF;
	s32 fd;

	if (get_user(fd, &arg->sibling))
		return -EFAULT;
	if (fd == -1)
		return ioctl_bind(port, &arg->bind, NEW_HOST_PORT, NULL);

	/* Holding one of a port's files is the right to add another. */
	file = fget(fd);
	if (!file)
		return -EBADF;
	sibling = file->private_data;
	if (file->f_op == &odl_fops && rail_of(sibling) && sibling->of_host)
		err = ioctl_bind(port, &arg->bind, PART_OF_HOST_PORT, sibling);
	fput(file);
	return err;
}

/* The port's rail, or NULL before it is bound. The caller is about to look at `up`. */
static struct odl_rail *begin_kick(struct odl_port *port)
{
	/* The exchange orders that look after the reset. */
	if (READ_ONCE(port->up_changed))
		xchg(&port->up_changed, false);
	return rail_of(port);
}

static int ioctl_kick(struct odl_port *port)
{
	struct odl_rail *rail = begin_kick(port);

	if (!rail)
		return -ENOTCONN;
	odl_rail_kick(rail, port);
	return 0;
}

static int poll_file(struct file *file, bool spinning, u64 now)
{
	struct odl_port *port = file->private_data;
	struct odl_rail *rail;

	if (file->f_op != &odl_fops)
		return -EBADF;
	rail = begin_kick(port);
	if (!rail)
		return -ENOTCONN;
	odl_rail_poll(rail, port, spinning, now);
	return 0;
}

static int ioctl_poll(void __user *arg)
{
	struct odl_tb5_poll request;
	struct file *file;
	u64 now = ktime_get_ns();
	int err = 0;
	u32 i;

	if (copy_from_user(&request, arg, sizeof(request)))
		return -EFAULT;
	if (request.flags & ~ODL_TB5_POLL_SPINNING || request.count > ODL_TB5_POLL_MAX)
		return -EINVAL;
	for (i = 0; i < request.count && !err; i++) {
		file = fget(request.fds[array_index_nospec(i, ODL_TB5_POLL_MAX)]);
		if (!file)
			return -EBADF;
		err = poll_file(file, request.flags & ODL_TB5_POLL_SPINNING, now);
		fput(file);
	}
	return err;
}

static int ioctl_set_sleeper(struct odl_port *port, const s32 __user *arg)
{
	struct eventfd_ctx *sleeper = NULL;
	s32 fd;

	if (!rail_of(port))
		return -ENOTCONN;
	if (get_user(fd, arg))
		return -EFAULT;
	if (fd != -1)
		sleeper = eventfd_ctx_fdget(fd);
	if (IS_ERR(sleeper))
		return PTR_ERR(sleeper);

	spin_lock_bh(&port->rx_lock);
	swap(port->sleeper, sleeper);
	spin_unlock_bh(&port->rx_lock);
	if (sleeper)
		eventfd_ctx_put(sleeper);
	return 0;
}

static long odl_ioctl(struct file *file, unsigned int command, unsigned long arg)
{
	struct odl_port *port = file->private_data;

	switch (command) {
	case ODL_TB5_POLL:
		return ioctl_poll((void __user *)arg);
	case ODL_TB5_KICK:
		return ioctl_kick(port);
	case ODL_TB5_INFO:
		return ioctl_info(port->cable, (void __user *)arg);
	case ODL_TB5_BIND:
		return ioctl_bind(port, (void __user *)arg, CABLE_PORT, NULL);
	case ODL_TB5_BIND_HOST:
		return ioctl_bind_host(port, (void __user *)arg);
	case ODL_TB5_GET_TABLE:
		return odl_ioctl_get_table(port->cable->host, (void __user *)arg);
	case ODL_TB5_SET_SLEEPER:
		return ioctl_set_sleeper(port, (const s32 __user *)arg);
	case ODL_TB5_GRANT:
		if (!rail_of(port) || !port->of_host)
			return -ENOTCONN;
		return odl_ioctl_grant(port, (void __user *)arg);
	case ODL_TB5_REVOKE:
		return odl_ioctl_revoke(port, (void __user *)arg);
	default:
		return -ENOTTY;
	}
}

static int odl_mmap(struct file *file, struct vm_area_struct *vma)
{
	unsigned long size = vma->vm_end - vma->vm_start, offset;
	struct odl_port *port = file->private_data;
	int err = 0;

	if (!rail_of(port))
		return -ENOTCONN;
	if (vma->vm_pgoff || size > port->size || !(vma->vm_flags & VM_SHARED))
		return -EINVAL;

	vm_flags_set(vma, VM_DONTEXPAND | VM_DONTDUMP);
	for (offset = 0; !err && offset < size; offset += PAGE_SIZE)
		err = vm_insert_page(vma, vma->vm_start + offset,
				     vmalloc_to_page((void *)port->control + offset));
	return err;
}

static __poll_t odl_poll(struct file *file, poll_table *table)
{
	struct odl_port *port = file->private_data;
	__poll_t events = 0;

	poll_wait(file, &port->wait, table);
	if (!rail_of(port))
		return EPOLLERR;
	/* Orders the caller's store to the wake word; pairs with odl_port_deliver(). */
	smp_mb();
	if (odl_port_readable(port))
		events |= EPOLLIN | EPOLLRDNORM;
	if (!READ_ONCE(port->up) || READ_ONCE(port->up_changed))
		events |= EPOLLPRI;
	return events;
}

const struct file_operations odl_fops = {
	.owner = THIS_MODULE,
	.open = odl_open,
	.release = odl_release,
	.unlocked_ioctl = odl_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
	.mmap = odl_mmap,
	.poll = odl_poll,
};
