// deny CALL ERRNO [ARGUMENT MASK] -- PROGRAM...
// Runs a program on a kernel that fails one system call, or only where an argument has a bit of the mask set.
// As in a container, the filter comes without no_new_privs, so this must run as a root.
#define _GNU_SOURCE
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int conditional = argc > 5 && strcmp(argv[3], "--") != 0;
    unsigned argument = conditional ? atoi(argv[3]) : 0, mask = conditional ? strtoul(argv[4], NULL, 0) : 0;
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, atoi(argv[1]), 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args) + 8 * argument),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, mask, 0, conditional),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | atoi(argv[2])),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)) return 98;
    argv += conditional ? 6 : 4;
    execv(argv[0], argv);
    return 98;
}
