// sandboxed WAY COUNT: enters a sandbox, calls `hit` and libhit.so from COUNT threads or forks, and prints how often.
// With GUARD it is the library that installs the filter, and with PARENT a program that installs one and runs another.
#include "case.h"
#include "sandbox.h"
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

void confine(char way);

#if defined(GUARD) || defined(OWN_FILTER)
void confine(char way) {
    if (way == 't') ALLOW_ONLY(TO_PRINT, TO_START_THREADS);
    else if (way == 'f') ALLOW_ONLY(TO_PRINT, TO_FORK);
    else if (way == 'd') ALLOW_ONLY(TO_PRINT, TO_OPEN_LIBRARIES);
    else if (way == 'p') ALLOW_ONLY(TO_PRINT);
}
#endif

#ifdef GUARD
__attribute__((constructor)) static void confine_early(int, char **arguments) {
    if (arguments[1][0] == 'e') ALLOW_ONLY(TO_PRINT);
}
#endif

#ifdef PARENT
int main(int count, char **arguments) {
    if (arguments[2][0] == 'T') ALLOW_ONLY(TO_PRINT, TO_START, TO_START_THREADS);
    else ALLOW_ONLY(TO_PRINT, TO_START, TO_FORK);
    return execv(arguments[1], arguments + 1);
}
#elif !defined(GUARD)
enum { CALLS = 2000 };
static long (*library_hits)(long);
static pthread_barrier_t all_running;

COUNTED long hit(long x) { return x + 1; }

static void *work(void *waits) {
    for (long calls = 0; calls < CALLS;) calls = hit(calls);
    library_hits(CALLS);
    if (waits) pthread_barrier_wait(&all_running);
    return NULL;
}

static void load(void) { library_hits = dlsym(dlopen("./libhit.so", RTLD_NOW), "library_hits"); }

// A capital letter names a way that installs no filter.
int main(int, char **arguments) {
    char way = arguments[1][0];
    int count = atoi(arguments[2]), status;
    pthread_t threads[200];
    if (way == 'e') return printf("%ld\n", hit(0)) < 0;
    if (way != 'd') load();
    confine(way);
    if (way == 'd') load();
    work(NULL);
    if (way == 't' || way == 'T') {
        pthread_barrier_init(&all_running, NULL, count);
        for (int i = 0; i < count; i++) CHECK(pthread_create(&threads[i], NULL, work, "") == 0);
        for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
    } else {
        for (int i = 0; i < count; i++)
            if (fork() == 0) work(NULL), exit(0);
        for (int i = 0; i < count; i++) CHECK(wait(&status) > 0 && status == 0);
    }
    printf("%d\n", CALLS * (1 + count));
}
#endif
