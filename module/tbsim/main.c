// SPDX-License-Identifier: GPL-2.0
/* The parameters, the pretend hosts, and the files under debugfs that a test works them with. */
#include <linux/debugfs.h>
#include <linux/dma-mapping.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "tbsim.h"

static char *cables = "a-b";
module_param(cables, charp, 0444);
MODULE_PARM_DESC(cables, "the hosts, a to p, that each cable joins, as in a-b,a-b,b-c");

static unsigned int ring_pairs = TBSIM_MAX_HOPS - 1;
module_param(ring_pairs, uint, 0444);
MODULE_PARM_DESC(ring_pairs, "usable ring pairs a host: 11 like Intel, 2 like AMD");

static unsigned int seed = 1;
module_param(seed, uint, 0444);
MODULE_PARM_DESC(seed, "of the faults");

struct tbsim_knobs tbsim_knobs = {
	.garble_bytes = 16,
	.moderation_us = 128,
	.lane_gbps = 20,
	.lanes = 2,
	.unplug_error = true,
};

module_param_named(loss_ppm, tbsim_knobs.loss_ppm, uint, 0644);
MODULE_PARM_DESC(loss_ppm, "frames lost, in a million");
module_param_named(dup_ppm, tbsim_knobs.dup_ppm, uint, 0644);
MODULE_PARM_DESC(dup_ppm, "frames that arrive twice in a row, in a million");
module_param_named(crc_ppm, tbsim_knobs.crc_ppm, uint, 0644);
MODULE_PARM_DESC(crc_ppm, "frames damaged and flagged, in a million");
module_param_named(garble_ppm, tbsim_knobs.garble_ppm, uint, 0644);
MODULE_PARM_DESC(garble_ppm, "frames with an unflagged error near their start, in a million");
module_param_named(garble_bytes, tbsim_knobs.garble_bytes, uint, 0644);
MODULE_PARM_DESC(garble_bytes, "how near (default 16)");
module_param_named(dead_hopid, tbsim_knobs.dead_hopid, uint, 0644);
MODULE_PARM_DESC(dead_hopid, "a HopID whose frames are all lost");
module_param_named(lost_irq_ppm, tbsim_knobs.lost_irq_ppm, uint, 0644);
MODULE_PARM_DESC(lost_irq_ppm, "interrupts lost, in a million");
module_param_named(control_loss_ppm, tbsim_knobs.control_loss_ppm, uint, 0644);
MODULE_PARM_DESC(control_loss_ppm, "control packets lost, in a million");
module_param_named(control_xor, tbsim_knobs.control_xor, uint, 0644);
MODULE_PARM_DESC(control_xor, "bits to flip in every control packet");
module_param_named(control_xor_word, tbsim_knobs.control_xor_word, uint, 0644);
MODULE_PARM_DESC(control_xor_word, "the 32-bit word that control_xor changes");
module_param_named(moderation_us, tbsim_knobs.moderation_us, uint, 0644);
MODULE_PARM_DESC(moderation_us, "the least time between a ring's interrupts");
module_param_named(latency_us, tbsim_knobs.latency_us, uint, 0644);
MODULE_PARM_DESC(latency_us, "how long a posted frame waits before it moves");
module_param_named(frame_us, tbsim_knobs.frame_us, uint, 0644);
MODULE_PARM_DESC(frame_us, "the least time that each frame takes");
module_param_named(path_delay_ms, tbsim_knobs.path_delay_ms, uint, 0644);
MODULE_PARM_DESC(path_delay_ms, "how long a change of paths waits for the domain's lock");
module_param_named(handler_delay_ms, tbsim_knobs.handler_delay_ms, uint, 0644);
MODULE_PARM_DESC(handler_delay_ms, "how long a protocol handler is preempted");
module_param_named(lane_gbps, tbsim_knobs.lane_gbps, uint, 0644);
MODULE_PARM_DESC(lane_gbps, "the lane speed that the next plug reports");
module_param_named(lanes, tbsim_knobs.lanes, uint, 0644);
MODULE_PARM_DESC(lanes, "the lanes that the next plug reports, 1 or 2");
module_param_named(version_skew, tbsim_knobs.version_skew, uint, 0644);
MODULE_PARM_DESC(version_skew, "added to the prtcvers of services found from now on");
module_param_named(max_tunnels, tbsim_knobs.max_tunnels, uint, 0644);
MODULE_PARM_DESC(max_tunnels, "the most path pairs to a peer; 0 for any number");
module_param_named(refuse_paths, tbsim_knobs.refuse_paths, bool, 0644);
MODULE_PARM_DESC(refuse_paths, "tb_xdomain_enable_paths() fails");
module_param_named(firmware, tbsim_knobs.firmware, bool, 0644);
MODULE_PARM_DESC(firmware, "the connection manager is firmware");
module_param_named(irq_at_stop, tbsim_knobs.irq_at_stop, bool, 0644);
MODULE_PARM_DESC(irq_at_stop, "an interrupt arrives as each ring is stopped");
module_param_named(old_driver, tbsim_knobs.old_driver, bool, 0644);
MODULE_PARM_DESC(old_driver, "excuse in any driver what is excused in thunderbolt-net");
module_param_named(unplug_error, tbsim_knobs.unplug_error, bool, 0644);
MODULE_PARM_DESC(unplug_error, "a request on a dead cable gets an error packet, not a timeout");

