// Loads libhit.so many times, and counts in it from new threads and a fork each time.
#include "case.h"
#include <dlfcn.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

int main(void) {
    long total = 0;
    for (int round = 0; round < 200; round++) {
        void *library = dlopen("./libhit.so", RTLD_NOW);
        CHECK(library);
        void *(*hits)(void *) = (void *(*)(void *))dlsym(library, "library_hits");
        pthread_t threads[2];
        for (int i = 0; i < 2; i++) CHECK(pthread_create(&threads[i], NULL, hits, (void *)5000) == 0);
        hits((void *)5000);
        for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
        pid_t child = fork();
        hits((void *)5000);
        if (child == 0) _exit(0);
        CHECK(wait(NULL) == child && dlclose(library) == 0);
        total += 25000;
    }
    printf("%ld\n", total);
}
