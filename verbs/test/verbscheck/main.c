#include "check.h"

static struct {
	const char *name;
	void (*run)(void);
} cases[64];
static size_t case_count;

void add_case(const char *name, void (*run)(void))
{
	CHECK(case_count < COUNT(cases));
	cases[case_count].name = name;
	cases[case_count++].run = run;
}

void check_equal(long long got, long long want, const char *what, const char *file, int line)
{
	if (got == want)
		return;
	fprintf(stderr, "%s:%d: %s is %lld, not %lld (errno %d)\n", file, line, what, got, want,
		errno);
	exit(1);
}

static uint8_t pattern(size_t offset, unsigned int seed)
{
	return (offset + seed) % 251 + 1;
}

void fill(uint8_t *memory, size_t length, unsigned int seed)
{
	for (size_t i = 0; i < length; i++)
		memory[i] = pattern(i, seed);
}

bool is_filled(const uint8_t *memory, size_t length, unsigned int seed)
{
	for (size_t i = 0; i < length; i++)
		if (memory[i] != pattern(i, seed))
			return false;
	return true;
}

bool is_zero(const uint8_t *memory, size_t length)
{
	return !length || (!memory[0] && !memcmp(memory, memory + 1, length - 1));
}

/* With no argument, it lists the cases. */
int main(int argc, char **argv)
{
	for (size_t i = 0; i < case_count; i++) {
		if (argc < 2) {
			puts(cases[i].name);
		} else if (!strcmp(argv[1], cases[i].name)) {
			cases[i].run();
			return 0;
		}
	}
	if (argc > 1)
		fprintf(stderr, "verbscheck: no case is called '%s'\n", argv[1]);
	return argc > 1;
}