struct tbsim_cable tbsim_cables[TBSIM_MAX_CABLES];
unsigned int tbsim_cable_count;

static struct tbsim_host *hosts[TBSIM_MAX_HOSTS];
static struct dentry *debug_dir;

static int plugged_get(void *data, u64 *value)
{
	struct tbsim_cable *cable = data;

	*value = !!READ_ONCE(cable->ends[0].domain);
	return 0;
}

static int plugged_set(void *cable, u64 value)
{
	int ret = 0;

	mutex_lock(&tbsim_topology_lock);
	if (value)
		ret = tbsim_plug(cable);
	else
		tbsim_unplug(cable);
	mutex_unlock(&tbsim_topology_lock);
	return ret;
}
DEFINE_DEBUGFS_ATTRIBUTE(plugged_fops, plugged_get, plugged_set, "%llu\n");

static int awake_set(void *host, u64 value)
{
	int ret;

	mutex_lock(&tbsim_topology_lock);
	ret = tbsim_set_awake(host, value);
	mutex_unlock(&tbsim_topology_lock);
	return ret;
}
DEFINE_DEBUGFS_ATTRIBUTE(awake_fops, NULL, awake_set, "%llu\n");

static int drivers_set(void *data, u64 value)
{
	struct tbsim_host *host = data;

	mutex_lock(&tbsim_topology_lock);
	host->drivers = value;
	tbsim_discover();
	mutex_unlock(&tbsim_topology_lock);
	return 0;
}
DEFINE_DEBUGFS_ATTRIBUTE(drivers_fops, NULL, drivers_set, "%llu\n");

static int shutdown_set(void *host, u64 value)
{
	mutex_lock(&tbsim_topology_lock);
	tbsim_shutdown(host);
	mutex_unlock(&tbsim_topology_lock);
	return 0;
}
DEFINE_DEBUGFS_ATTRIBUTE(shutdown_fops, NULL, shutdown_set, "%llu\n");

static int unbind_set(void *host, u64 value)
{
	mutex_lock(&tbsim_topology_lock);
	tbsim_unbind(host);
	mutex_unlock(&tbsim_topology_lock);
	return 0;
}
DEFINE_DEBUGFS_ATTRIBUTE(unbind_fops, NULL, unbind_set, "%llu\n");

static int rescanning_set(void *host, u64 value)
{
	mutex_lock(&tbsim_topology_lock);
	tbsim_set_rescanning(host, value);
	mutex_unlock(&tbsim_topology_lock);
	return 0;
}
DEFINE_DEBUGFS_ATTRIBUTE(rescanning_fops, NULL, rescanning_set, "%llu\n");

