// Calls `hit` from many threads, processes and signal handlers at once, and prints how often.
// The first argument names the way. With LIBRARY or USES_LIBRARY, half the work is in libhit.so.
#include "case.h"
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

long library_hits(long times);

#ifdef LIBRARY
COUNTED long library_hit(long x) { return x + 1; }

long library_hits(long times) {
    long done = 0;
    while (done < times) done = library_hit(done);
    return done;
}
#else
#define LONG_RUN 400000

static long *total;

COUNTED long hit(long x) { return x + 1; }
COUNTED long even(long x) { return x + 1; }
COUNTED long odd(long x) { return x + 1; }

// Every call of `hit` comes with one of `even` or `odd`, from one indirect site.
COUNTED void hits(long times) {
    long (*targets[])(long) = {even, odd};
    for (long done = 0; done < times; done = hit(done)) OPAQUE(targets[done & 1])(done);
#ifdef USES_LIBRARY
    library_hits(times);
#endif
    __atomic_fetch_add(total, times, __ATOMIC_RELAXED);
}

static void *run_hits(void *times) {
    hits((long)times);
    return NULL;
}

static void in_threads(int count, void *(*work)(void *), long argument) {
    pthread_t threads[140];
    for (int i = 0; i < count; i++) CHECK(pthread_create(&threads[i], NULL, work, (void *)argument) == 0);
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
}

static void reap(void) {
    for (int status; wait(&status) > 0;) CHECK(status == 0);
}

static void short_threads(void) {
    for (int round = 0; round < 750; round++) in_threads(4, run_hits, 1000);
}

static pthread_barrier_t all_running;

static void *meet_and_hit(void *times) {
    pthread_barrier_wait(&all_running);
    return run_hits(times);
}

// Each thread has a new control block, most likely at the address of the last one's.
static void fresh_stacks(void) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 64 << 20);
    for (int round = 0; round < 30; round++) {
        pthread_t threads[3];
        for (int i = 0; i < 3; i++) CHECK(pthread_create(&threads[i], &attributes, run_hits, (void *)100000) == 0);
        for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
    }
}

static void many_threads(void) {
    pthread_barrier_init(&all_running, NULL, 40);
    for (int round = 0; round < 3; round++) in_threads(40, meet_and_hit, 20000);
}

static void *meet_and_name(void *times) {
    meet_and_hit(times);
    return (void *)pthread_self();
}

// Threads whose pointers all have the same hash in a library's table, in a different order each round.
static void one_hash(void) {
    enum { THREADS = 5, STACK = 1 << 17 };
    char *area = mmap(NULL, 1L << 31, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    pthread_t threads[THREADS];
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, area, STACK);
    pthread_barrier_init(&all_running, NULL, 1);
    char *first, *stacks[THREADS], *stack = area;
    CHECK(pthread_create(threads, &attributes, meet_and_name, (void *)1) == 0);
    pthread_join(threads[0], (void **)&first);
#define HASH(stack) ((uintptr_t)(first + (stack - area)) * 0x9e3779b97f4a7c15 >> 51)
    for (int i = 0; i < THREADS; stacks[i++] = stack, stack += STACK)
        while (HASH(stack) != HASH(area)) stack += 4096;
    pthread_barrier_init(&all_running, NULL, THREADS);
    for (int round = 0; round < THREADS; round++) {
        for (int i = 0; i < THREADS; i++) {
            pthread_attr_setstack(&attributes, stacks[(round + i) % THREADS], STACK);
            CHECK(pthread_create(&threads[i], &attributes, meet_and_hit, (void *)LONG_RUN) == 0);
        }
        for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    }
}

static void forks(void);

static void *hit_and_meet(void *times) {
    hits(1);
    return meet_and_hit(times);
}

// More threads than there can be lanes. The first go on counting while the last make the probes atomic.
static void too_many_threads(void) {
    pthread_barrier_init(&all_running, NULL, 140);
    in_threads(140, hit_and_meet, 20000);
    forks();
}

