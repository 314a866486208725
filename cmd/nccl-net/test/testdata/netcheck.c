/*
 * netcheck CHECK LIBRARY VERSION[@OFFSET] LARGEST [SETTING SETTING]: two processes drive a network
 * plugin as NCCL's proxy thread does. Each has one thread, so a call that blocks hangs the test.
 *
 * OFFSET locates a table that the library does not export. LARGEST is the longest transfer, in
 * bytes. Each SETTING is a NAME=VALUE for one of the processes.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <signal.h>
#include <stdarg.h>

#include "gpu.h"
#include "versions.h"

#define CHANNELS 2
#define SLACK 64 /* NCCL's receives are often longer than its sends */
#define SLOT (64 << 10)

/* A connection each way, with its memory. */
struct channel {
	void *listener;
	struct end {
		void *comm, *region;
		char *memory;
		/* Requests, in rings with a row for each group. */
		void *requests[NET_MAX_REQUESTS][NET_MAX_GROUP];
		int posted, done, posted_parts, done_parts;
		bool filled; /* the next send was refused, and has its data */
	} tx, rx;
};

/* A run of groups. A group is one receive, and a send for each of its buffers. */
struct workload {
	int groups, depth, widest;
	size_t slot;
	size_t (*size)(int group, int part);
};

static struct side side;
static struct channel channels[CHANNELS];
static size_t largest, arena, verified;

static void print_log(int level, unsigned long subsystems, const char *file, int line,
		      const char *format, ...)
{
	va_list arguments;

	(void)subsystems, (void)file, (void)line;
	va_start(arguments, format);
	if (level <= NET_LOG_INFO) {
		vprintf(format, arguments);
		putchar('\n');
		fflush(stdout);
	}
	va_end(arguments);
}

static void load(const char *path, const char *which)
{
	void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	const char *offset = strchr(which, '@');
	struct link_map *map;
	char symbol[32];

	if (!library)
		fprintf(stderr, "%s\n", dlerror());
	CHECK(library);
	version = atoi(which);
	snprintf(symbol, sizeof(symbol), "ncclNetPlugin_v%d", version);
	OK(dlinfo(library, RTLD_DI_LINKMAP, &map));
	table.any = offset ? (void *)(map->l_addr + strtoul(offset + 1, NULL, 16))
			   : dlsym(library, symbol);
	CHECK(table.any);
}