/* Takes "KEY ID". */
static ssize_t foreign_write(struct file *file, const char __user *from, size_t size, loff_t *pos)
{
	struct tbsim_host *host = file->private_data;
	char key[sizeof(host->foreign_key)];
	char line[32] = "";
	int id;

	if (size >= sizeof(line) || copy_from_user(line, from, size) ||
	    sscanf(line, "%8s %i", key, &id) != 2)
		return -EINVAL;

	mutex_lock(&tbsim_topology_lock);
	strscpy(host->foreign_key, key, sizeof(host->foreign_key));
	host->foreign_id = id;
	tbsim_discover();
	mutex_unlock(&tbsim_topology_lock);
	return size;
}

static const struct file_operations foreign_fops = {
	.owner = THIS_MODULE,
	.open = simple_open,
	.write = foreign_write,
};

static void add_host_files(struct tbsim_host *host)
{
	struct dentry *dir = debugfs_create_dir(host->name, debug_dir);

	debugfs_create_file_unsafe("awake", 0200, dir, host, &awake_fops);
	debugfs_create_file_unsafe("drivers", 0200, dir, host, &drivers_fops);
	debugfs_create_file_unsafe("shutdown", 0200, dir, host, &shutdown_fops);
	debugfs_create_file_unsafe("unbind", 0200, dir, host, &unbind_fops);
	debugfs_create_file_unsafe("rescanning", 0200, dir, host, &rescanning_fops);
	debugfs_create_file("foreign", 0200, dir, host, &foreign_fops);
	debugfs_create_u64("interrupts", 0444, dir, &host->interrupts);
	debugfs_create_u64("lost_interrupts", 0444, dir, &host->lost_interrupts);
	debugfs_create_u64("stray_errors", 0444, dir, &host->stray_errors);
	debugfs_create_u64("rings", 0444, dir, &host->rings);
}

static void add_cable_files(struct tbsim_cable *cable)
{
	struct dentry *dir;
	char name[32];

	snprintf(name, sizeof(name), "cable%td", cable - tbsim_cables);
	dir = debugfs_create_dir(name, debug_dir);
	debugfs_create_file_unsafe("plugged", 0644, dir, cable, &plugged_fops);
	debugfs_create_bool("cut", 0644, dir, &cable->cut);
	debugfs_create_u64("frames", 0444, dir, &cable->frames);
	debugfs_create_u64("bytes", 0444, dir, &cable->bytes);
	debugfs_create_u64("lost", 0444, dir, &cable->lost);
	debugfs_create_u64("duplicated", 0444, dir, &cable->duplicated);
	debugfs_create_u64("crc_errors", 0444, dir, &cable->crc_errors);
	debugfs_create_u64("no_buffer", 0444, dir, &cable->no_buffer);
	debugfs_create_u64("no_path", 0444, dir, &cable->no_path);
	debugfs_create_u64("stalls", 0444, dir, &cable->stalls);
	debugfs_create_u64("undrained", 0444, dir, &cable->undrained);
	debugfs_create_u64("most_queued", 0644, dir, &cable->most_queued);
}

static void release_controller(struct device *dev)
{
	kfree(container_of(dev, struct tbsim_host, pdev.dev));
}

static void release_tb(struct device *dev)
{
	put_device(dev->parent);
}

static int add_host_devices(struct tbsim_host *host)
{
	struct device *controller = &host->pdev.dev, *domain = &host->tb.dev;
	int ret;

	device_initialize(controller);
	controller->release = release_controller;
	controller->dma_mask = &host->pdev.dma_mask;
	ret = dma_set_mask_and_coherent(controller, DMA_BIT_MASK(64)) ?:
	      dev_set_name(controller, "tbsim-%s", host->name) ?: device_add(controller);
	if (ret) {
		put_device(controller);
		return ret;
	}

	device_initialize(domain);
	domain->release = release_tb;
	domain->parent = get_device(controller);
	domain->bus = &tbsim_bus;
	ret = dev_set_name(domain, "domain%d", host->tb.index) ?: device_add(domain);
	if (ret) {
		put_device(domain);
		device_unregister(controller);
	}
	return ret;
}

