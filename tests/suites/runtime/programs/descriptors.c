// While threads start and count, writes to its closed stderr and reopens stdin in the old way, or with an argument keeps
// closing all descriptors and opening that file. Prints how often it called `hit`.
#include "case.h"
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

enum { THREADS = 100, CALLS = 2000 };
static pthread_barrier_t all_running;
static volatile int done;

COUNTED long hit(long x) { return x + 1; }

static void *work(void *unused) {
    for (long calls = 0; calls < CALLS;) calls = hit(calls);
    pthread_barrier_wait(&all_running);
    return unused;
}

static void *start_threads(void *unused) {
    pthread_t threads[THREADS];
    pthread_barrier_init(&all_running, NULL, THREADS);
    for (int i = 0; i < THREADS; i++) CHECK(pthread_create(&threads[i], NULL, work, NULL) == 0);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    done = 1;
    return unused;
}

int main(int count, char **arguments) {
    pthread_t starter;
    close(2);
    CHECK(pthread_create(&starter, NULL, start_threads, NULL) == 0);
    while (!done) {
        if (count == 1) CHECK(write(2, "to nowhere", 10) < 0 && close(0) == 0 && open("/dev/null", O_RDONLY) == 0);
        else closefrom(2), open(arguments[1], O_RDWR), open(arguments[1], O_RDWR);
    }
    pthread_join(starter, NULL);
    printf("%d\n", THREADS * CALLS);
}
