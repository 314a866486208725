// SPDX-License-Identifier: GPL-2.0
/* Parameters, and the order of loading. */

#include <linux/log2.h>
#include <linux/mm.h>
#include <linux/module.h>

#include "compat.h"
#include "host.h"
#include "pin.h"
#include "wire.h"

struct odl_params odl_params = {
	.ring_size = 1024,
	.tx_queue_us = 45,
	.poll_grace_us = 500,
	.rails = ODL_MAX_RAILS,
	.max_ports = 1024,
	.direct_ring = -1,
	.spare_ring = true,
};

/* 0 stands for a depth that was not given, and cannot be asked for. */
static int set_tx_depth(const char *text, const struct kernel_param *param)
{
	int err = param_set_uint_minmax(text, param, 4, ODL_TX_BUFFERS);

	if (err)
		pr_err("tx_depth=%s: must be from 4 to %u\n", text, ODL_TX_BUFFERS);
	return err;
}

static const struct kernel_param_ops tx_depth_ops = {
	.set = set_tx_depth,
	.get = param_get_uint,
};

module_param_named(loopback, odl_params.loopback, uint, 0444);
MODULE_PARM_DESC(loopback, "devices that need no cable, up to 16 (default 0)");
module_param_named(odl_ring_size, odl_params.ring_size, uint, 0444);
MODULE_PARM_DESC(odl_ring_size, "receive ring entries: a power of two, 64 to 16384 (default 1024)");
module_param_cb(tx_depth, &tx_depth_ops, &odl_params.tx_depth, 0444);
MODULE_PARM_DESC(tx_depth, "frames handed to the controller at once, 4 to 255 (default automatic)");
module_param_named(tx_queue_us, odl_params.tx_queue_us, uint, 0444);
MODULE_PARM_DESC(tx_queue_us, "bulk that a small message waits behind, 10 to 1000000 us (default 45)");
module_param_named(poll_grace_us, odl_params.poll_grace_us, uint, 0444);
MODULE_PARM_DESC(poll_grace_us, "how long interrupts stay masked after a poll (default 500)");
module_param_named(rails, odl_params.rails, uint, 0444);
MODULE_PARM_DESC(rails, "the most ring pairs a cable, 1 or 2 (default 2)");
module_param_named(spare_ring, odl_params.spare_ring, bool, 0444);
MODULE_PARM_DESC(spare_ring, "leave a ring pair for thunderbolt-net (default Y)");
module_param_named(direct_ring, odl_params.direct_ring, bint, 0444);
MODULE_PARM_DESC(direct_ring, "a ring pair for direct receive: Y or N (default -1, where pairs abound)");
module_param_named(max_ports, odl_params.max_ports, uint, 0444);
MODULE_PARM_DESC(max_ports, "open ports a cable (default 1024)");
module_param_named(user_memory_mb, odl_params.user_memory_mb, uint, 0444);
MODULE_PARM_DESC(user_memory_mb, "port memory for each user, in MiB (default an eighth of RAM)");
module_param_named(e2e, odl_params.e2e, bool, 0444);
MODULE_PARM_DESC(e2e, "hardware flow control, which hangs common controllers (default N)");
module_param_named(protocol, odl_params.protocol, uint, 0444);
MODULE_PARM_DESC(protocol, "1 also advertises Apple's service id; no data reaches a Mac (default 0)");
module_param_named(host_id, odl_params.host_id, hexint, 0444);
MODULE_PARM_DESC(host_id, "high half not 0, low half 1 to 0xbfff (default automatic)");
module_param_named(host_per_controller, odl_params.host_per_controller, bool, 0444);
MODULE_PARM_DESC(host_per_controller, "a different host id for each controller (default N)");

struct workqueue_struct *odl_wq;

static bool __init in_bounds(const char *name, unsigned int value, unsigned int low,
			     unsigned int high)
{
	if (value >= low && value <= high)
		return true;
	pr_err("%s=%u: must be from %u to %u\n", name, value, low, high);
	return false;
}

static bool __init params_valid(const struct odl_params *p)
{
	if (p->host_id && !odl_host_valid(p->host_id)) {
		pr_err("host_id=%#x: the high half must not be 0, and the low half must be from 1 to %#x\n",
		       p->host_id, ODL_MAX_LID);
		return false;
	}
	if (!is_power_of_2(p->ring_size)) {
		pr_err("odl_ring_size=%u: must be a power of two\n", p->ring_size);
		return false;
	}
	return in_bounds("odl_ring_size", p->ring_size, 64, 16384) &&
	       in_bounds("loopback", p->loopback, 0, 16) &&
	       in_bounds("tx_queue_us", p->tx_queue_us, 10, USEC_PER_SEC) &&
	       in_bounds("poll_grace_us", p->poll_grace_us, 0, 60 * USEC_PER_SEC) &&
	       in_bounds("rails", p->rails, 1, ODL_MAX_RAILS) &&
	       in_bounds("max_ports", p->max_ports, 1, ODL_MAX_RAILS * ODL_TB5_MAX_PORT) &&
	       in_bounds("protocol", p->protocol, 0, 1);
}

static int __init odl_init(void)
{
	struct odl_host *machine;
	int err;

	if (!params_valid(&odl_params))
		return -EINVAL;
	odl_hosts_init();
	if (!odl_params.user_memory_mb)
		odl_params.user_memory_mb = totalram_pages() / 8 >> (20 - PAGE_SHIFT);

	/* High priority, because ranks spin on every core. */
	odl_wq = alloc_workqueue(KBUILD_MODNAME, WQ_HIGHPRI | ODL_WQ_PERCPU, 0);
	if (!odl_wq)
		return -ENOMEM;
	err = odl_dmabuf_init();
	if (err)
		goto err_wq;
	err = odl_cables_init();
	if (err)
		goto err_dmabuf;
	err = odl_service_init();
	if (err)
		goto err_cables;
	/* Nothing may fail the load from here on: once a device exists, a file may be open. */
	machine = odl_host_of(&uuid_null);
	if (IS_ERR(machine))
		pr_err("cannot add odl_host0: %pe\n", machine);
	odl_cables_add_loopback();
	return 0;

err_cables:
	odl_cables_exit();
err_dmabuf:
	odl_dmabuf_exit();
err_wq:
	destroy_workqueue(odl_wq);
	return err;
}
module_init(odl_init);

static void __exit odl_exit(void)
{
	odl_service_exit();
	odl_cables_exit();
	odl_hosts_exit();
	destroy_workqueue(odl_wq);
	odl_dmabuf_exit();
}
module_exit(odl_exit);

MODULE_DESCRIPTION("Mapped message ports over a Thunderbolt or USB4 cable");
MODULE_LICENSE("GPL");
MODULE_SOFTDEP("pre: ib_uverbs");
