// A signal handler forks while a library spins in a loop that calls nothing. Prints how often the loop ran in both
// processes together.
#include "case.h"
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define ROUNDS 30000000

void spin(volatile long *done);

#ifdef LIBRARY
void spin(volatile long *done) {
    for (long round = 1; round <= ROUNDS; round++) *done = round;
}
#else
static volatile long done, done_at_fork;
static volatile pid_t child = -1;

static void fork_once(int unused) {
    if (!done || child != -1) return;
    done_at_fork = done;
    child = fork();
}

int main(void) {
    signal(SIGVTALRM, fork_once);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    spin(&done);
    if (child == 0) _exit(0);
    wait(NULL);
    printf("%ld\n", child > 0 ? 2 * ROUNDS - done_at_fork : ROUNDS);
}
#endif