static void many_processes(void) {
    for (int child = 0; child < 140; child++)
        if (fork() == 0) hits(20000), _exit(0);
    // A child that is not reaped keeps its slab.
    while (__atomic_load_n(total, __ATOMIC_RELAXED) < 140 * 20000) usleep(1000);
}

static void *fork_and_hit(void *raw) {
    for (int round = 0; round < 25; round++) {
        // A raw fork runs no fork handler.
        pid_t child = raw ? syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) : fork();
        hits(20000);
        if (child == 0) _exit(0);
        CHECK(waitpid(child, NULL, 0) == child);
    }
    return NULL;
}

static void forks(void) { in_threads(3, fork_and_hit, 0); }
static void raw_forks(void) { in_threads(3, fork_and_hit, 1); }

static void on_signal(int number) {
    (void)number;
    hits(2);
}

static void signals(void) {
    CHECK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART}, NULL) == 0);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
    for (int round = 0; round < 40; round++) in_threads(3, run_hits, LONG_RUN / 10);
    signal(SIGALRM, SIG_IGN);
}

static void *hit_without_descriptors(void *times) {
    struct rlimit none = {0, 0};
    hits(10);
    CHECK(setrlimit(RLIMIT_NOFILE, &none) == 0);
    in_threads(3, run_hits, (long)times);
    return NULL;
}

static void no_descriptors(void) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, hit_without_descriptors, (void *)LONG_RUN) == 0);
    hits(LONG_RUN * 4);
    pthread_join(thread, NULL);
    forks();
}

static void vanished_folder(void) {
    hits(10);
    CHECK(rename("profiles", "moved") == 0);
    in_threads(3, run_hits, LONG_RUN);
}

// Another run makes a new profile under the same name, which this one must not take for its own.
static void replaced_folder(void) {
    CHECK(system("rm -r profiles && ./stress") == 0);
    in_threads(3, run_hits, LONG_RUN);
}

#ifdef __GLIBC__
static ucontext_t coroutine, *host;

static void resume_forever(void) {
    for (;;) {
        hits(LONG_RUN / 10);
        swapcontext(&coroutine, host);
    }
}

// The thread's first instruction of ours is in the middle of a function, unless it enters here first.
static void *resume(void *context) {
    return (void *)(long)swapcontext(host = context, &coroutine);
}

static void migrating_coroutine(void) {
    static char stack[1 << 16];
    ucontext_t context;
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&coroutine, resume_forever, 0);
    for (int round = 0; round < 20; round++) {
        pthread_t thread;
        resume(&context);
        CHECK(pthread_create(&thread, NULL, resume, &context) == 0);
        hits(LONG_RUN / 10);
        pthread_join(thread, NULL);
    }
}
#endif

int main(int argc, char **argv) {
    const char *way = argc > 1 ? argv[1] : "";
    int first_free = dup(0);
    CHECK(errno == 0 && close(first_free) == 0);
    total = mmap(NULL, sizeof *total, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (strcmp(way, "fresh_stacks") != 0) hits(100);
    if (getenv("GATE")) CHECK(system("cat $GATE") == 0);
#define WAY(name) if (strcmp(way, #name) == 0) name();
    WAY(short_threads) WAY(many_threads) WAY(forks) WAY(raw_forks) WAY(signals) WAY(no_descriptors) WAY(vanished_folder)
    WAY(replaced_folder) WAY(too_many_threads) WAY(many_processes) WAY(fresh_stacks)
#ifdef __GLIBC__
    WAY(migrating_coroutine) WAY(one_hash)
#endif
    if (strcmp(way, "threads") == 0) in_threads(3, run_hits, LONG_RUN);
    reap();
    CHECK(strcmp(way, "no_descriptors") == 0 || dup(0) == first_free);
    printf("%ld\n", *total);
}
#endif
