#ifndef ODL_STREAMCHECK_H
#define ODL_STREAMCHECK_H

#define _GNU_SOURCE
#include <odl_tb5/odl_tb5.h>

#include "harness.h"

/* A generous limit for what must happen, and a short one for what must not, in milliseconds. */
#define PATIENCE 120000
#define BRIEFLY 30

extern struct side side;
extern odl_tb5_t cable;
extern int cable_index;

void open_stream(uint8_t id);
void set_nonblocking(bool on);
bool polls(short events, int timeout);
/* These send and receive one message of the pattern. */
int send_pattern(uint8_t from, uint8_t to, uint32_t length, uint64_t seed);
void receive_pattern(uint8_t id, uint8_t from, uint32_t length, uint64_t seed);

void check_double_buffers(void);
void check_dmabufs(void);
void check_gpu_bulk(void);
void check_gpu_edges(void);
void check_gpu_refused(void);
void check_farewell(void);
void check_death(void);
void check_flood(void);
void check_sharing(void);

#endif
