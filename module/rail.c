// SPDX-License-Identifier: GPL-2.0
/*
 * Who moves a rail's frames, and when.
 *
 * A process that spins on ODL_TB5_POLL attends the rail: it moves the frames of
 * every port, interrupts stay masked, and the work item does not run. It keeps
 * putting the timer off, so the timer fires only once the polls have stopped.
 *
 * Otherwise the rail's work item moves them, woken by an interrupt or by the
 * timer. Controllers lose interrupts, so the timer never stops while there is a
 * wire, but it backs off when nothing moves.
 */

#include <linux/sched.h>

#include "compat.h"
#include "direct.h"

#define ODL_TICK_ACTIVE		NSEC_PER_MSEC
#define ODL_TICK_IDLE		(16 * NSEC_PER_MSEC)
#define ODL_TICK_NO_PORTS	(256 * NSEC_PER_MSEC)

/* Enough batches for the largest transmit ring. */
#define ODL_CALLER_BATCHES	16
#define ODL_TRANSIT_FRAMES	1024

void odl_rail_wake(struct odl_rail *rail)
{
	queue_work(odl_wq, &rail->work);
}

/* There is work for the rail: an interrupt has just been masked, or a frame queued. Any context. */
void odl_rail_nudge(struct odl_rail *rail)
{
	/* Whoever clears `attended` then looks for work, after a barrier: one sees the other. */
	smp_mb();
	if (!READ_ONCE(rail->attended))
		odl_rail_wake(rail);
}

static enum hrtimer_restart rail_tick(struct hrtimer *timer)
{
	struct odl_rail *rail = container_of(timer, struct odl_rail, timer);

	WRITE_ONCE(rail->attended, false);
	odl_rail_wake(rail);
	return HRTIMER_NORESTART;
}

static void start_timer(struct odl_rail *rail, u64 delay)
{
	hrtimer_start_range_ns(&rail->timer, delay, delay / 4, HRTIMER_MODE_REL);
}

/* Under tx_lock. The timer of an attended rail is its poller's. */
static void arm_timer(struct odl_rail *rail, u64 interval)
{
	rail->interval = interval;
	if (rail->wire && !READ_ONCE(rail->attended))
		start_timer(rail, interval);
}

/* Under tx_lock. */
static bool waits_for_controller(const struct odl_rail *rail)
{
	return rail->wire && rail->wire->queue.full;
}

/* Under tx_lock. A short queue would run dry before the next moderated interrupt. */
static u64 active_interval(const struct odl_rail *rail)
{
	if (waits_for_controller(rail) && !rail->wire->queue.deep)
		return min_t(u64, odl_queue_ns() / 2, ODL_TICK_ACTIVE);
	return ODL_TICK_ACTIVE;
}

/* Under tx_lock. */
static u64 next_interval(struct odl_rail *rail)
{
	u16 moved = rail->wire ? rail->wire->sent + READ_ONCE(rail->wire->seen) : 0;
	u64 longest = xa_empty(&rail->ports) ? ODL_TICK_NO_PORTS : ODL_TICK_IDLE;
	bool active = moved != rail->moved ||
		      (rail->direct && READ_ONCE(rail->direct->posted.count));

	rail->moved = moved;
	return active ? active_interval(rail) : min(2 * rail->interval, longest);
}

/* Under tx_lock. The transmit interrupt is wanted only while frames wait for room. */
static unsigned int transmit(struct odl_rail *rail)
{
	unsigned int sent = odl_switch_transmit(rail);

	if (sent < ODL_BATCH && waits_for_controller(rail) && !READ_ONCE(rail->attended) &&
	    odl_ring_unmask(&rail->wire->tx))
		sent += odl_switch_transmit(rail);
	return sent;
}

/* Under tx_lock. Does what is due by the clock. */
static void watch(struct odl_rail *rail)
{
	if (rail->wire)
		odl_wire_watch(rail->wire);
	if (rail->direct)
		odl_direct_watch(rail->direct);
}

/* Under rx_lock. Returns true if an interrupt was masked. */
static bool unmask_receive(struct odl_rail *rail)
{
	bool masked = rail->wire && odl_ring_unmask(&rail->wire->rx);

	return (rail->direct && odl_ring_unmask(&rail->direct->rx)) || masked;
}

