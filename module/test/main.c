// SPDX-License-Identifier: MIT

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "grants.h"

static const struct {
	const char *name;
	void (*run)(int a, int b);
} checks[] = {
	{ "stream", check_stream },
	{ "lossy", check_lossy },
	{ "flood", check_flood },
	{ "rails", check_rails },
	{ "unattended", check_unattended },
	{ "overtake", check_overtake },
	{ "sleep", check_sleep },
	{ "gone", check_gone },
	{ "replug", check_replug },
	{ "limits", check_limits },
	{ "abuse", check_abuse },
	{ "bulk-alone", check_bulk_alone },
	{ "bulk-mixed", check_bulk_mixed },
	{ "bulk-shared", check_bulk_shared },
	{ "spin", check_spin },
	{ "abandon", check_abandon },
	{ "sleeper", check_sleeper },
	{ "quota", check_quota },
	{ "table", check_table },
	{ "messages", check_messages },
	{ "id", check_id },
	{ "host-port", check_host_port },
	{ "transit", check_transit },
	{ "share", check_share },
	{ "grants", check_grants },
	{ "grants-far", check_grants_far },
	{ "grants-faulty", check_grants_faulty },
	{ "grants-forged", check_grants_forged },
	{ "grants-wrong-host", check_grants_wrong_host },
	{ "grants-late", check_grants_late },
	{ "grants-revoke", check_grants_revoke },
	{ "grants-remap", check_grants_remap },
	{ "grants-exit", check_grants_exit },
	{ "grants-outage", check_grants_outage },
	{ "grants-leave", check_grants_leave },
	{ "grants-owners", check_grants_owners },
	{ "grants-memlock", check_grants_memlock },
	{ "grants-fuzz", check_grants_fuzz },
	{ "grants-addresses", check_grants_addresses },
	{ "dmabuf", check_dmabuf },
	{ "dmabuf-rules", check_dmabuf_rules },
	{ "dmabuf-revoke", check_dmabuf_revoke },
	{ "dmabuf-unbound", check_dmabuf_unbound },
	{}
};

int main(int argc, char **argv)
{
	int i;

	setlinebuf(stdout);
	for (i = 0; argc == 4 && checks[i].name; i++) {
		if (strcmp(argv[1], checks[i].name))
			continue;
		checks[i].run(atoi(argv[2]), atoi(argv[3]));
		printf("ok: %s\n", argv[1]);
		return 0;
	}

	fputs("usage: portcheck CHECK A B\n"
	      "A and B number the devices at the two ends of a cable or a chain. CHECK is one of:", stderr);
	for (i = 0; checks[i].name; i++)
		fprintf(stderr, " %s", checks[i].name);
	fputc('\n', stderr);
	return 2;
}
