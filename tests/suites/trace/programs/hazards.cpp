// Each way to upset the nesting of calls, chosen by the first argument. Only functions named t_* are traced.
#include <csetjmp>
#include <csignal>
#include <cstdlib>
#include <dlfcn.h>
#include <pthread.h>
#include <string_view>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define TRACED extern "C" __attribute__((noipa))

constexpr size_t STACK_SIZE = 1 << 16;
static sigjmp_buf landing;
static ucontext_t scheduler, coroutines[2];
static int running;

TRACED void t_leaf() {}
TRACED void t_after() {}

TRACED void t_jump(int depth) {
    if (depth) t_jump(depth - 1); else siglongjmp(landing, 1);
}

TRACED void t_cleanup() {}
struct Guard {
    ~Guard() { t_cleanup(); }
};
TRACED void t_throw() { throw 1; }
TRACED void t_guarded() {
    Guard guard;
    t_throw();
}

TRACED void t_yield() { swapcontext(&coroutines[running], &scheduler); }
TRACED void t_resume(int which) { swapcontext(&scheduler, &coroutines[running = which]); }
TRACED void t_coroutine() {
    t_yield();
    t_leaf();
}

TRACED void t_handler(int) { t_leaf(); }
TRACED void t_escaping_handler(int) { siglongjmp(landing, 1); }
TRACED void t_raise(int number) { raise(number); }
TRACED pid_t t_fork() { return fork(); }
TRACED void *t_thread(void *) {
    t_leaf();
    pthread_exit(nullptr);
}
TRACED void t_call(const char *name) { reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, name))(); }
TRACED void t_nap(int milliseconds) { usleep(1000 * milliseconds); }

static void handle(int number, void (*handler)(int), void *stack) {
    stack_t alternate = {stack, 0, STACK_SIZE};
    sigaltstack(&alternate, nullptr);
    struct sigaction action = {};
    action.sa_handler = handler;
    action.sa_flags = SA_ONSTACK;
    sigaction(number, &action, nullptr);
}

static void run_coroutines(char *stacks) {
    for (int which : {0, 1}) {
        getcontext(&coroutines[which]);
        coroutines[which].uc_stack = {stacks + which * STACK_SIZE, 0, STACK_SIZE};
        coroutines[which].uc_link = &scheduler;
        makecontext(&coroutines[which], t_coroutine, 0);
    }
    for (int which : {0, 1, 0, 1}) t_resume(which);
}

TRACED void t_run(std::string_view hazard, char *stacks) {
    if (hazard == "longjmp") {
        if (!sigsetjmp(landing, 1)) t_jump(2);
    } else if (hazard == "exception") {
        try { t_guarded(); } catch (int) {}
    } else if (hazard == "coroutines") {
        run_coroutines(stacks);
    } else if (hazard == "signal") {
        handle(SIGUSR1, t_handler, stacks);
        t_raise(SIGUSR1);
    } else if (hazard == "siglongjmp") {
        handle(SIGUSR1, t_escaping_handler, stacks);
        if (!sigsetjmp(landing, 1)) t_raise(SIGUSR1);
    } else if (hazard == "fork") {
        if (t_fork()) wait(nullptr); else t_leaf();
    } else if (hazard == "thread") {
        pthread_t thread;
        pthread_create(&thread, nullptr, t_thread, nullptr);
        pthread_join(thread, nullptr);
    } else if (hazard == "crash") {
        t_raise(SIGKILL);
    } else if (hazard == "patch") {
        t_call("__xray_patch");
    } else if (hazard == "unpatch") {
        t_call("__xray_unpatch");
        t_leaf();
        t_call("__xray_patch");
    } else if (hazard == "naps") {
        for (int milliseconds : {1, 2, 30}) t_nap(milliseconds);
    } else if (hazard == "many") {
        for (int i = 0; i < 100000; i++) t_leaf();
    }
    t_after();
}

// With a second argument, the other stacks lie above the traced frames, and otherwise far below them.
int main(int count, char **arguments) {
    char above[2 * STACK_SIZE];
    t_run(arguments[1], count > 2 ? above : static_cast<char *>(malloc(sizeof above)));
}
