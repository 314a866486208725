/* Loads libodl_tb5.so, the one object that holds Go code, on behalf of a front. */
#ifndef ODL_SHIM_CORE_H
#define ODL_SHIM_CORE_H

/*
 * Returns a symbol of the core, or NULL after printing why. The first call loads the core from
 * ODL_CORE_DIR, a directory relative to the front's own file, and starts the Go runtime.
 */
__attribute__((visibility("hidden"))) void *odl_core_symbol(const char *name);

#endif
