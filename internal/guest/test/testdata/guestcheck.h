/* guestcheck does to its process what real programs do, while it moves data through one front. */
#ifndef ODL_GUESTCHECK_H
#define ODL_GUESTCHECK_H

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))
#define OK(call) CHECK((call) == 0)

/* A pair's memory is its source and then its destination, each this long. */
#define LONGEST (256 << 10)

/* Each front makes a pair of connected ends in this process. Results are 0 or the API's error. */
struct front {
	const char *name;
	/* Whether messages move between registered buffers. */
	bool registers;
	void (*list)(void);
	void *(*open)(char *memory);
	int (*send)(void *ends, char *from, char *into, size_t length);
	/* A one-sided write, or NULL. */
	int (*write)(void *ends, char *from, char *into, size_t length);
	/* One call that finds nothing to do. */
	int (*poll)(void *ends);
	/* Sleeps for a message that never comes, or is NULL. */
	int (*sleep)(void *ends);
	void (*close)(void *ends);
};

struct pair {
	void *ends;
	char *from, *into;
};

extern const struct front *front, ofi_front, verbs_front, stream_front, nccl_front;

/* main.c */
/* How long a front waits before it polls for a transfer, which our own thread then makes. */
extern int idle_microseconds;
_Noreturn void fail(const char *file, int line, const char *what);
char *map(size_t size);
long process_status(const char *field);
struct pair open_pair_on(char *memory);
struct pair open_pair(void);
void close_pair(struct pair *pair);
/* Sends a message and checks it. exercise does that at every power of two. */
void send_checked(struct pair *pair, size_t length);
void exercise(struct pair *pair);
/* Opens, uses and closes pairs until Go's collector has run several times. */
void churn(void);

/* signals.c */
void check_handlers(void);
void check_nothing_changes(void);
void check_blocked(void);
void check_alternate_stack(void);
void check_broken_log(void);
void check_exit_in_handler(void);
void check_call_in_handler(void);
void check_interrupted_sleep(void);

/* faults.c */
void check_own_fault(void);
void check_write_barrier(void);
void check_unmapped(void);

/* hooks.c */
void check_memory_hooks(void);

/* locks.c */
void check_spin_lock(void);
void check_yielding_lock(void);

/* process.c */
void check_plain(void);
void check_fibers(void);
void check_footprint(void);
void check_thread_exit(void);
void check_cancel(void);
void check_fork(void);
void check_float_traps(void);

#endif
