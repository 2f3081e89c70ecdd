// A thread is cancelled inside a system call, which the C library recognises by the program counter.
// flags: -pthread
// calls: blocked=3 cleaned=3
#include "case.h"
#include <pthread.h>
#include <unistd.h>

static int ends[2];
COUNTED void cleaned(void *unused) { (void)unused, puts("cleaned"); }

COUNTED void *blocked(void *unused) {
    char byte;
    pthread_cleanup_push(cleaned, NULL);
    CHECK(read(ends[0], &byte, 1) == 2);
    pthread_cleanup_pop(0);
    return unused;
}

int main(void) {
    CHECK(pipe(ends) == 0);
    for (int i = 0; i < 3; i++) {
        pthread_t thread;
        void *result;
        CHECK(pthread_create(&thread, NULL, blocked, NULL) == 0);
        usleep(30000);
        pthread_cancel(thread);
        pthread_join(thread, &result);
        printf("%d\n", result == PTHREAD_CANCELED);
    }
}
