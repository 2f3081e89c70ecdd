// The part of XRay's interface that a program rewritten with `instrument --mode trace` exports.
// Licence: 0BSD.
//
// The functions are weak, so code that calls them links before it is rewritten. Each is null in a program that has
// not been. Only position-independent code keeps a weak reference: elsewhere, use BOLT_WEB_XRAY.
#ifndef BOLT_WEB_XRAY_H
#define BOLT_WEB_XRAY_H

#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum XRayEntryType { ENTRY = 0, EXIT = 1, TAIL = 2, LOG_ARGS_ENTRY = 3 };
enum XRayPatchingStatus { NOT_INITIALIZED = 0, SUCCESS = 1, ONGOING = 2, FAILED = 3 };

// Looks a function up by name, as in BOLT_WEB_XRAY(__xray_patch)(). Needs _GNU_SOURCE.
#define BOLT_WEB_XRAY(function) ((__typeof__(&function))dlsym(RTLD_DEFAULT, #function))

#define BOLT_WEB_WEAK __attribute__((weak, visibility("default")))

// Every other function does this by itself.
BOLT_WEB_WEAK void __xray_init(void);

// Ids run from 1 to this, both included.
BOLT_WEB_WEAK size_t __xray_max_function_id(void);
// What `&function` is in the running program, or 0 for a bad id.
BOLT_WEB_WEAK uintptr_t __xray_function_address(int32_t id);

// Only patched functions report events. A bad id gives FAILED.
BOLT_WEB_WEAK enum XRayPatchingStatus __xray_patch(void);
BOLT_WEB_WEAK enum XRayPatchingStatus __xray_unpatch(void);
BOLT_WEB_WEAK enum XRayPatchingStatus __xray_patch_function(int32_t id);
BOLT_WEB_WEAK enum XRayPatchingStatus __xray_unpatch_function(int32_t id);

// Sends events to a handler in place of the log, and unpatches whatever no call has patched. Each returns 1.
BOLT_WEB_WEAK int __xray_set_handler(void (*handler)(int32_t id, enum XRayEntryType kind));
BOLT_WEB_WEAK int __xray_remove_handler(void);

// While this handler is set it gets all entries, as LOG_ARGS_ENTRY, with the first integer argument.
BOLT_WEB_WEAK int __xray_set_handler_arg1(void (*handler)(int32_t id, enum XRayEntryType kind, uint64_t argument));
BOLT_WEB_WEAK int __xray_remove_handler_arg1(void);

#ifdef __cplusplus
}
#endif

#endif
