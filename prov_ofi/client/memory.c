/* RMA and atomics. The first process acts, mostly while the second blocks outside libfabric. */
#include "client.h"

#include <fcntl.h>
#include <sys/mman.h>

#define READ_WRITE (FI_REMOTE_READ | FI_REMOTE_WRITE)

void test_rma(void)
{
	struct node n = open_node((struct options){0});
	uint8_t *memory = patterned(LARGE, 0), *bytes = patterned(LARGE, 1);
	struct target t;
	struct fid_mr *mr = expose(&n, memory, LARGE, READ_WRITE, &t);
	struct fid_cntr *writes;

	OK(fi_cntr_open(n.domain, &(struct fi_cntr_attr){0}, &writes, NULL));
	OK(fi_mr_bind(mr, &writes->fid, FI_REMOTE_WRITE));
	meet();
	if (first) {
		struct iovec halves[] = {{memory, 1000}, {memory + 1000, LARGE - 1000}};

		OK(fi_write(n.ep, bytes, LARGE, NULL, n.peer, t.address, t.key, CONTEXT(1)));
		OK(fi_readmsg(n.ep,
			      &(struct fi_msg_rma){halves, NULL, 2, n.peer,
						   &(struct fi_rma_iov){t.address, LARGE, t.key}, 1,
						   CONTEXT(2), 0},
			      FI_FENCE));
		EQUAL(completion(n.tx, CONTEXT(1)).flags, FI_RMA | FI_WRITE);
		EQUAL(completion(n.tx, CONTEXT(2)).flags, FI_RMA | FI_READ);
		CHECK(has_pattern(memory, LARGE, 1));
		OK(fi_inject_writedata(n.ep, "xyz", 3, 99, n.peer, t.address + LARGE - 3, t.key));
		OK(fi_cntr_wait(n.written, 3, PATIENCE_MS));
		stays_empty(n.tx);
	}
	meet();
	if (!first) {
		CHECK(has_pattern(memory, LARGE - 3, 1) && !memcmp(memory + LARGE - 3, "xyz", 3));

		struct fi_cq_tagged_entry entry = completion(n.rx, NULL);

		CHECK(entry.flags == (FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA) &&
		      entry.data == 99);
		OK(fi_cntr_wait(n.remote, 3, PATIENCE_MS));
		EQUAL(fi_cntr_read(writes), 2);
	}
	meet();
	EQUAL(fi_close(&writes->fid), -FI_EBUSY);
	OK(fi_close(&mr->fid));
	OK(fi_close(&writes->fid));
	close_node(&n);
}

void test_own_keys(void)
{
	const uint64_t key = 1ULL << 63 | 5;
	struct node n = open_node((struct options){.own_keys = true});
	char a[4] = "....", b[4] = "....";
	struct iovec both[] = {{a, 4}, {b, 4}};
	struct fid_mr *mr, *twin;

	OK(fi_mr_regv(n.domain, both, 2, READ_WRITE, 0, key, 0, &mr, NULL));
	EQUAL(fi_mr_key(mr), key);
	EQUAL(fi_mr_reg(n.domain, a, 4, READ_WRITE, 0, key, 0, &twin, NULL), -FI_ENOKEY);
	meet();
	OK(fi_write(n.ep, "1234", 4, NULL, n.peer, 2, key, CONTEXT(1)));
	completion(n.tx, CONTEXT(1));
	meet();
	CHECK(!memcmp(a, "..12", 4) && !memcmp(b, "34..", 4));
	OK(fi_close(&mr->fid));
	close_node(&n);
}

