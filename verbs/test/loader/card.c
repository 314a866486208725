/* A mock of libibverbs on a machine that has a real card, and the module's device. */
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>

#undef ibv_get_device_list

static struct ibv_device card = {.name = "card_0"}, module = {.name = "odl_tb5_0"};
static struct ibv_device *devices[] = {&module, &card, NULL};

struct ibv_device **ibv_get_device_list(int *count)
{
	*count = 2;
	return devices;
}

void ibv_free_device_list(struct ibv_device **list)
{
	puts(list == devices ? "the card's list is freed" : "another list is freed");
}

const char *ibv_get_device_name(struct ibv_device *device)
{
	return device->name;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	static struct ibv_context context = {.device = &card};

	return device == &card ? &context : NULL;
}

void *_verbs_init_and_alloc_context(struct ibv_device *device, int cmd_fd, size_t size)
{
	struct verbs_context *extended = calloc(1, size);

	extended->sz = sizeof(*extended);
	extended->context = (struct ibv_context){
		.device = device, .cmd_fd = cmd_fd, .abi_compat = __VERBS_ABI_IS_EXTENDED};
	return extended;
}
