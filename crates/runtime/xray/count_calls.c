// An example handler: counts each function's calls, and prints the id, the count and the name or address at exit.
// Licence: 0BSD.
//
//     cc -O2 -shared -fPIC count_calls.c -o count_calls.so
//     LD_PRELOAD=./count_calls.so ./program.traced
#define _GNU_SOURCE
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "bolt_web_xray.h"

static uint64_t *calls;

static void on_event(int32_t id, enum XRayEntryType kind) {
    if (kind == ENTRY) __atomic_fetch_add(&calls[id], 1, __ATOMIC_RELAXED);
}

__attribute__((constructor)) static void start(void) {
    // Programs that this one starts load the library too, and may not be traced.
    if (!__xray_patch || !(calls = calloc(__xray_max_function_id() + 1, sizeof *calls))) return;
    __xray_set_handler(on_event);
    __xray_patch();
}

__attribute__((destructor)) static void stop(void) {
    if (!calls) return;
    __xray_unpatch();
    for (int32_t id = 1; id <= (int32_t)__xray_max_function_id(); id++) {
        void *address = (void *)__xray_function_address(id);
        Dl_info found;
        if (!calls[id] || !dladdr(address, &found)) continue;
        fprintf(stderr, "%" PRId32 " %" PRIu64 " ", id, calls[id]);
        if (found.dli_saddr == address) fprintf(stderr, "%s\n", found.dli_sname);
        else fprintf(stderr, "+%#tx\n", (char *)address - (char *)found.dli_fbase);
    }
}
