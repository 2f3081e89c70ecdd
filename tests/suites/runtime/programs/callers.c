// A program, a library and two plugins that call each other in every way, each way a different number of times.
#include "case.h"
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define TIMES(count) for (int round = OPAQUE(count); round > 0; round--)

int plain(int), chosen(int), by_address(int), forwards(int), calls_back(int (*)(int), int), exported_by_program(int);

#if defined LIBRARY
COUNTED int plain(int number) { return number + 1; }
COUNTED int by_address(int number) { return number + 2; }
COUNTED int forwards(int number) { return exported_by_program(number); }
COUNTED static int choice(int number) { return number + 3; }
static void *choose(void) { return choice; }
int chosen(int) __attribute__((ifunc("choose")));

COUNTED int calls_back(int (*function)(int), int count) {
    TIMES(count) OPAQUE(function(round));
    return 0;
}

COUNTED void library_calls_its_own(void) { TIMES(17) OPAQUE(plain(round) + chosen(round)); }

#elif defined PLUGIN
COUNTED int PLUGIN(int number) { return OPAQUE(plain(number)); }

#else
void library_calls_its_own(void);

COUNTED int exported_by_program(int number) { return number; }
COUNTED static int first(int number) { return number; }
COUNTED static int second(int number) { return -number; }

static int comparisons;
COUNTED static int compare(const void *one, const void *other) {
    comparisons++;
    return *(const int *)one - *(const int *)other;
}

COUNTED static void *through_stubs(void *unused) {
    TIMES(1000) OPAQUE(plain(round));
    TIMES(200) OPAQUE(chosen(round));
    TIMES(30) OPAQUE(forwards(round));
    TIMES(50) OPAQUE(strtol(OPAQUE(&"1"[0]), NULL, 10));
    return unused;
}

// The loader puts each plugin where the one before it was.
COUNTED static void through_plugin(const char *file, const char *name, int count) {
    void *plugin = dlopen(file, RTLD_LAZY);
    CHECK(plugin);
    calls_back((int (*)(int))dlsym(plugin, name), count);
    CHECK(dlclose(plugin) == 0);
}

int main(void) {
    int numbers[100];
    for (int i = 0; i < 100; i++) numbers[i] = i * 37 % 100;
    qsort(numbers, 100, sizeof *numbers, compare);

    through_stubs(NULL);
    library_calls_its_own();
    OPAQUE(by_address(0));
    calls_back(by_address, 5);
    calls_back(first, 7);
    calls_back(second, 11);
    TIMES(3) {
        through_plugin("./one.so", "in_one", 2);
        through_plugin("./two.so", "in_two", 4);
        through_plugin("./uncounted.so", "in_uncounted", 8);
    }

    pthread_t threads[2];
    for (int i = 0; i < 2; i++) CHECK(pthread_create(&threads[i], NULL, through_stubs, NULL) == 0);
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
    pid_t child = fork();
    through_stubs(NULL);
    if (child == 0) _exit(0);
    CHECK(wait(NULL) == child);
    printf("%d\n", comparisons);
}
#endif
