/* One process of the soak. It uses libfabric and verbs at once, with one partner at a time. */
#ifndef ODL_SOAK_STATION_H
#define ODL_SOAK_STATION_H

#include "check.h"

/* Each front's memory. The partner writes to TARGET and adds to TALLY. */
enum {
	LONGEST = 1 << 20,
	OUT = 0,
	IN = LONGEST,
	TARGET = 2 * LONGEST,
	TALLY = 3 * LONGEST,
	FETCHED = TALLY + 8,
};

/* Each is two operations. */
enum step {
	SWAP,	    /* OUT to the partner's IN, and the partner's OUT to ours */
	WRITE_READ, /* OUT to the partner's TARGET, and back to IN */
	ADD_TWICE,  /* 1 to the partner's TALLY, its old values to the words at FETCHED */
	STEPS,
};

/* What a partner needs to know. */
struct card {
	uint8_t name[64];
	uint64_t key, memory;
	struct address verbs;
};

struct front {
	uint8_t *(*open)(void);
	void (*introduce)(struct card *ours);
	void (*join)(const struct card *theirs);
	void (*start)(enum step step, size_t length);
	/* Waits for one completion, however long it takes, and reports whether it is a success. */
	bool (*finish)(void);
	void (*part)(void);
};

extern const struct front ofi_front, verbs_front;

#endif
