// Calls `outer`, which calls `inner` twice, in the way that the first argument names, and prints how often.
#include "case.h"
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static long total;

COUNTED long inner(long x) { return x + 1; }
COUNTED long outer(long x) { return OPAQUE(inner(inner(x))) - 1; }

COUNTED void *repeat(void *times) {
    for (long done = 0; done < (long)times;) done = outer(done);
    __atomic_fetch_add(&total, (long)times, __ATOMIC_RELAXED);
    return NULL;
}

COUNTED void on_signal(int number) { OPAQUE(repeat((void *)(long)(number > 0))); }
COUNTED void nap(void) { OPAQUE(nanosleep(&(struct timespec){0, 50000000}, NULL)); }

static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

int main(int argc, char **argv) {
    const char *way = argc > 1 ? argv[1] : "";
    repeat((void *)(argc > 2 ? atol(argv[2]) : 10));
    if (strcmp(way, "threads") == 0) {
        // Each thread gets the stack and the thread pointer of the one before.
        for (int i = 0; i < 20; i++) {
            pthread_t thread;
            CHECK(pthread_create(&thread, NULL, repeat, (void *)100) == 0 && pthread_join(thread, NULL) == 0);
        }
        pid_t child = fork();
        repeat((void *)100);
        if (child == 0) _exit(0);
        CHECK(wait(NULL) == child);
        total += 100;
    } else if (strcmp(way, "signals") == 0) {
        signal(SIGALRM, on_signal);
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
        repeat((void *)100000);
        signal(SIGALRM, SIG_IGN);
    } else if (strcmp(way, "nap") == 0) {
        long start = now();
        nap();
        total = now() - start;
    }
    printf("%ld\n", total);
    fflush(stdout);
    if (strcmp(way, "crash") == 0) raise(SIGKILL);
}
