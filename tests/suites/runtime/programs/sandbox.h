// Seccomp filters that kill for any system call which the original test programs do not make.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#define TO_PRINT SYS_write, SYS_fstat, SYS_newfstatat, SYS_brk, SYS_getrandom, SYS_exit_group
#define TO_FORK SYS_clone, SYS_set_robust_list, SYS_wait4
#define TO_START_THREADS SYS_clone, SYS_clone3, SYS_mmap, SYS_munmap, SYS_mprotect, SYS_futex, SYS_rt_sigprocmask, \
    SYS_rt_sigaction, SYS_set_robust_list, SYS_rseq, SYS_madvise, SYS_exit
#define TO_OPEN_LIBRARIES SYS_openat, SYS_read, SYS_close, SYS_mmap, SYS_mprotect, SYS_munmap, SYS_getcwd
#define TO_START TO_OPEN_LIBRARIES, SYS_execve, SYS_access, SYS_pread64, SYS_arch_prctl, SYS_set_tid_address, \
    SYS_set_robust_list, SYS_rseq, SYS_prlimit64

#define ALLOW_ONLY(...) allow_only((const int[]){__VA_ARGS__, -1})

static inline void allow_only(const int *calls) {
    struct sock_filter rules[128] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))}, *next = rules + 1;
    for (; *calls >= 0; calls++) {
        *next++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, *calls, 0, 1);
        *next++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    }
    *next++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS);
    struct sock_fprog filter = {next - rules, rules};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)) exit(98);
}