static void give_memory(struct end *end)
{
	end->memory = mmap(NULL, arena, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK(end->memory != MAP_FAILED);
	OK(NET(reg_mr(end->comm, end->memory, arena, NET_PTR_HOST, &end->region)));
}

static void connect_channels(void)
{
	char ours[CHANNELS][NET_HANDLE_SIZE] = {0}, theirs[CHANNELS][NET_HANDLE_SIZE];
	void *offload = NULL;

	for (int i = 0; i < CHANNELS; i++) {
		OK(net_listen(ours[i], &channels[i].listener));
		OK(NET(accept(channels[i].listener, &channels[i].rx.comm, &offload)));
		CHECK(channels[i].listener && !channels[i].rx.comm);
	}
	trade(&side, ours, theirs, sizeof(ours));
	for (bool waiting = true; waiting;) {
		waiting = false;
		for (int i = 0; i < CHANNELS; i++) {
			struct channel *c = &channels[i];

			if (!c->tx.comm)
				OK(net_connect(theirs[i], &c->tx.comm));
			if (!c->rx.comm)
				OK(NET(accept(c->listener, &c->rx.comm, &offload)));
			waiting |= !c->tx.comm || !c->rx.comm;
		}
	}
	for (struct channel *c = channels; c < channels + CHANNELS; c++) {
		OK(NET(close_listen(c->listener)));
		give_memory(&c->tx);
		give_memory(&c->rx);
	}
}

static void close_channel(struct channel *c)
{
	OK(NET(dereg_mr(c->tx.comm, c->tx.region)));
	OK(NET(dereg_mr(c->rx.comm, c->rx.region)));
	OK(NET(close_send(c->tx.comm)));
	OK(NET(close_recv(c->rx.comm)));
	OK(munmap(c->tx.memory, arena));
	OK(munmap(c->rx.memory, arena));
}

static void close_channels(void)
{
	for (struct channel *c = channels; c < channels + CHANNELS; c++)
		close_channel(c);
}

static int width(const struct workload *w, int group)
{
	return 1 + group % w->widest;
}

static char *buffer(const struct workload *w, struct end *end, int group, int part)
{
	return end->memory + (group % w->depth * w->widest + part) * w->slot;
}

static uint64_t seed(struct channel *c, int rank, int group, int part)
{
	return ((group * NET_MAX_GROUP + part) * CHANNELS + (c - channels)) * 2 + rank;
}

/* A group's sends go in the opposite order to its buffers, so only the tags can pair them. */
static void advance_sends(const struct workload *w, struct channel *c)
{
	struct end *tx = &c->tx;

	while (tx->posted < w->groups && tx->posted < tx->done + w->depth) {
		int group = tx->posted, part = width(w, group) - 1 - tx->posted_parts;
		void **request = &tx->requests[group % w->depth][tx->posted_parts];
		char *data = buffer(w, tx, group, part);
		size_t size = w->size(group, part);
		uint64_t pattern = seed(c, side.rank, group, part);

		if (!tx->filled)
			fill(data, size, pattern);
		OK(net_send(tx->comm, data, size, 100 + part, tx->region, request));
		tx->filled = !*request;
		if (!*request)
			break;
		if (++tx->posted_parts == width(w, group))
			tx->posted++, tx->posted_parts = 0;
	}
	for (int done, size; tx->done < tx->posted;) {
		OK(NET(test(tx->requests[tx->done % w->depth][tx->done_parts], &done, &size)));
		if (!done)
			break;
		EXPECT(size, w->size(tx->done, width(w, tx->done) - 1 - tx->done_parts));
		if (++tx->done_parts == width(w, tx->done))
			tx->done++, tx->done_parts = 0;
	}
}

static void advance_receives(const struct workload *w, struct channel *c)
{
	void *data[NET_MAX_GROUP], *regions[NET_MAX_GROUP];
	int tags[NET_MAX_GROUP], got[NET_MAX_GROUP], done;
	size_t sizes[NET_MAX_GROUP];
	struct end *rx = &c->rx;

	for (; rx->posted < w->groups && rx->posted < rx->done + w->depth; rx->posted++) {
		void **request = rx->requests[rx->posted % w->depth];

		for (int i = 0; i < width(w, rx->posted); i++) {
			data[i] = buffer(w, rx, rx->posted, i);
			sizes[i] = w->size(rx->posted, i) + i % 2 * SLACK;
			tags[i] = 100 + i;
			regions[i] = rx->region;
			((char *)data[i])[w->size(rx->posted, i)] = '|';
		}
		*request = NULL;
		OK(net_receive(rx->comm, width(w, rx->posted), data, sizes, tags, regions,
			       request));
		if (!*request)
			break;
	}
	for (; rx->done < rx->posted; rx->done++) {
		OK(NET(test(rx->requests[rx->done % w->depth][0], &done, got)));
		if (!done)
			break;
		for (int i = 0; i < width(w, rx->done); i++) {
			char *message = buffer(w, rx, rx->done, i);

			EXPECT(got[i], w->size(rx->done, i));
			CHECK(holds(message, got[i], seed(c, !side.rank, rx->done, i)));
			EXPECT(message[got[i]], '|');
			verified += got[i];
		}
	}
}

static void run(const struct workload *w, int count)
{
	for (bool busy = true; busy;) {
		busy = false;
		for (struct channel *c = channels; c < channels + count; c++) {
			advance_sends(w, c);
			advance_receives(w, c);
			busy |= c->tx.done < w->groups || c->rx.done < w->groups;
		}
	}
	for (struct channel *c = channels; c < channels + count; c++)
		c->tx.posted = c->tx.done = c->rx.posted = c->rx.done = 0;
	barrier(&side);
}

static size_t small_size(int group, int part)
{
	static const size_t sizes[] = {0, 1, 8, 127, 4000, 4096, 4097, 16385, 60000};

	return sizes[(group / 3 + 2 * part) % COUNT(sizes)];
}

static size_t large_size(int group, int part)
{
	(void)part;
	return group ? largest / 16 + 1 : largest;
}

static void check_transfers(void)
{
	run(&(struct workload){100, NET_MAX_REQUESTS, NET_MAX_GROUP, SLOT, small_size}, CHANNELS);
	run(&(struct workload){2, 1, 1, 0, large_size}, 1);
	close_channels();
}

static size_t pinned_size(int group, int part)
{
	return (group + part) % 2 ? largest - SLACK - 1 : 256 << 10;
}

/* Only transfers that are long enough to be pinned, so that the counters can show their way. */
static void check_long_transfers(void)
{
	run(&(struct workload){4, 2, 2, largest, pinned_size}, 1);
	close_channels();
}

static void *post_receive(struct end *rx, size_t size, int tag)
{
	void *request = NULL;

	OK(net_receive(rx->comm, 1, (void **)&rx->memory, &size, &tag, &rx->region, &request));
	CHECK(request);
	return request;
}

static int outcome(void *request)
{
	int result, done = 0;

	while (!(result = NET(test(request, &done, NULL))) && !done)
		;
	return result;
}

static void check_closed_listener(void)
{
	char handle[NET_HANDLE_SIZE] = "";
	void *listener, *comm = NULL;
	int result;

	OK(net_listen(handle, &listener));
	OK(NET(close_listen(listener)));
	do
		result = net_connect(handle, &comm);
	while (!result && !comm);
	EXPECT(result, NET_REMOTE_ERROR);
}

/* Rank 1 sends too much, aborts with a send in flight, and then dies. */
static void check_faults(void)
{
	struct end *tx = &channels[0].tx, *rx = &channels[0].rx;
	char handle[NET_HANDLE_SIZE] = "another plugin's";
	void *request;

	EXPECT(net_connect(handle, &request), NET_INVALID_USAGE);
	check_closed_listener();
	EXPECT(NET(reg_mr(tx->comm, tx->memory, 1, NET_PTR_CUDA, &request)), NET_INVALID_USAGE);
	EXPECT(net_send(tx->comm, tx->memory, INT32_MAX, 0, tx->region, &request),
	       NET_INVALID_USAGE);
	/* This makes Go panic. What follows shows that nothing stays locked. */
	EXPECT(net_send(tx->comm, NULL, 1, 0, tx->region, &request), NET_INTERNAL_ERROR);
	if (side.rank == 1) {
		OK(net_send(tx->comm, tx->memory, 100, 1, tx->region, &request));
		OK(net_send(tx->comm, tx->memory, largest, 2, tx->region, &request));
		post_receive(rx, largest, 0);
		close_channels();
		barrier(&side);
		barrier(&side);
		raise(SIGKILL);
	}
	barrier(&side);
	EXPECT(outcome(post_receive(rx, 99, 1)), NET_INVALID_USAGE);
	OK(net_send(tx->comm, tx->memory, 100, 0, tx->region, &request));
	OK(outcome(request));
	CHECK(outcome(post_receive(rx, largest, 2)) != NET_SUCCESS);
	request = post_receive(rx, 1, 3);
	barrier(&side);
	EXPECT(outcome(request), NET_REMOTE_ERROR);
	reap(&side, SIGKILL);
}

#define BURST 16

static void *post_send(struct end *tx, size_t offset, size_t size, int tag)
{
	void *request = NULL;

	while (!request)
		OK(net_send(tx->comm, tx->memory + offset, size, tag, tx->region, &request));
	return request;
}

/* Rank 1 aborts one communicator in the middle of its sends. The other goes on, and so do new ones.
 */
static void check_abort(void)
{
	const struct workload some = {16, 4, 2, SLOT, small_size};
	struct channel *doomed = &channels[1];

	/* Each round cuts a message at another place. */
	for (int round = 0; round < 6; round++) {
		run(&some, CHANNELS);
		for (int i = 0; i < BURST; i++) {
			if (side.rank == 1)
				post_send(&doomed->tx, i * largest, largest - round * 1000, 0);
			else if (round % 2)
				post_receive(&doomed->rx, largest, 0);
		}
		close_channel(doomed);
		run(&some, 1);
		close_channel(&channels[0]);
		memset(channels, 0, sizeof(channels));
		connect_channels();
	}

	/* Sends to an end that has been closed are taken away, and do not pile up behind it. */
	if (side.rank == 0)
		close_channel(doomed);
	barrier(&side);
	for (int i = 0; side.rank == 1 && i < 2 * BURST; i++)
		OK(outcome(post_send(&doomed->tx, 0, 4 * largest, i)));
	run(&some, 1);
}

/* Rank 1 ends with no exit handler as soon as its sends are complete, or its receives and closes.
 */
static void check_exit(bool sender_leaves)
{
	struct end *tx = &channels[0].tx, *rx = &channels[0].rx;

	for (int i = 0; i < BURST; i++) {
		if ((side.rank == 1) == sender_leaves) {
			fill(tx->memory, largest, i);
			OK(outcome(post_send(tx, 0, largest, i)));
			continue;
		}
		OK(outcome(post_receive(rx, largest, i)));
		CHECK(holds(rx->memory, largest, i));
		verified += largest;
	}
	if (side.rank == 1) {
		if (!sender_leaves)
			close_channels();
		_exit(0);
	}
}

#define FLOOD_BYTES (200 << 20)
#define FLOOD_SLOTS (NET_MAX_REQUESTS * NET_MAX_GROUP)

/*
 * Rank 1 sends as fast as its requests complete, and rank 0 receives only once they have stopped
 * doing so. The test sets ODL_BUFFER_LIMIT to 4 MiB.
 */
static void check_flood(void)
{
	struct end *tx = &channels[0].tx, *rx = &channels[0].rx;
	int count = FLOOD_BYTES / (largest + 4096), posted = 0, ended = 0, done;
	size_t before = resident_bytes();
	void *requests[FLOOD_SLOTS];

	if (side.rank == 0) {
		barrier(&side);
		CHECK(resident_bytes() < before + (32 << 20));
		for (int i = 0; i < count; i++) {
			OK(outcome(post_receive(rx, largest, 0)));
			CHECK(holds(rx->memory, largest, i));
			verified += largest;
		}
	}
	for (int idle = 0, stalled = false; side.rank == 1 && ended < count;) {
		for (; posted < count && posted < ended + FLOOD_SLOTS; posted++) {
			size_t offset = posted % FLOOD_SLOTS * largest;

			fill(tx->memory + offset, largest, posted);
			requests[posted % FLOOD_SLOTS] = post_send(tx, offset, largest, 0);
		}
		OK(NET(test(requests[ended % FLOOD_SLOTS], &done, NULL)));
		ended += done;
		idle = done ? 0 : idle + 1;
		if (stalled)
			continue;
		CHECK(ended * (largest < 160 ? 160 : largest) <= 4 << 20); /* 160 is an envelope */
		if (idle > 1000)
			usleep(1000);
		stalled = idle == 1200;
		if (stalled) {
			CHECK(resident_bytes() < before + FLOOD_SLOTS * largest + (32 << 20));
			barrier(&side);
		}
	}
	barrier(&side);
	close_channels();
}

#define GPU_SLOT (132 * PAGE)
#define GPU_GROUP 3
/* NCCL's pointers to a GPU's memory lead nowhere on the host. */
#define GPU_POINTER ((char *)0x7000000000)

struct pool {
	struct memory memory;
	char *base;
	void *region;
};

static struct pool register_pool(void *comm, bool on_gpu)
{
	const size_t size = GPU_GROUP * GPU_SLOT;
	struct pool p = {on_gpu ? gpu_memory(size, 0) : host_memory(size), GPU_POINTER, NULL};

	if (!on_gpu) {
		p.base = (char *)p.memory.host;
		OK(NET(reg_mr(comm, p.base, size, NET_PTR_HOST, &p.region)));
		return p;
	}

	int fd = dup(p.memory.fd);

	OK(NET(reg_dmabuf(comm, p.base, size, NET_PTR_CUDA, 0, fd, &p.region)));
	close(fd);
	return p;
}

/* One grouped receive each way. Its sends are posted first, as they may be in NCCL. */
static void move_group(struct pool *from, struct pool *to, const size_t *lengths, int round)
{
	void *sends[GPU_GROUP] = {0}, *data[GPU_GROUP], *regions[GPU_GROUP], *request = NULL;
	void *tx = channels[0].tx.comm, *rx = channels[0].rx.comm;
	int tags[GPU_GROUP], got[GPU_GROUP], done = 0;
	size_t room[GPU_GROUP];

	for (int i = 0; i < GPU_GROUP; i++) {
		put_pattern(from->memory, i * GPU_SLOT, lengths[i],
			    seed(channels, side.rank, round, i));
		put_end_mark(to->memory, i * GPU_SLOT, lengths[i]);
		while (!sends[i])
			OK(net_send(tx, from->base + i * GPU_SLOT, lengths[i], i, from->region,
				    &sends[i]));
		data[i] = to->base + i * GPU_SLOT;
		regions[i] = to->region;
		room[i] = GPU_SLOT;
		tags[i] = i;
	}
	barrier(&side);
	OK(net_receive(rx, GPU_GROUP, data, room, tags, regions, &request));
	while (!done)
		OK(NET(test(request, &done, got)));
	OK(NET(iflush(rx, GPU_GROUP, data, got, regions, &request)));
	EXPECT(!!request, !to->memory.host);
	if (request)
		OK(outcome(request));
	for (int i = 0; i < GPU_GROUP; i++) {
		EXPECT(got[i], lengths[i]);
		CHECK(has_pattern_and_mark(to->memory, i * GPU_SLOT, lengths[i],
					   seed(channels, !side.rank, round, i)));
		OK(outcome(sends[i]));
		verified += lengths[i];
	}
}

/* From GPU to GPU, from host to GPU, and from GPU to host. LARGEST is at most 512 KiB. */
static void check_gpu(void)
{
	const size_t bulk[GPU_GROUP] = {largest, largest - PAGE, largest + 1},
		     slight[GPU_GROUP] = {0, 1, 5000};
	void *tx = channels[0].tx.comm, *rx = channels[0].rx.comm, *request;

	EXPECT(memory_types, NET_PTR_HOST | NET_PTR_DMABUF);
	for (int round = 0; round < 3; round++) {
		struct pool from = register_pool(tx, round != 1),
			    to = register_pool(rx, round != 2);

		move_group(&from, &to, bulk, round);
		move_group(&from, &to, slight, 3 + round);
		if (round == 0)
			EXPECT(net_send(tx, from.base - 1, 2, 0, from.region, &request),
			       NET_INVALID_USAGE);
		OK(NET(dereg_mr(tx, from.region)));
		OK(NET(dereg_mr(rx, to.region)));
	}
	barrier(&side);
	close_channels();
}

static void check_host_only(void)
{
	struct end *rx = &channels[0].rx;
	void *handle = &handle;
	int size = 1;

	EXPECT(memory_types, NET_PTR_HOST);
	OK(NET(iflush(rx->comm, 1, (void **)&rx->memory, &size, &rx->region, &handle)));
	CHECK(!handle);
	EXPECT(NET(reg_dmabuf(rx->comm, GPU_POINTER, PAGE, NET_PTR_CUDA, 0, export_memory(PAGE).fd,
			      &handle)),
	       NET_INVALID_USAGE);
	run(&(struct workload){9, 4, 2, SLOT, small_size}, 1);
	close_channels();
}

int main(int argc, char **argv)
{
	int devices;

	CHECK(argc == 5 || argc == 7);
	side = split(argc == 7 ? argv + 5 : NULL);
	largest = strtoul(argv[4], NULL, 0);
	arena = largest + NET_MAX_REQUESTS * NET_MAX_GROUP * SLOT;
	load(argv[2], argv[3]);
	OK(net_init(print_log));
	OK(NET(devices(&devices)));
	printf("%s has %d devices\n", NET(name), devices);
	if (strcmp(argv[1], "devices")) {
		printf("device 0 is %s\n", net_device_name());
		connect_channels();
		if (!strcmp(argv[1], "faults"))
			check_faults();
		else if (!strcmp(argv[1], "flood"))
			check_flood();
		else if (!strcmp(argv[1], "long"))
			check_long_transfers();
		else if (!strcmp(argv[1], "gpu"))
			check_gpu();
		else if (!strcmp(argv[1], "host-only"))
			check_host_only();
		else if (!strcmp(argv[1], "abort"))
			check_abort();
		else if (!strcmp(argv[1], "sender-exits") || !strcmp(argv[1], "receiver-exits"))
			check_exit(!strcmp(argv[1], "sender-exits"));
		else
			check_transfers();
	}
	if (version >= 11)
		OK(FROM_11(finalize(context)));
	reap(&side, 0);
	printf("rank %d verified %zu bytes\n", side.rank, verified);
	return 0;
}
