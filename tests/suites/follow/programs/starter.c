// Starts the program argv[1] once in each of eight ways, most of them with an empty environment.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv) {
    char *arguments[] = {"another name", NULL}, *none[] = {NULL}, *many[2001] = {NULL};
    for (int i = 0; i < 2000; i++) asprintf(&many[i], "V%d=1", i);
    setvbuf(stdout, NULL, _IONBF, 0);
    int result = execve("./absent", arguments, none);
    printf("%d %d\n", result, errno);
    clearenv();
    pid_t child;
    if (!fork()) _exit(execve(argv[1], arguments, NULL));
    wait(NULL);
    if (!vfork()) _exit(execve(argv[1], arguments, many));
    wait(NULL);
    if (!fork()) _exit(fexecve(open(argv[1], O_RDONLY | O_CLOEXEC), arguments, none));
    wait(NULL);
    if (!fork()) _exit(execveat(open(".", O_PATH | O_CLOEXEC), argv[1], arguments, none, 0));
    wait(NULL);
    posix_spawn(&child, argv[1], NULL, NULL, arguments, none);
    wait(NULL);
    system(argv[1]);
    pclose(popen(argv[1], "w"));
    return execvp(argv[1], arguments);
}
