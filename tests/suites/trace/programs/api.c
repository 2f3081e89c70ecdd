// Uses XRay's interface on its own functions. It passes under clang's XRay too, built with REAL_XRAY.
#include "case.h"
#include "bolt_web_xray.h"
#include <pthread.h>
#include <string.h>

#ifdef REAL_XRAY
#define XRAY(name) __xray_##name
#define TRACED __attribute__((xray_always_instrument, xray_log_args(1))) COUNTED
#define UNTRACED __attribute__((xray_never_instrument))
#else
#define XRAY(name) BOLT_WEB_XRAY(__xray_##name)
#define TRACED COUNTED
#define UNTRACED
#endif

TRACED long leaf(long x) { return x * 3 + 1; }
TRACED long other(long x) { return x - 1; }
TRACED long caller(long x) { return OPAQUE(leaf(x)) + OPAQUE(other(x)); }
TRACED long jumper(long x) { return leaf(x + 1); }

static char events[256];
static uint64_t last_argument;
static long events_in_threads;
static volatile int stop;

UNTRACED static int32_t id_of(long (*function)(long)) {
    for (int32_t id = 1; id <= (int32_t)XRAY(max_function_id)(); id++)
        if (XRAY(function_address)(id) == (uintptr_t)function) return id;
    CHECK(!"the function has an id");
}

// Notes the function's initial and the kind: > entry, < exit, ^ tail call.
UNTRACED static void note(int32_t id, enum XRayEntryType kind) {
    char initial = id == id_of(leaf) ? 'l' : id == id_of(caller) ? 'c' : id == id_of(jumper) ? 'j' : '?';
    strcat(events, (char[]){initial, "><^>"[kind], 0});
}

UNTRACED static void note_argument(int32_t id, enum XRayEntryType kind, uint64_t argument) {
    CHECK(id == id_of(leaf) && kind == LOG_ARGS_ENTRY);
    last_argument = argument;
}

UNTRACED static void count(int32_t id, enum XRayEntryType kind) {
    (void)id, (void)kind;
    __atomic_fetch_add(&events_in_threads, 1, __ATOMIC_RELAXED);
}

UNTRACED static void *keep_calling(void *unused) {
    for (long x = 0; !stop; x++) CHECK(caller(x) == 4 * x);
    return unused;
}

#define EXPECT(call, wanted) \
    do { \
        events[0] = 0; \
        OPAQUE(call); \
        if (strcmp(events, wanted) != 0) printf("line %d: %s\n", __LINE__, events), exit(99); \
    } while (0)

UNTRACED int main(void) {
    XRAY(init)();
    int32_t most = XRAY(max_function_id)();
    CHECK(most >= 4 && XRAY(function_address)(most) != 0);
    CHECK(XRAY(function_address)(0) == 0 && XRAY(function_address)(-1) == 0 && XRAY(function_address)(most + 1) == 0);
    CHECK(XRAY(patch_function)(0) == FAILED && XRAY(patch_function)(most + 1) == FAILED);
    CHECK(XRAY(unpatch_function)(most + 1) == FAILED);

    CHECK(XRAY(set_handler)(note) == 1);
    EXPECT(caller(1), "");
    CHECK(XRAY(patch_function)(id_of(leaf)) == SUCCESS);
    EXPECT(caller(1), "l>l<");
    EXPECT(OPAQUE(&leaf)(1), "l>l<");
    CHECK(XRAY(patch_function)(id_of(caller)) == SUCCESS && XRAY(patch_function)(id_of(jumper)) == SUCCESS);
    EXPECT(caller(1), "c>l>l<c<");
    EXPECT(jumper(1), "j>j^l>l<");
    CHECK(XRAY(unpatch_function)(id_of(caller)) == SUCCESS);
    EXPECT(caller(1), "l>l<");

    CHECK(XRAY(set_handler_arg1)(note_argument) == 1);
    EXPECT(leaf(0x123456789), "l<");
    CHECK(last_argument == 0x123456789 && XRAY(remove_handler_arg1)() == 1);
    EXPECT(leaf(1), "l>l<");
    CHECK(XRAY(remove_handler)() == 1);
    EXPECT(leaf(1), "");
    CHECK(XRAY(unpatch)() == SUCCESS && XRAY(unpatch)() == SUCCESS && XRAY(set_handler)(note) == 1);
    EXPECT(jumper(1), "");

    pthread_t threads[2];
    XRAY(set_handler)(count);
    for (int i = 0; i < 2; i++) CHECK(pthread_create(&threads[i], NULL, keep_calling, NULL) == 0);
    for (int round = 0; round < 100 || !__atomic_load_n(&events_in_threads, __ATOMIC_RELAXED); round++)
        CHECK(XRAY(patch)() == SUCCESS && XRAY(unpatch)() == SUCCESS);
    stop = 1;
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
    printf("%d\n", id_of(leaf));
}