/* Moves a batch each way, and sees that an interrupt, the timer or a poller does the rest. */
static void serve(struct odl_rail *rail)
{
	unsigned int taken, sent;

	spin_lock_bh(&rail->rx_lock);
	taken = odl_switch_receive(rail);
	if (taken < ODL_BATCH && !READ_ONCE(rail->attended) && unmask_receive(rail))
		taken = odl_switch_receive(rail);
	spin_unlock_bh(&rail->rx_lock);

	spin_lock_bh(&rail->tx_lock);
	watch(rail);
	sent = transmit(rail);
	if ((taken >= ODL_BATCH || sent >= ODL_BATCH) && !READ_ONCE(rail->attended))
		odl_rail_wake(rail);
	else
		arm_timer(rail, next_interval(rail));
	spin_unlock_bh(&rail->tx_lock);
}

static void rail_work(struct work_struct *work)
{
	struct odl_rail *rail = container_of(work, struct odl_rail, work);

	rail->stats.worker_runs++;
	serve(rail);
}

/* Under tx_lock. Sends a batch. If it returns less than ODL_BATCH, the rest leaves by itself. */
unsigned int odl_rail_pump(struct odl_rail *rail)
{
	unsigned int sent = transmit(rail);
	u64 interval = active_interval(rail);

	/*
	 * An answer is likely, and its interrupt may be lost. A caller that keeps a
	 * short queue full also keeps putting its refill off.
	 */
	if (sent && (rail->interval > interval || interval < ODL_TICK_ACTIVE))
		arm_timer(rail, interval);
	return sent;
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
		spin_lock_bh(&rail->tx_lock);
		if (port && list_empty(&port->turn))
			list_add_tail(&port->turn, &rail->senders);
		sent = odl_rail_pump(rail);
		spin_unlock_bh(&rail->tx_lock);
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

	if (odl_port_peek(port) || odl_rail_has_backlog(rail))
		odl_rail_send(rail, port);
	if (!READ_ONCE(rail->wire) || !spin_trylock_bh(&rail->rx_lock))
		return;
	if (odl_switch_receive(rail))
		owed = odl_rail_has_backlog(rail) || !kfifo_is_empty(&rail->notices) ||
		       (rail->wire && odl_wire_owes_credits(rail->wire));
	spin_unlock_bh(&rail->rx_lock);
	if (owed)
		odl_rail_send(rail, NULL);
}

/*
 * Puts the timer off, and does the timer's other work. Most polls do neither:
 * setting a timer is dear, so it is done as late as a spinning caller can afford.
 */
static void attend(struct odl_rail *rail, u64 now)
{
	u64 grace = (u64)odl_params.poll_grace_us * NSEC_PER_USEC;

	if (!grace || !READ_ONCE(rail->wire))
		return;
	if (READ_ONCE(rail->attended) && now < READ_ONCE(rail->renew_at))
		return;

	spin_lock_bh(&rail->tx_lock);
	if (rail->wire) {
		WRITE_ONCE(rail->attended, true);
		WRITE_ONCE(rail->renew_at, now + min_t(u64, grace - grace / 8, ODL_TICK_ACTIVE));
		start_timer(rail, grace);
		watch(rail);
		odl_switch_transmit(rail);
	}
	spin_unlock_bh(&rail->tx_lock);
}

/**
 * odl_rail_poll() - odl_rail_kick(), for a caller that says whether it will soon call again
 * @rail: the rail
 * @port: the caller's port
 * @spinning: it will. The first call that says otherwise unmasks the interrupts.
 * @now: if it will, ktime_get_ns(), which it reads once for all its rails
 */
void odl_rail_poll(struct odl_rail *rail, struct odl_port *port, bool spinning, u64 now)
{
	bool was_spinning = READ_ONCE(port->spinning);

	if (spinning != was_spinning)
		WRITE_ONCE(port->spinning, spinning);
	if (spinning)
		attend(rail, now);
	odl_rail_kick(rail, port);
	if (was_spinning && !spinning) {
		WRITE_ONCE(rail->attended, false);
		/* Pairs with odl_rail_nudge(). */
		smp_mb();
		serve(rail);
	}
}

/* Once this has taken a wire away, nothing but its interrupts touches it. */
void odl_rail_set_wire(struct odl_rail *rail, struct odl_wire *wire)
{
	spin_lock_bh(&rail->tx_lock);
	spin_lock_bh(&rail->rx_lock);
	WRITE_ONCE(rail->wire, wire);
	kfifo_reset(&rail->notices);
	WRITE_ONCE(rail->attended, false);
	rail->interval = ODL_TICK_ACTIVE;
	spin_unlock_bh(&rail->rx_lock);
	spin_unlock_bh(&rail->tx_lock);
}

