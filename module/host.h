/* SPDX-License-Identifier: GPL-2.0 */
#ifndef ODL_HOST_H
#define ODL_HOST_H

#include <linux/miscdevice.h>
#include <linux/seqlock.h>

#include "odl.h"

/**
 * struct odl_routes - what the data path needs of a host's table
 * @lock: for the rest. It is written under host->lock too.
 * @count: the number of routes
 * @lids: each one's destination
 * @cables: each one's cables that are up, a bit for each
 */
struct odl_routes {
	seqlock_t lock;
	unsigned int count;
	u16 lids[ODL_TB5_MAX_ROUTES];
	u64 cables[ODL_TB5_MAX_ROUTES];
};

/**
 * struct odl_mailbox - the neighbours' messages, for the routing daemon
 * @queue: a flow for each cable. Its lock guards @listener and @changed too.
 * @listener: the file that reads them, or NULL
 * @changed: the listener is owed an ODL_TB5_CHANGED
 * @wait: its readers
 */
struct odl_mailbox {
	struct odl_fair queue;
	struct file *listener;
	bool changed;
	wait_queue_head_t wait;
};

/**
 * struct odl_host - where cables end. It lasts until the module is unloaded.
 * @index: the N of odl_hostN
 * @name: that name
 * @controller: with host_per_controller, its controller; null for the machine
 * @misc: the device
 * @netdev: its IP interface, or NULL if that could not be made
 * @mailbox: the messages
 * @grants: those of all its ports, by the index in their handles; also read under RCU
 * @revokers: the callers that wait for a controller to give a grant's frames back
 * @queues_lock: guards the lists of jobs and landings of all its rails
 * @lock: guards changes to the rest, and to the state and the ports of each cable
 * @id: the host id; read anywhere
 * @id_given: it is from the parameter host_id; read anywhere
 * @cables_up: how many cables to other hosts are up; read anywhere
 * @cables: by their index; also read under RCU
 * @ports: one file of each host port, by number. Its siblings are the others.
 * @ports_lock: held to use a file found in @ports without @lock, and to remove one
 * @routes: the short form of @table
 * @given: the routes of the latest ODL_TB5_SET_TABLE
 * @table: what ODL_TB5_GET_TABLE returns
 */
struct odl_host {
	unsigned int index;
	char name[16];
	uuid_t controller;
	struct miscdevice misc;
	struct odl_netdev *netdev;
	struct odl_mailbox mailbox;
	struct xarray grants;
	atomic_t revokers;
	spinlock_t queues_lock; /* see above */

	struct mutex lock; /* see above */
	u32 id;
	bool id_given;
	unsigned int cables_up;
	struct odl_cable __rcu *cables[ODL_MAX_CABLES];
	struct xarray ports;
	spinlock_t ports_lock; /* see above */
	struct odl_routes routes;
	struct odl_tb5_table given;
	struct odl_tb5_table table;
};

/* Under host->lock. Returns the host's first cable from *@index on, and sets that. */
static inline struct odl_cable *odl_host_next_cable(struct odl_host *host, unsigned int *index)
{
	for (; *index < ODL_MAX_CABLES; ++*index)
		if (rcu_access_pointer(host->cables[*index]))
			return rcu_dereference_protected(host->cables[*index],
							 lockdep_is_held(&host->lock));
	return NULL;
}

#define odl_for_each_cable(host, i, cable) \
	for ((i) = 0; ((cable) = odl_host_next_cable(host, &(i))); (i)++)

static inline u16 odl_host_lid(const struct odl_host *host)
{
	return odl_lid(READ_ONCE(host->id));
}

/* identity.c */
u32 odl_machine_id(void);
u32 odl_derive_id(u32 id, const uuid_t *controller);

/* host.c */
void odl_hosts_init(void);
void odl_hosts_exit(void);
struct odl_host *odl_host_of(const uuid_t *controller);
void odl_host_add_cable(struct odl_host *host, struct odl_cable *cable);
void odl_host_remove_cable(struct odl_host *host, struct odl_cable *cable);
bool odl_host_has_controller(struct odl_host *host, const uuid_t *controller);
void odl_host_changed(struct odl_host *host);
void odl_host_set_id(struct odl_host *host, u32 id);
int odl_host_set_routes(struct odl_host *host, const struct odl_tb5_table *given);

/* hostport.c; all but the last two under host->lock */
bool odl_host_number_taken(struct odl_host *host, u16 number);
int odl_host_add_port(struct odl_host *host, struct odl_port *port);
void odl_host_remove_port(struct odl_host *host, struct odl_port *port);
void odl_host_tell_ports(struct odl_host *host);
void odl_host_count_served(struct odl_host *host, u16 number);
int odl_host_deliver(struct odl_host *host, const struct odl_tb5_frame *header,
		     const void *payload);

/* route.c; the first two under host->lock */
bool odl_routes_valid(struct odl_host *host, const struct odl_tb5_table *given);
void odl_routes_update(struct odl_host *host);
unsigned int odl_route_index(struct odl_host *host, u16 lid);
u64 odl_route_cables(struct odl_host *host, u16 lid);
unsigned int odl_routes_reachable(struct odl_host *host, u16 lids[ODL_TB5_MAX_ROUTES]);
struct odl_rail *odl_route(struct odl_host *host, u16 lid, u32 choice, unsigned int *ways);

/* hostfile.c */
extern const struct file_operations odl_host_fops;
int odl_ioctl_get_table(struct odl_host *host, void __user *arg);

/* mailbox.c */
void odl_mailbox_init(struct odl_mailbox *mailbox);
int odl_mailbox_listen(struct odl_mailbox *mailbox, struct file *file);
void odl_mailbox_release(struct odl_mailbox *mailbox, struct file *file);
void odl_mailbox_changed(struct odl_mailbox *mailbox);
bool odl_mailbox_readable(struct odl_mailbox *mailbox, struct file *file);
ssize_t odl_mailbox_read(struct odl_mailbox *mailbox, char __user *buffer);
int odl_mailbox_send(struct odl_host *host, u32 index, const void *message, size_t size);
void odl_mailbox_receive(struct odl_rail *rail, const struct odl_tb5_frame *frame);

#endif
