/* SPDX-License-Identifier: GPL-2.0 */
/* Kernel interfaces that differ from 6.1 on. probes.c decides the HAVE_ macros. */
#ifndef ODL_COMPAT_H
#define ODL_COMPAT_H

#include <linux/eventfd.h>
#include <linux/hrtimer.h>
#include <linux/mm.h>
#include <linux/thunderbolt.h>

#include "probes.h"

#ifndef HAVE_VM_FLAGS_SET
static inline void vm_flags_set(struct vm_area_struct *vma, vm_flags_t flags)
{
	vma->vm_flags |= flags;
}
#endif

#ifndef HAVE_HRTIMER_SETUP
static inline void hrtimer_setup(struct hrtimer *timer,
				 enum hrtimer_restart (*function)(struct hrtimer *),
				 clockid_t clock, enum hrtimer_mode mode)
{
	hrtimer_init(timer, clock, mode);
	timer->function = function;
}
#endif

#ifdef HAVE_WQ_PERCPU
#define ODL_WQ_PERCPU	WQ_PERCPU
#else
#define ODL_WQ_PERCPU	0
#endif

#ifdef HAVE_MOVE_NOTIFY
#define ODL_MOVE_NOTIFY	move_notify
#else
#define ODL_MOVE_NOTIFY	invalidate_mappings
#endif

#ifdef HAVE_QUOTED_NAMESPACE
#define ODL_IMPORT_DMA_BUF	MODULE_IMPORT_NS("DMA_BUF")
#else
#define ODL_IMPORT_DMA_BUF	MODULE_IMPORT_NS(DMA_BUF)
#endif

/* Without it, the core moderates every interrupt at 128 us. */
#ifndef HAVE_RING_THROTTLING
static inline int tb_ring_throttling(struct tb_ring *ring, unsigned int interval_nsec)
{
	return 0;
}
#endif

static inline void odl_eventfd_signal(struct eventfd_ctx *eventfd)
{
#ifdef HAVE_EVENTFD_SIGNAL_COUNT
	eventfd_signal(eventfd, 1);
#else
	eventfd_signal(eventfd);
#endif
}

static inline u32 odl_tx_lanes(const struct tb_xdomain *xd)
{
#ifdef HAVE_ASYMMETRIC_LINKS
	if (xd->link_width == TB_LINK_WIDTH_ASYM_TX)
		return 3;
	if (xd->link_width == TB_LINK_WIDTH_ASYM_RX)
		return 1;
#endif
	return xd->link_width;
}

#endif