/* Likewise, for the direct ring of a first rail. */
void odl_rail_set_direct(struct odl_rail *rail, struct odl_direct *direct)
{
	spin_lock_bh(&rail->tx_lock);
	spin_lock(&rail->rx_lock);
	spin_lock(&rail->cable->host->queues_lock);
	rail->direct = direct;
	WRITE_ONCE(rail->has_orders, false);
	spin_unlock(&rail->cable->host->queues_lock);
	spin_unlock(&rail->rx_lock);
	spin_unlock_bh(&rail->tx_lock);
}

/* Gives the frames that have left back to the grants that lent them. */
void odl_rail_reclaim(struct odl_rail *rail)
{
	spin_lock_bh(&rail->tx_lock);
	if (rail->wire && rail->wire->queue.lent)
		odl_queue_reclaim(&rail->wire->queue);
	if (rail->direct)
		odl_direct_reclaim(rail->direct);
	spin_unlock_bh(&rail->tx_lock);
}

/* Under cable->lock. */
void odl_rail_set_up(struct odl_rail *rail, bool up)
{
	struct odl_port *port;
	unsigned long number;

	spin_lock_bh(&rail->tx_lock);
	WRITE_ONCE(rail->up, up);
	spin_unlock_bh(&rail->tx_lock);
	xa_for_each(&rail->ports, number, port)
		odl_port_set_up(port, up);
	/* Going down, this drops the backlog. */
	odl_rail_wake(rail);
}

/* Under cable->lock and tx_lock. */
static void find_only_port(struct odl_rail *rail)
{
	unsigned long number = 0;
	struct odl_port *first = xa_find(&rail->ports, &number, ULONG_MAX, XA_PRESENT);

	if (first && xa_find_after(&rail->ports, &number, ULONG_MAX, XA_PRESENT))
		first = NULL;
	rail->only_port = first;
}

/* Under cable->lock, which also keeps rail->up still. */
int odl_rail_add_port(struct odl_rail *rail, struct odl_port *port)
{
	int err;

	port->up = rail->up;
	port->control->up = rail->up;
	err = xa_insert_bh(&rail->ports, port->number, port, GFP_KERNEL);
	spin_lock_bh(&rail->tx_lock);
	find_only_port(rail);
	spin_unlock_bh(&rail->tx_lock);
	/* The timer may be at its slowest. */
	odl_rail_wake(rail);
	return err;
}

/* Under cable->lock. */
void odl_rail_remove_port(struct odl_rail *rail, struct odl_port *port)
{
	spin_lock_bh(&rail->tx_lock);
	spin_lock_bh(&rail->rx_lock);
	list_del_init(&port->turn);
	xa_erase_bh(&rail->ports, port->number);
	find_only_port(rail);
	spin_unlock_bh(&rail->rx_lock);
	spin_unlock_bh(&rail->tx_lock);
}

void odl_rail_init(struct odl_rail *rail, struct odl_cable *cable)
{
	rail->cable = cable;
	xa_init_flags(&rail->ports, XA_FLAGS_LOCK_BH);
	INIT_WORK(&rail->work, rail_work);
	hrtimer_setup(&rail->timer, rail_tick, CLOCK_MONOTONIC, HRTIMER_MODE_REL);
	spin_lock_init(&rail->tx_lock);
	spin_lock_init(&rail->rx_lock);
	INIT_LIST_HEAD(&rail->senders);
	INIT_LIST_HEAD(&rail->jobs);
	INIT_LIST_HEAD(&rail->jobs_turn);
	odl_outlet_init(&rail->outlet);
	INIT_KFIFO(rail->notices);
	odl_fair_init(&rail->transit, ODL_TRANSIT_FRAMES);
	rail->transit_at = jiffies - HZ;
}

/* With no wire, the work item does not arm the timer again. */
void odl_rail_destroy(struct odl_rail *rail)
{
	hrtimer_cancel(&rail->timer);
	cancel_work_sync(&rail->work);
	odl_transit_purge(rail);
	odl_outlet_purge(rail);
	local_bh_disable();
	odl_jobs_purge(rail);
	local_bh_enable();
	xa_destroy(&rail->ports);
}