static int add_host(unsigned int index)
{
	struct tbsim_host *host = kzalloc(sizeof(*host), GFP_KERNEL);
	struct workqueue_struct *wq;
	int ret;

	if (!host)
		return -ENOMEM;
	host->name[0] = 'a' + index;
	host->uuid = UUID_INIT(0x74627369, 0x6d00, 0x4000, 0x80, 0, 0, 0, 0, 0, 0, 0xa + index);
	host->awake = true;
	host->drivers = true;
	spin_lock_init(&host->nhi.lock);
	host->nhi.pdev = &host->pdev;
	host->nhi.tx_rings = host->tx_rings;
	host->nhi.rx_rings = host->rx_rings;
	host->nhi.hop_count = ring_pairs + 1;
	mutex_init(&host->tb.lock);
	host->tb.nhi = &host->nhi;
	host->tb.index = index;
	/* Opaque to drivers, which may only see whether there is one. */
	host->tb.root_switch = (struct tb_switch *)host;
	tbsim_control_init(host);

	wq = alloc_ordered_workqueue("tbsim%u", 0, index);
	if (!wq) {
		kfree(host);
		return -ENOMEM;
	}
	host->tb.wq = wq;
	ret = add_host_devices(host);
	if (ret) {
		destroy_workqueue(wq);
		return ret;
	}
	hosts[index] = host;
	add_host_files(host);
	return 0;
}

/* Routes are 1, 3, 5 and so on at every host, so that they alone do not tell peers apart. */
static int add_cable(unsigned int near, unsigned int far)
{
	struct tbsim_cable *cable = &tbsim_cables[tbsim_cable_count];
	const unsigned int index[] = { near, far };
	int i, ret;

	for (i = 0; i < ARRAY_SIZE(index); i++) {
		ret = hosts[index[i]] ? 0 : add_host(index[i]);
		if (ret)
			return ret;
		cable->ends[i] = (struct tbsim_end) {
			.cable = cable,
			.peer = &cable->ends[!i],
			.host = hosts[index[i]],
			.route = 2 * hosts[index[i]]->ports++ + 1,
		};
	}
	tbsim_cable_count++;
	add_cable_files(cable);
	return plugged_set(cable, 1);
}

static bool is_host(char name)
{
	return name >= 'a' && name < 'a' + TBSIM_MAX_HOSTS;
}

static int add_cables(const char *s)
{
	int ret = 0;

	for (; *s && !ret; s += s[3] ? 4 : 3) {
		if (tbsim_cable_count == TBSIM_MAX_CABLES || !is_host(s[0]) || s[1] != '-' ||
		    !is_host(s[2]) || s[0] == s[2] || (s[3] && s[3] != ',')) {
			pr_err("tbsim: cables takes up to %d pairs of hosts a to p, as in a-b,b-c\n",
			       TBSIM_MAX_CABLES);
			return -EINVAL;
		}
		ret = add_cable(s[0] - 'a', s[2] - 'a');
	}
	return ret;
}

static void tbsim_exit(void)
{
	int i;

	debugfs_remove_recursive(debug_dir);
	tbsim_cables_exit();
	for (i = 0; i < TBSIM_MAX_HOSTS; i++) {
		if (!hosts[i])
			continue;
		flush_work(&hosts[i]->control_work);
		destroy_workqueue(hosts[i]->tb.wq);
		tbsim_misuse(hosts[i]->rings, "%llu rings were leaked", hosts[i]->rings);
		device_unregister(&hosts[i]->tb.dev);
		device_unregister(&hosts[i]->pdev.dev);
	}
	tbsim_control_exit();
	tbsim_properties_exit();
	bus_unregister(&tbsim_bus);
}
module_exit(tbsim_exit);

static int __init tbsim_init(void)
{
	int ret;

	if (ring_pairs >= TBSIM_MAX_HOPS) {
		pr_err("tbsim: ring_pairs is at most %d\n", TBSIM_MAX_HOPS - 1);
		return -EINVAL;
	}
	tbsim_seed(seed);
	ret = bus_register(&tbsim_bus);
	if (ret)
		return ret;
	debug_dir = debugfs_create_dir("tbsim", NULL);
	ret = add_cables(cables);
	if (ret)
		tbsim_exit();
	return ret;
}
module_init(tbsim_init);

MODULE_DESCRIPTION("Simulated Thunderbolt controllers and cables, for tests");
MODULE_LICENSE("GPL");
