// SPDX-License-Identifier: GPL-2.0
/* /sys/class/odl_tb5/odl_tb5_N. The files and their words are promised in docs/module.md. */

#include <linux/sysfs.h>

#include "host.h"

const char *odl_state_name(u32 state)
{
	static const char *const names[] = {
		[ODL_TB5_STATE_UNPLUGGED] = "unplugged",
		[ODL_TB5_STATE_CONNECTING] = "connecting",
		[ODL_TB5_STATE_UP] = "up",
		[ODL_TB5_STATE_FAILED] = "failed",
	};

	return names[state];
}

const char *odl_reason_name(enum odl_reason reason)
{
	static const char *const names[] = {
		[ODL_NONE] = "none",
		[ODL_NO_ANSWER] = "no-answer",
		[ODL_PEER_LOGOUT] = "peer-logout",
		[ODL_SUSPENDED] = "suspended",
		[ODL_NO_FREE_RING] = "no-free-ring",
		[ODL_NO_HOPID] = "no-hopid",
		[ODL_NO_MEMORY] = "no-memory",
		[ODL_NO_PATH] = "no-path",
		[ODL_NO_DATA] = "no-data",
		[ODL_PEER_FAILED] = "peer-failed",
		[ODL_VERSION_MISMATCH] = "version-mismatch",
		[ODL_E2E_MISMATCH] = "e2e-mismatch",
		[ODL_HOST_ID_CLASH] = "host-id-clash",
		[ODL_UPSTREAM_PEER] = "upstream-peer",
	};

	return names[reason];
}

#define CABLE_ATTR(name, format, value)						\
static ssize_t name##_show(struct device *dev, struct device_attribute *attr,	\
			   char *buf)						\
{										\
	struct odl_cable *cable = container_of(dev, struct odl_cable, dev);	\
	ssize_t length;								\
										\
	mutex_lock(&cable->lock);						\
	length = sysfs_emit(buf, format "\n", value);				\
	mutex_unlock(&cable->lock);						\
	return length;								\
}										\
static DEVICE_ATTR_RO(name)

CABLE_ATTR(state, "%s", odl_state_name(cable->info.state));
CABLE_ATTR(reason, "%s", odl_reason_name(cable->reason));
CABLE_ATTR(loopback, "%d", cable->loopback);
CABLE_ATTR(host, "0x%08x", cable->info.host);
CABLE_ATTR(host_index, "%u", cable->host->index);
CABLE_ATTR(peer_host, "0x%08x", cable->info.peer_host);
CABLE_ATTR(uuid, "%pUb", cable->info.uuid);
CABLE_ATTR(peer_uuid, "%pUb", cable->info.peer_uuid);
CABLE_ATTR(peer_name, "%s", cable->info.peer_name);
CABLE_ATTR(peer_vendor, "%s", cable->info.peer_vendor);
CABLE_ATTR(version, "%u", ODL_LOGIN_VERSION);
CABLE_ATTR(peer_version, "%u", cable->peer_version);
CABLE_ATTR(lane_gbps, "%u", cable->info.lane_gbps);
CABLE_ATTR(lanes, "%u", cable->info.lanes);
CABLE_ATTR(rails, "%u", cable->info.rails);
CABLE_ATTR(direct_ring, "%d", cable->has_direct_ring);
CABLE_ATTR(ports, "%u", cable->ports);

static struct attribute *cable_attrs[] = {
	&dev_attr_state.attr,
	&dev_attr_reason.attr,
	&dev_attr_loopback.attr,
	&dev_attr_host.attr,
	&dev_attr_host_index.attr,
	&dev_attr_peer_host.attr,
	&dev_attr_uuid.attr,
	&dev_attr_peer_uuid.attr,
	&dev_attr_peer_name.attr,
	&dev_attr_peer_vendor.attr,
	&dev_attr_version.attr,
	&dev_attr_peer_version.attr,
	&dev_attr_lane_gbps.attr,
	&dev_attr_lanes.attr,
	&dev_attr_rails.attr,
	&dev_attr_direct_ring.attr,
	&dev_attr_ports.attr,
	NULL
};

