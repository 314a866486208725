/* guestcheck FRONT CHECK, or guestcheck list. */
#define _GNU_SOURCE
#include "guestcheck.h"

const struct front *front;
int idle_microseconds;

void fail(const char *file, int line, const char *what)
{
	dprintf(STDERR_FILENO, "%s:%d: %s does not hold (errno %d)\n", file, line, what, errno);
	_exit(1);
}

char *map(size_t size)
{
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(memory != MAP_FAILED);
	return memory;
}

long process_status(const char *field)
{
	FILE *status = fopen("/proc/self/status", "r");
	char line[256];
	long value = -1;

	CHECK(status);
	while (fgets(line, sizeof(line), status))
		if (!strncmp(line, field, strlen(field)))
			value = atol(line + strlen(field));
	fclose(status);
	return value;
}

struct pair open_pair_on(char *memory)
{
	return (struct pair){front->open(memory), memory, memory + LONGEST};
}

struct pair open_pair(void)
{
	return open_pair_on(map(2 * LONGEST));
}

void close_pair(struct pair *pair)
{
	front->close(pair->ends);
	OK(munmap(pair->from, 2 * LONGEST));
}

void send_checked(struct pair *pair, size_t length)
{
	static _Atomic uint64_t messages;
	uint64_t seed = ++messages;

	for (size_t i = 0; i < length / 8; i++)
		((uint64_t *)pair->from)[i] = seed << 32 | i;
	OK(front->send(pair->ends, pair->from, pair->into, length));
	for (size_t i = 0; i < length / 8; i++)
		CHECK(((uint64_t *)pair->into)[i] == (seed << 32 | i));
}

void exercise(struct pair *pair)
{
	for (size_t length = 8; length <= LONGEST; length *= 2)
		send_checked(pair, length);
}

void churn(void)
{
	for (int i = 0; i < (front == &stream_front ? 8 : 30); i++) {
		struct pair pair = open_pair();

		exercise(&pair);
		close_pair(&pair);
	}
}

#define NAMED(name) #name, check_##name

static const struct {
	const char *name;
	void (*run)(void);
} checks[] = {
	{NAMED(plain)},		  {NAMED(handlers)},
	{NAMED(nothing_changes)}, {NAMED(blocked)},
	{NAMED(alternate_stack)}, {NAMED(exit_in_handler)},
	{NAMED(call_in_handler)}, {NAMED(interrupted_sleep)},
	{NAMED(own_fault)},	  {NAMED(write_barrier)},
	{NAMED(unmapped)},	  {NAMED(fibers)},
	{NAMED(footprint)},	  {NAMED(thread_exit)},
	{NAMED(cancel)},	  {NAMED(fork)},
	{NAMED(float_traps)},	  {NAMED(broken_log)},
	{NAMED(memory_hooks)},	  {NAMED(spin_lock)},
	{NAMED(yielding_lock)},
};

int main(int argc, char **argv)
{
	const struct front *fronts[] = {&ofi_front, &verbs_front, &stream_front, &nccl_front};

	for (size_t i = 0; argc == 3 && i < sizeof(fronts) / sizeof(*fronts); i++)
		if (!strcmp(argv[1], fronts[i]->name))
			front = fronts[i];
	for (size_t i = 0; i < sizeof(checks) / sizeof(*checks); i++) {
		if (argc == 2 && !strcmp(argv[1], "list")) {
			puts(checks[i].name);
		} else if (front && !strcmp(argv[2], checks[i].name)) {
			checks[i].run();
			puts("passed");
			return 0;
		}
	}
	return argc != 2;
}
