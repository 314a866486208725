// SPDX-License-Identifier: GPL-2.0
/*
 * Who moves a rail's frames, and when.
 *
 * A polling process does, from ODL_TB5_KICK, and so never waits for an
 * interrupt. Otherwise the rail's work item does, woken by an interrupt or by
 * the timer. Controllers lose interrupts, so the timer never stops while there
 * is a wire, but it backs off when nothing moves.
 */

#include <linux/sched.h>

#include "compat.h"
#include "wire.h"

/* Refills the shallow transmit queue when no process polls. */
#define ODL_TICK_SENDING	(25 * NSEC_PER_USEC)
#define ODL_TICK_ACTIVE		NSEC_PER_MSEC
#define ODL_TICK_IDLE		(16 * NSEC_PER_MSEC)
#define ODL_TICK_NO_PORTS	(256 * NSEC_PER_MSEC)

/* Enough batches for the largest transmit ring. */
#define ODL_CALLER_BATCHES	16

void odl_rail_wake(struct odl_rail *rail)
{
	queue_work(odl_wq, &rail->work);
}

static enum hrtimer_restart rail_tick(struct hrtimer *timer)
{
	odl_rail_wake(container_of(timer, struct odl_rail, timer));
	return HRTIMER_NORESTART;
}

/* Under tx_lock. */
static void arm_timer(struct odl_rail *rail, u64 interval)
{
	rail->interval = interval;
	if (rail->wire)
		hrtimer_start_range_ns(&rail->timer, interval, interval / 4, HRTIMER_MODE_REL);
}

/* Under tx_lock. */
static u64 next_interval(struct odl_rail *rail)
{
	u64 moved = rail->stats.tx_frames + READ_ONCE(rail->stats.rx_frames);
	u64 longest = xa_empty(&rail->ports) ? ODL_TICK_NO_PORTS : ODL_TICK_IDLE;
	bool active = moved != rail->moved, kicked = rail->kicked;

	rail->moved = moved;
	rail->kicked = false;
	if (!active)
		return clamp_t(u64, 2 * rail->interval, ODL_TICK_SENDING, longest);
	return rail->backlog && !kicked ? ODL_TICK_SENDING : ODL_TICK_ACTIVE;
}

static void rail_work(struct work_struct *work)
{
	struct odl_rail *rail = container_of(work, struct odl_rail, work);
	unsigned int taken, sent;

	spin_lock(&rail->rx_lock);
	taken = odl_switch_receive(rail);
	if (taken < ODL_BATCH && rail->wire && odl_wire_unmask(rail->wire))
		taken = odl_switch_receive(rail);
	spin_unlock(&rail->rx_lock);

	spin_lock(&rail->tx_lock);
	if (rail->wire)
		odl_wire_watch(rail->wire);
	sent = odl_switch_transmit(rail);
	if (taken >= ODL_BATCH || sent >= ODL_BATCH)
		odl_rail_wake(rail);
	else
		arm_timer(rail, next_interval(rail));
	spin_unlock(&rail->tx_lock);
}

/**
 * odl_rail_send() - send what can leave now; the rest leaves with no further call
 * @rail: the rail
 * @port: a port that may have published frames, or NULL
 */
void odl_rail_send(struct odl_rail *rail, struct odl_port *port)
{
	unsigned int batches, sent;

	for (batches = 0; batches < ODL_CALLER_BATCHES; batches++) {
		spin_lock(&rail->tx_lock);
		if (port && list_empty(&port->turn))
			list_add_tail(&port->turn, &rail->senders);
		sent = odl_switch_transmit(rail);
		rail->kicked |= port && sent;
		/* An answer is likely, and its interrupt may be lost. */
		if (sent && rail->interval > ODL_TICK_ACTIVE)
			arm_timer(rail, ODL_TICK_ACTIVE);
		spin_unlock(&rail->tx_lock);
		if (sent < ODL_BATCH)
			return;
		cond_resched();
	}
	odl_rail_wake(rail);
}

/* An idle poll takes only rx_lock, and leaves even that to whoever has it. */
void odl_rail_kick(struct odl_rail *rail, struct odl_port *port)
{
	bool owed = false;

	if (odl_port_peek(port))
		odl_rail_send(rail, port);
	if (!READ_ONCE(rail->wire) || !spin_trylock(&rail->rx_lock))
		return;
	if (odl_switch_receive(rail))
		owed = READ_ONCE(rail->backlog) || odl_wire_owes_credits(rail->wire) ||
		       !kfifo_is_empty(&rail->notices);
	spin_unlock(&rail->rx_lock);
	if (owed)
		odl_rail_send(rail, NULL);
}

/* Once this has taken a wire away, nothing but its transmit callbacks touches it. */
void odl_rail_set_wire(struct odl_rail *rail, struct odl_wire *wire)
{
	spin_lock(&rail->tx_lock);
	spin_lock(&rail->rx_lock);
	WRITE_ONCE(rail->wire, wire);
	kfifo_reset(&rail->notices);
	rail->interval = ODL_TICK_ACTIVE;
	spin_unlock(&rail->rx_lock);
	spin_unlock(&rail->tx_lock);
}

/* Under cable->lock. */
void odl_rail_set_up(struct odl_rail *rail, bool up)
{
	struct odl_port *port;
	unsigned long number;

	spin_lock(&rail->tx_lock);
	rail->up = up;
	spin_unlock(&rail->tx_lock);
	xa_for_each(&rail->ports, number, port)
		odl_port_set_up(port, up);
	/* Going down, this drops the backlog. */
	odl_rail_wake(rail);
}

/* Under cable->lock, which also keeps rail->up still. */
int odl_rail_add_port(struct odl_rail *rail, struct odl_port *port)
{
	int err;

	port->up = rail->up;
	port->control->up = rail->up;
	err = xa_insert(&rail->ports, port->number, port, GFP_KERNEL);
	/* The timer may be at its slowest. */
	odl_rail_wake(rail);
	return err;
}

/* Under cable->lock. */
void odl_rail_remove_port(struct odl_rail *rail, struct odl_port *port)
{
	spin_lock(&rail->tx_lock);
	spin_lock(&rail->rx_lock);
	list_del_init(&port->turn);
	xa_erase(&rail->ports, port->number);
	spin_unlock(&rail->rx_lock);
	spin_unlock(&rail->tx_lock);
}

void odl_rail_init(struct odl_rail *rail, struct odl_cable *cable)
{
	rail->cable = cable;
	xa_init(&rail->ports);
	INIT_WORK(&rail->work, rail_work);
	hrtimer_setup(&rail->timer, rail_tick, CLOCK_MONOTONIC, HRTIMER_MODE_REL);
	spin_lock_init(&rail->tx_lock);
	spin_lock_init(&rail->rx_lock);
	INIT_LIST_HEAD(&rail->senders);
	INIT_KFIFO(rail->notices);
}

/* With no wire, the work item does not arm the timer again. */
void odl_rail_destroy(struct odl_rail *rail)
{
	hrtimer_cancel(&rail->timer);
	cancel_work_sync(&rail->work);
	xa_destroy(&rail->ports);
}