static u64 sum_over_rails(const struct odl_cable *cable, size_t offset)
{
	u64 sum = 0;
	int i;

	for (i = 0; i < ODL_MAX_RAILS; i++)
		sum += READ_ONCE(*(const u64 *)((const void *)&cable->rails[i].stats + offset));
	return sum;
}

#define COUNTER_ATTR(name) \
	CABLE_ATTR(name, "%llu", sum_over_rails(cable, offsetof(struct odl_stats, name)))

COUNTER_ATTR(tx_frames);
COUNTER_ATTR(tx_bytes);
COUNTER_ATTR(tx_dropped);
COUNTER_ATTR(tx_errors);
COUNTER_ATTR(tx_credit_stalls);
COUNTER_ATTR(local_frames);
COUNTER_ATTR(local_bytes);
COUNTER_ATTR(rx_frames);
COUNTER_ATTR(rx_bytes);
COUNTER_ATTR(rx_dropped);
COUNTER_ATTR(rx_no_port);
COUNTER_ATTR(rx_crc_errors);
COUNTER_ATTR(rx_errors);
COUNTER_ATTR(rx_lost);
COUNTER_ATTR(rx_cable_frames);
COUNTER_ATTR(forwarded_frames);
COUNTER_ATTR(forwarded_bytes);
COUNTER_ATTR(transit_marked);
COUNTER_ATTR(transit_dropped);
COUNTER_ATTR(transit_no_route);
COUNTER_ATTR(transit_expired);
COUNTER_ATTR(tx_copied_bytes);
COUNTER_ATTR(rx_copied_bytes);
COUNTER_ATTR(tx_direct_bytes);
COUNTER_ATTR(rx_placed_bytes);
COUNTER_ATTR(rx_direct_bytes);
COUNTER_ATTR(rx_refused);
COUNTER_ATTR(rx_broken_runs);
COUNTER_ATTR(direct_interrupts);
COUNTER_ATTR(direct_tx_interrupts);
COUNTER_ATTR(interrupts);
COUNTER_ATTR(tx_interrupts);
COUNTER_ATTR(worker_runs);
CABLE_ATTR(logins, "%llu", cable->logins);

static struct attribute *counter_attrs[] = {
	&dev_attr_tx_frames.attr,
	&dev_attr_tx_bytes.attr,
	&dev_attr_tx_dropped.attr,
	&dev_attr_tx_errors.attr,
	&dev_attr_tx_credit_stalls.attr,
	&dev_attr_local_frames.attr,
	&dev_attr_local_bytes.attr,
	&dev_attr_rx_frames.attr,
	&dev_attr_rx_bytes.attr,
	&dev_attr_rx_dropped.attr,
	&dev_attr_rx_no_port.attr,
	&dev_attr_rx_crc_errors.attr,
	&dev_attr_rx_errors.attr,
	&dev_attr_rx_lost.attr,
	&dev_attr_rx_cable_frames.attr,
	&dev_attr_forwarded_frames.attr,
	&dev_attr_forwarded_bytes.attr,
	&dev_attr_transit_marked.attr,
	&dev_attr_transit_dropped.attr,
	&dev_attr_transit_no_route.attr,
	&dev_attr_transit_expired.attr,
	&dev_attr_tx_copied_bytes.attr,
	&dev_attr_rx_copied_bytes.attr,
	&dev_attr_tx_direct_bytes.attr,
	&dev_attr_rx_placed_bytes.attr,
	&dev_attr_rx_direct_bytes.attr,
	&dev_attr_rx_refused.attr,
	&dev_attr_rx_broken_runs.attr,
	&dev_attr_direct_interrupts.attr,
	&dev_attr_direct_tx_interrupts.attr,
	&dev_attr_interrupts.attr,
	&dev_attr_tx_interrupts.attr,
	&dev_attr_worker_runs.attr,
	&dev_attr_logins.attr,
	NULL
};

static const struct attribute_group cable_group = {
	.attrs = cable_attrs,
};

static const struct attribute_group counter_group = {
	.name = "statistics",
	.attrs = counter_attrs,
};

const struct attribute_group *odl_cable_groups[] = {
	&cable_group,
	&counter_group,
	NULL
};
