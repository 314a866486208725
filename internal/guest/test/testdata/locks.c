/* Two threads on one core share a lock of the program's own, under which one of them polls. */
#define _GNU_SOURCE
#include <sched.h>

#include "guestcheck.h"

static pthread_spinlock_t lock;
static struct pair shared;
static _Atomic bool done;

static void *poll_under_lock(void *unused)
{
	while (!done) {
		OK(pthread_spin_lock(&lock));
		CHECK(front->poll(shared.ends) == 0);
		OK(pthread_spin_unlock(&lock));
		/* The program's other work, during which the kernel may preempt it. */
		for (volatile int i = 0; i < 100; i++)
			;
	}
	return unused;
}

/* If the poller loses its core only within odl, the lock is never free and this never returns. */
static void send_past_poller(int (*take)(pthread_spinlock_t *))
{
	pthread_t poller;
	cpu_set_t core;

	shared = open_pair();
	exercise(&shared);
	CPU_ZERO(&core);
	CPU_SET(sched_getcpu(), &core);
	OK(sched_setaffinity(0, sizeof(core), &core));
	OK(pthread_spin_init(&lock, PTHREAD_PROCESS_PRIVATE));
	OK(pthread_create(&poller, NULL, poll_under_lock, NULL));
	for (int i = 0; i < 10; i++) {
		usleep(1000);
		OK(take(&lock));
		send_checked(&shared, 4096);
		OK(pthread_spin_unlock(&lock));
	}
	done = true;
	OK(pthread_join(poller, NULL));
	close_pair(&shared);
}

void check_spin_lock(void)
{
	send_past_poller(pthread_spin_lock);
}

static int spin_and_yield(pthread_spinlock_t *spin)
{
	while (pthread_spin_trylock(spin))
		sched_yield();
	return 0;
}

void check_yielding_lock(void)
{
	send_past_poller(spin_and_yield);
}
