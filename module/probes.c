// SPDX-License-Identifier: GPL-2.0
/*
 * Kbuild compiles this file once for each PROBE_NAME, and defines HAVE_NAME
 * where that works. Stable kernels backport interfaces, so a version number
 * would not do.
 */

#include <linux/dma-buf.h>
#include <linux/eventfd.h>
#include <linux/hrtimer.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/thunderbolt.h>

static void __maybe_unused probe(void *p)
{
#if defined(PROBE_VM_FLAGS_SET)
	vm_flags_set(p, 0);
#elif defined(PROBE_HRTIMER_SETUP)
	hrtimer_setup(p, p, CLOCK_MONOTONIC, HRTIMER_MODE_REL);
#elif defined(PROBE_WQ_PERCPU)
	*(int *)p = WQ_PERCPU;
#elif defined(PROBE_RING_THROTTLING)
	tb_ring_throttling(p, 0);
#elif defined(PROBE_ASYMMETRIC_LINKS)
	*(int *)p = TB_LINK_WIDTH_ASYM_TX;
#elif defined(PROBE_SERVICE_PROBE_ID)
	((struct tb_service_driver *)p)->probe(p, p);
#elif defined(PROBE_EVENTFD_SIGNAL_COUNT)
	eventfd_signal(p, 1);
#elif defined(PROBE_MOVE_NOTIFY)
	((struct dma_buf_attach_ops *)p)->move_notify(p);
#elif defined(PROBE_QUOTED_NAMESPACE)
	/* Earlier kernels quote the name themselves, and would make this one too long. */
#undef MODULE_INFO
#define MODULE_INFO(tag, name) static_assert(sizeof(name) == sizeof("N"), #tag)
	MODULE_IMPORT_NS("N");
#else
	tb_ring_start(p);
#endif
}