void test_bad_access(void)
{
	struct node n = open_node((struct options){0});
	uint8_t *memory = patterned(3 * LARGE, 0), *bytes = patterned(LARGE, 1);
	struct target open, read_only, write_only, closed;
	struct fid_mr *regions[] = {
		expose(&n, memory + LARGE, LARGE, READ_WRITE, &open),
		expose(&n, memory + LARGE, LARGE, FI_REMOTE_READ, &read_only),
		expose(&n, memory + LARGE, LARGE, FI_REMOTE_WRITE, &write_only),
	};

	OK(fi_close(&expose(&n, memory + LARGE, LARGE, READ_WRITE, &closed)->fid));
	meet();
	for (size_t length = 8; first && length <= LARGE; length *= LARGE / 8) {
		struct target bad[] = {
			{open.address, open.key + 1},
			{open.address - 8, open.key},
			{open.address + LARGE - length + 8, open.key},
			{-8, open.key},
			closed,
			read_only,
		};

		for (size_t i = 0; i < COUNT(bad); i++) {
			struct target from = bad[i].key == read_only.key ? write_only : bad[i];

			OK(fi_write(n.ep, bytes, length, NULL, n.peer, bad[i].address, bad[i].key,
				    CONTEXT(1)));
			failure(n.tx, CONTEXT(1), FI_EACCES);
			OK(fi_read(n.ep, bytes, length, NULL, n.peer, from.address, from.key,
				   CONTEXT(3)));
			failure(n.tx, CONTEXT(3), FI_EACCES);
			if (length > 8)
				continue;
			OK(fi_atomic(n.ep, bytes, 1, NULL, n.peer, bad[i].address, bad[i].key,
				     FI_UINT64, FI_SUM, CONTEXT(2)));
			failure(n.tx, CONTEXT(2), FI_EACCES);
			OK(fi_fetch_atomic(n.ep, bytes, 1, NULL, bytes, NULL, n.peer, from.address,
					   from.key, FI_UINT64, FI_SUM, CONTEXT(2)));
			failure(n.tx, CONTEXT(2), FI_EACCES);
		}
	}
	if (first) {
		OK(fi_inject_write(n.ep, bytes, 8, n.peer, closed.address, closed.key));
		failure(n.tx, NULL, FI_EACCES);
		CHECK(has_pattern(bytes, LARGE, 1) && fi_cntr_read(n.written) == 0);
		/* The connection has survived. */
		OK(fi_read(n.ep, bytes, LARGE, NULL, n.peer, open.address, open.key, CONTEXT(4)));
		completion(n.tx, CONTEXT(4));
		CHECK(has_pattern(bytes, LARGE, LARGE));
	}
	meet();
	CHECK(has_pattern(memory, 3 * LARGE, 0));
	for (size_t i = 0; i < COUNT(regions); i++)
		OK(fi_close(&regions[i]->fid));
	close_node(&n);
}

void test_atomics(void)
{
	enum {
		ADDS = 500
	};
	struct node n = open_node((struct options){0});
	struct cells {
		uint64_t sum;
		double most[2];
		int16_t word;
	} cells = {0, {1, 5}, -3};
	struct target t;
	struct fid_mr *mr = expose(&n, &cells, sizeof(cells), READ_WRITE, &t);
	uint64_t most = t.address + offsetof(struct cells, most), sum;
	uint64_t word = t.address + offsetof(struct cells, word);
	double old[2];
	int16_t was;
	size_t count;

	for (int i = 0; i < ADDS; i++)
		OK(fi_inject_atomic(n.ep, &(uint64_t){2}, 1, n.peer, t.address, t.key, FI_UINT64,
				    FI_SUM));
	OK(fi_fetch_atomic(n.ep, NULL, 1, NULL, &sum, NULL, n.peer, t.address, t.key, FI_UINT64,
			   FI_ATOMIC_READ, CONTEXT(1)));
	EQUAL(completion(n.tx, CONTEXT(1)).flags, FI_ATOMIC | FI_READ);
	EQUAL(sum, 2 * ADDS);

	struct fi_ioc operands[] = {{&(double){3}, 1}, {&(double){4}, 1}};

	OK(fi_fetch_atomicv(n.ep, operands, NULL, 2, &(struct fi_ioc){old, 2}, NULL, 1, n.peer,
			    most, t.key, FI_DOUBLE, FI_MAX, CONTEXT(2)));
	completion(n.tx, CONTEXT(2));
	CHECK(old[0] == 1 && old[1] == 5);
	for (int16_t expected = -4; expected <= -3; expected++) {
		OK(fi_compare_atomic(n.ep, &(int16_t){9}, 1, NULL, &expected, NULL, &was, NULL,
				     n.peer, word, t.key, FI_INT16, FI_CSWAP, CONTEXT(3)));
		completion(n.tx, CONTEXT(3));
		EQUAL(was, -3);
	}
	meet();
	CHECK(cells.sum == 2 * ADDS && cells.most[0] == 3 && cells.most[1] == 5 && cells.word == 9);

	EQUAL(fi_atomicvalid(n.ep, FI_FLOAT, FI_BOR, &count), -FI_EOPNOTSUPP);
	EQUAL(fi_atomicvalid(n.ep, FI_LONG_DOUBLE, FI_SUM, &count), -FI_EOPNOTSUPP);
	EQUAL(fi_fetch_atomicvalid(n.ep, FI_INT32, FI_CSWAP, &count), -FI_EOPNOTSUPP);
	EQUAL(fi_atomic(n.ep, old, 1, NULL, n.peer, most, t.key, FI_DOUBLE, FI_BOR, NULL),
	      -FI_EOPNOTSUPP);
	OK(fi_atomicvalid(n.ep, FI_UINT8, FI_SUM, &count));
	EQUAL(fi_atomic(n.ep, patterned(count + 1, 0), count + 1, NULL, n.peer, t.address, t.key,
			FI_UINT8, FI_SUM, NULL),
	      -FI_EMSGSIZE);
	OK(fi_close(&mr->fid));
	close_node(&n);
}

