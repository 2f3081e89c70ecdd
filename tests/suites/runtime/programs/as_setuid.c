// Runs a program with AT_SECURE set, as the kernel does for a setuid file, which only root could make.
#include <elf.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv) {
    (void)argc;
    int status;
    pid_t child = fork();
    if (child == 0) {
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        execv(argv[1], argv + 1);
        _exit(98);
    }
    struct user_regs_struct registers;
    if (wait(&status) < 0 || !WIFSTOPPED(status) || ptrace(PTRACE_GETREGS, child, 0, &registers)) return 98;
    long *word = (long *)registers.rsp + 1;
    for (int lists = 0; lists < 2; word++) lists += ptrace(PTRACE_PEEKDATA, child, word, 0) == 0;
    while (ptrace(PTRACE_PEEKDATA, child, word, 0) != AT_SECURE) word += 2;
    ptrace(PTRACE_POKEDATA, child, word + 1, 1);
    ptrace(PTRACE_DETACH, child, 0, 0);
    return wait(&status) > 0 && WIFEXITED(status) ? WEXITSTATUS(status) : 97;
}
