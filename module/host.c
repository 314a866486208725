// SPDX-License-Identifier: GPL-2.0
/*
 * The hosts, their ids and their cables. A machine is one host. With
 * host_per_controller, each controller is another.
 */

#include <linux/slab.h>

#include "host.h"
#include "link.h"

#define ODL_MAX_HOSTS	33

static DEFINE_MUTEX(hosts_lock);
static struct odl_host *hosts[ODL_MAX_HOSTS];
/* The machine's id at load, and whether the parameter gave it. */
static u32 first_id;
static bool first_id_given;

static struct odl_host *host_create(unsigned int index, const uuid_t *controller)
{
	struct odl_host *host = kvzalloc(sizeof(*host), GFP_KERNEL);
	int err;

	if (!host)
		return ERR_PTR(-ENOMEM);
	host->index = index;
	host->controller = *controller;
	host->id = index ? odl_derive_id(first_id, controller) : first_id;
	host->id_given = !index && first_id_given;
	mutex_init(&host->lock);
	xa_init_flags(&host->ports, XA_FLAGS_LOCK_BH);
	spin_lock_init(&host->ports_lock);
	/* Lockdep takes the locks of a file's xarrays for one, so all of them disable bottom halves. */
	xa_init_flags(&host->grants, XA_FLAGS_ALLOC1 | XA_FLAGS_LOCK_BH);
	spin_lock_init(&host->queues_lock);
	seqlock_init(&host->routes.lock);
	odl_mailbox_init(&host->mailbox);
	mutex_lock(&host->lock);
	odl_routes_update(host);
	mutex_unlock(&host->lock);

	snprintf(host->name, sizeof(host->name), "odl_host%u", index);
	host->misc.minor = MISC_DYNAMIC_MINOR;
	host->misc.name = host->name;
	host->misc.fops = &odl_host_fops;
	err = misc_register(&host->misc);
	if (err) {
		kvfree(host);
		return ERR_PTR(err);
	}
	/* Only IP needs it, so the host works without. */
	err = odl_netdev_add(host);
	if (err)
		pr_warn("%s: no network interface: %pe\n", host->name, ERR_PTR(err));
	hosts[index] = host;
	return host;
}

static void host_destroy(struct odl_host *host)
{
	odl_netdev_remove(host);
	misc_deregister(&host->misc);
	xa_destroy(&host->ports);
	xa_destroy(&host->grants);
	kvfree(host);
}

/* Finds or creates the host that a controller belongs to. A null UUID gives the machine. */
struct odl_host *odl_host_of(const uuid_t *controller)
{
	struct odl_host *host = ERR_PTR(-ENOSPC);
	unsigned int index = 0;

	mutex_lock(&hosts_lock);
	if (odl_params.host_per_controller && !uuid_is_null(controller)) {
		index = 1;
		while (index < ODL_MAX_HOSTS && hosts[index] &&
		       !uuid_equal(&hosts[index]->controller, controller))
			index++;
	}
	if (index < ODL_MAX_HOSTS)
		host = hosts[index] ?: host_create(index, index ? controller : &uuid_null);
	mutex_unlock(&hosts_lock);
	return host;
}

/* Under host->lock. Puts the table into effect, and has the ports look at it. */
static void publish_routes(struct odl_host *host)
{
	struct odl_cable *cable;
	unsigned int i, rail;

	odl_routes_update(host);
	odl_host_tell_ports(host);
	odl_netdev_changed(host);
	/* A frame that waits for a stuck cable may have another way now. */
	odl_for_each_cable(host, i, cable)
		for (rail = 0; rail < ODL_MAX_RAILS; rail++)
			if (odl_rail_has_backlog(&cable->rails[rail]))
				odl_rail_nudge(&cable->rails[rail]);
}

/* Under host->lock. The id or a cable has changed. */
void odl_host_changed(struct odl_host *host)
{
	publish_routes(host);
	odl_mailbox_changed(&host->mailbox);
}

/* Returns -EINVAL, and changes nothing, unless every route makes sense. */
int odl_host_set_routes(struct odl_host *host, const struct odl_tb5_table *given)
{
	int err = 0;

	mutex_lock(&host->lock);
	if (!odl_routes_valid(host, given)) {
		err = -EINVAL;
	} else if (given->count != host->given.count ||
		   memcmp(given->routes, host->given.routes,
			  given->count * sizeof(*given->routes))) {
		host->given = *given;
		publish_routes(host);
	}
	mutex_unlock(&host->lock);
	return err;
}

void odl_host_set_id(struct odl_host *host, u32 id)
{
	struct odl_cable *cable;
	unsigned int i;

	mutex_lock(&host->lock);
	if (id != host->id) {
		pr_info("%s: the id %#010x becomes %#010x\n", host->name, host->id, id);
		WRITE_ONCE(host->id, id);
		WRITE_ONCE(host->id_given, false);
		/* A process that finds no cable reads the parameter. */
		if (!host->index)
			WRITE_ONCE(odl_params.host_id, id);
		odl_for_each_cable(host, i, cable) {
			odl_cable_set_host_id(cable, id);
			odl_ib_id_changed(cable);
		}
		odl_host_changed(host);
	}
	mutex_unlock(&host->lock);
	odl_message_wake_all();
}

void odl_host_add_cable(struct odl_host *host, struct odl_cable *cable)
{
	mutex_lock(&host->lock);
	odl_cable_set_host_id(cable, host->id);
	rcu_assign_pointer(host->cables[cable->index], cable);
	odl_host_changed(host);
	mutex_unlock(&host->lock);
}

/* Afterwards no other rail hands the cable a frame. */
void odl_host_remove_cable(struct odl_host *host, struct odl_cable *cable)
{
	unsigned int i;

	mutex_lock(&host->lock);
	RCU_INIT_POINTER(host->cables[cable->index], NULL);
	/* The index may go to a cable that leads elsewhere. */
	for (i = 0; i < host->given.count; i++)
		host->given.routes[i].cables &= ~BIT_ULL(cable->index);
	odl_host_changed(host);
	mutex_unlock(&host->lock);
	synchronize_rcu();
}

/* Whether one of the host's cables ends at that controller. */
bool odl_host_has_controller(struct odl_host *host, const uuid_t *controller)
{
	struct odl_cable *cable;
	bool found = false;
	unsigned int i;

	mutex_lock(&host->lock);
	odl_for_each_cable(host, i, cable)
		found |= !memcmp(cable->info.uuid, controller, UUID_SIZE);
	mutex_unlock(&host->lock);
	return found;
}

void __init odl_hosts_init(void)
{
	first_id_given = odl_params.host_id;
	first_id = odl_params.host_id ?: odl_machine_id();
	odl_params.host_id = first_id;
}

/* No file is open, since each holds the module, and no cable is left. */
void odl_hosts_exit(void)
{
	int i;

	for (i = 0; i < ODL_MAX_HOSTS; i++)
		if (hosts[i])
			host_destroy(hosts[i]);
}
