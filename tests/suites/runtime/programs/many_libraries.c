// many_libraries LIBRARIES THREADS: each thread calls into each library. Then the libraries are closed, the even ones
// first. Prints by how many the process's mappings have grown while the threads ran, and how many profiles stay mapped.
#include "case.h"
#include <dlfcn.h>
#include <pthread.h>

#ifdef LIBRARY
static __thread char message[256];
COUNTED char *hit(void) { return message; }
#else
static void *libraries[200];
static char *(*hits[200])(void);
static int count;
static pthread_barrier_t all_there;

static void *work(void *unused) {
    for (int i = 0; i < count; i++) *hits[i]() = 1;
    pthread_barrier_wait(&all_there);
    pthread_barrier_wait(&all_there);
    return unused;
}

static int mappings(const char *word) {
    FILE *maps = fopen("/proc/self/maps", "r");
    int found = 0;
    for (char line[4096]; fgets(line, sizeof line, maps);) found += __builtin_strstr(line, word) != NULL;
    fclose(maps);
    return found;
}

int main(int, char **arguments) {
    int thread_count = atoi(arguments[2]);
    pthread_t threads[400];
    count = atoi(arguments[1]);
    for (int i = 0; i < count; i++) {
        char name[32];
        sprintf(name, "./lib%d.so", i + 1);
        CHECK(libraries[i] = dlopen(name, RTLD_NOW));
        hits[i] = dlsym(libraries[i], "hit");
    }
    int before = mappings("");
    pthread_barrier_init(&all_there, NULL, thread_count + 1);
    for (int i = 0; i < thread_count; i++) CHECK(pthread_create(&threads[i], NULL, work, NULL) == 0);
    pthread_barrier_wait(&all_there);
    printf("%d\n", mappings("") - before);
    pthread_barrier_wait(&all_there);
    for (int i = 0; i < thread_count; i++) pthread_join(threads[i], NULL);
    for (int first = 0; first < 2; first++)
        for (int i = first; i < count; i += 2) CHECK(dlclose(libraries[i]) == 0);
    printf("%d\n", mappings("bwprof"));
}
#endif
