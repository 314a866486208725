// SPDX-License-Identifier: GPL-2.0
/*
 * Ports that belong to a host. Each is one or more files with one number, on
 * different rails. A frame goes to the file on the rail that it came by, and to
 * any other if there is none.
 */

#include "host.h"

/* Whether any rail of the host has a port with the number. */
bool odl_host_number_taken(struct odl_host *host, u16 number)
{
	struct odl_cable *cable;
	unsigned int i, rail;

	odl_for_each_cable(host, i, cable)
		for (rail = 0; rail < ODL_MAX_RAILS; rail++)
			if (xa_load(&cable->rails[rail].ports, number))
				return true;
	return false;
}

/* The caller has made sure that a port with this number, if there is one, is its own. */
int odl_host_add_port(struct odl_host *host, struct odl_port *port)
{
	struct odl_port *first = xa_load(&host->ports, port->number);

	port->control->generation = host->table.generation;
	if (!first)
		return xa_insert_bh(&host->ports, port->number, port, GFP_KERNEL);
	list_add_tail(&port->siblings, &first->siblings);
	return 0;
}

void odl_host_remove_port(struct odl_host *host, struct odl_port *port)
{
	struct odl_port *heir = list_first_entry_or_null(&port->siblings, struct odl_port,
							 siblings);

	spin_lock_bh(&host->ports_lock);
	/* The entry exists, so this allocates nothing. */
	xa_cmpxchg_bh(&host->ports, port->number, port, heir, GFP_ATOMIC);
	spin_unlock_bh(&host->ports_lock);
	list_del_init(&port->siblings);
}

/* Gives every file the table's generation. */
void odl_host_tell_ports(struct odl_host *host)
{
	struct odl_port *first, *port;
	unsigned long number;

	xa_for_each(&host->ports, number, first) {
		odl_port_set_generation(first, host->table.generation);
		list_for_each_entry(port, &first->siblings, siblings)
			odl_port_set_generation(port, host->table.generation);
	}
}

/* With bottom halves off. A peer has put bytes into a grant of the port. */
void odl_host_count_served(struct odl_host *host, u16 number)
{
	struct odl_port *port;

	spin_lock(&host->ports_lock);
	port = xa_load(&host->ports, number);
	if (port)
		WRITE_ONCE(port->control->served, READ_ONCE(port->control->served) + 1);
	spin_unlock(&host->ports_lock);
}

/* Like odl_port_deliver(), to any file of a host port. Returns -ENOENT if there is none. */
int odl_host_deliver(struct odl_host *host, const struct odl_tb5_frame *header,
		     const void *payload)
{
	struct odl_port *port;
	int err;

	spin_lock(&host->ports_lock);
	port = xa_load(&host->ports, le16_to_cpu(header->dst_port));
	err = port ? odl_port_deliver(port, header, payload) : -ENOENT;
	spin_unlock(&host->ports_lock);
	return err;
}