/* struct fi_mr_dmabuf and FI_MR_DMABUF, which older headers lack. */
struct dmabuf {
	int fd;
	uint64_t offset;
	size_t length;
	void *base;
};

static int register_dmabuf(struct node *n, struct dmabuf buffer, struct fid_mr **mr)
{
	struct fi_mr_attr attr = {.mr_iov = (void *)&buffer,
				  .iov_count = 1,
				  .access = FI_SEND | FI_RECV | READ_WRITE};

	return fi_mr_regattr(n->domain, &attr, 1ULL << 40, mr);
}

/* A sealed memfd stands in for a dma-buf. Its base is an address that the CPU cannot use. */
void test_dmabuf(void)
{
	enum {
		OFFSET = 4096 + 8,
		HALF = 100000
	};
	struct node n = open_node((struct options){0});
	int fd = memfd_create("buffer", MFD_ALLOW_SEALING);
	uint8_t *device = CONTEXT(0x7000000), *start = device + OFFSET;
	struct fid_mr *mr;
	uint64_t key;

	OK(ftruncate(fd, LARGE));
	EQUAL(register_dmabuf(&n, (struct dmabuf){fd, 0, LARGE, device}, &mr), -FI_EINVAL);
	OK(fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK));
	EQUAL(register_dmabuf(&n, (struct dmabuf){fd, 1, LARGE, device}, &mr), -FI_EINVAL);
	EQUAL(register_dmabuf(&n, (struct dmabuf){-1, 0, 0, NULL}, &mr), -FI_EOPNOTSUPP);

	int unmappable = memfd_create("unmappable", MFD_ALLOW_SEALING);

	OK(ftruncate(unmappable, LARGE));
	OK(fcntl(unmappable, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_WRITE));
	EQUAL(register_dmabuf(&n, (struct dmabuf){unmappable, 0, LARGE, device}, &mr),
	      -FI_EOPNOTSUPP);
	close(unmappable);
	OK(register_dmabuf(&n, (struct dmabuf){fd, OFFSET, 2 * HALF, device}, &mr));

	uint8_t *seen = (uint8_t *)mmap(NULL, LARGE, PROT_READ, MAP_SHARED, fd, 0) + OFFSET;

	close(fd);
	exchange(&(uint64_t){fi_mr_key(mr)}, &key, sizeof(key));
	OK(fi_write(n.ep, patterned(HALF, first), HALF, NULL, n.peer, (uintptr_t)start, key,
		    CONTEXT(1)));
	completion(n.tx, CONTEXT(1));
	meet();
	OK(fi_recv(n.ep, start + HALF, HALF, fi_mr_desc(mr), n.peer, CONTEXT(2)));
	OK(fi_send(n.ep, start, HALF, fi_mr_desc(mr), n.peer, CONTEXT(3)));
	completion(n.rx, CONTEXT(2));
	completion(n.tx, CONTEXT(3));
	CHECK(has_pattern(seen, HALF, !first) && has_pattern(seen + HALF, HALF, first));
	meet();
	OK(fi_close(&mr->fid));
	close_node(&n);
}
