/* For fronts that get loaded unasked: whether a program may want odl, decided without the core. */
#ifndef ODL_SHIM_WANTED_H
#define ODL_SHIM_WANTED_H

#include <dirent.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CABLES "/sys/class/odl_tb5"

static inline bool link_is_set(void)
{
	static const char *const settings[] = {"ODL_LINK", "ODL_SIM", "ODL_SIM_HOST"};

	for (size_t i = 0; i < sizeof(settings) / sizeof(*settings); i++) {
		const char *value = getenv(settings[i]);

		if (value && *value)
			return true;
	}
	return false;
}

static inline bool attribute_is(const char *cable, const char *attribute, const char *want)
{
	char path[PATH_MAX], value[16];

	snprintf(path, sizeof(path), CABLES "/%s/%s", cable, attribute);

	FILE *file = fopen(path, "re");

	if (!file)
		return false;

	bool same = fscanf(file, "%15s", value) == 1 && !strcmp(value, want);

	fclose(file);
	return same;
}

static inline bool cable_is_up(void)
{
	DIR *cables = opendir(CABLES);
	bool up = false;

	if (!cables)
		return false;
	for (struct dirent *cable; !up && (cable = readdir(cables));)
		up = attribute_is(cable->d_name, "state", "up") &&
		     attribute_is(cable->d_name, "loopback", "0");
	closedir(cables);
	return up;
}

#endif
