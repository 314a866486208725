/*
 * libodl-fi.so. libfabric loads it into every program, so it decides without the core, and so
 * without a Go runtime, whether the program has any use for odl.
 */
#define _GNU_SOURCE
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include <rdma/providers/fi_log.h>
#include <rdma/providers/fi_prov.h>

#include "../entry.h"
#include "core.h"
#include "wanted.h"

/* libfabric's private flag on the queries of ofi_rxm and ofi_rxd, which would layer over us. */
#define CORE_PROVIDERS_ONLY (1ULL << 59)

static struct fi_provider provider;

/* Whether a list of providers includes ours. From a '^' on, it lists those to leave out. */
static bool names_us(const char *list)
{
	while (list && *list && *list != '^') {
		size_t length = strcspn(list, ",; ");

		if (length == strlen(ODL_OFI_NAME) && !strncasecmp(list, ODL_OFI_NAME, length))
			return true;
		list += length + (list[length] != '\0');
	}
	return false;
}

static bool asked_by_name(const struct fi_info *hints)
{
	const struct fi_fabric_attr *fabric = hints ? hints->fabric_attr : NULL;

	/* Open MPI applies its own lists to the answers, and leaves them out of the hints. */
	return (fabric && (names_us(fabric->prov_name) || names_us(fabric->name))) ||
	       names_us(getenv("FI_PROVIDER")) ||
	       names_us(getenv("OMPI_MCA_mtl_ofi_provider_include")) ||
	       names_us(getenv("OMPI_MCA_opal_common_ofi_provider_include"));
}

static int getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
		   const struct fi_info *hints, struct fi_info **info)
{
	if (flags & CORE_PROVIDERS_ONLY)
		return -FI_ENODATA;
	if (!asked_by_name(hints) && !link_is_set() && !cable_is_up()) {
		FI_INFO(&provider, FI_LOG_CORE, "no cable is up; set FI_PROVIDER=odl to use odl\n");
		return -FI_ENODATA;
	}

	typeof(odl_ofi_getinfo) *answer = odl_core_symbol("odl_ofi_getinfo");

	if (!answer)
		return -FI_ENODATA;

	struct odl_query query = {version, node, service, flags, hints, fi_allocinfo(), ""};

	if (!query.answer)
		return -FI_ENOMEM;

	int rc = answer(&query);

	if (rc) {
		FI_WARN(&provider, FI_LOG_CORE, "%s\n", query.refusal);
		fi_freeinfo(query.answer);
		return rc;
	}
	*info = query.answer;
	return 0;
}

static int open_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
	typeof(odl_ofi_fabric) *open = odl_core_symbol("odl_ofi_fabric");

	return open ? open(attr, fabric, context) : -FI_ENODEV;
}

/* libfabric writes into this. */
static struct fi_provider provider = {
	.version = FI_VERSION(1, 0),
	.name = ODL_OFI_NAME,
	.getinfo = getinfo,
	.fabric = open_fabric,
};

__attribute__((visibility("default"))) struct fi_provider *fi_prov_ini(void)
{
	/* libfabric skips a provider that declares less than the application asks for. */
	provider.fi_version = fi_version();
	return &provider;
}
