// Calls libc's `a64l` 2,000,000 times, half in a second thread or process of the kind that argv[1] names.
#define _GNU_SOURCE
#include <asm/prctl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static char stack[1 << 16];
static volatile long sink;

static int work(void *unused) {
    for (int i = 0; i < 1000000; i++) sink = a64l((char *)&stack[sink]);
    return 0;
}

static int idle(void *unused) { return 0; }

static void forbid(int one, int other) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, one, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, other, 1, 0),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
    };
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){5, rules})) exit(1);
}

int main(int argc, char **argv) {
    pthread_t thread = 0;
    char *top = stack + sizeof stack, *unreadable = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int status = 0;
    if (!strcmp(argv[1], "pthread")) pthread_create(&thread, NULL, (void *)work, NULL);
    if (!strcmp(argv[1], "fork") && !fork()) _exit(work(NULL));
    if (!strcmp(argv[1], "raw-fork") && !syscall(SYS_fork)) _exit(work(NULL));
    if (!strcmp(argv[1], "filtered-fork") && (forbid(SYS_kill, SYS_getpid), !fork())) _exit(work(NULL));
    if (!strcmp(argv[1], "same-pointer")) clone(work, top, CLONE_VM | SIGCHLD, NULL);
    if (!strcmp(argv[1], "strange-pointer")) {
        clone(idle, top, CLONE_VM | CLONE_SETTLS | SIGCHLD, NULL, NULL, unreadable, NULL);
        work(NULL);
    }
    if (!strcmp(argv[1], "changed-pointer")) {
        void *volatile own = __builtin_thread_pointer();
        syscall(SYS_arch_prctl, ARCH_SET_FS, unreadable);
        syscall(SYS_arch_prctl, ARCH_SET_FS, own);
        work(NULL);
    }
    work(NULL);
    if (thread) pthread_join(thread, NULL);
    wait(&status);
    return status != 0;
}
