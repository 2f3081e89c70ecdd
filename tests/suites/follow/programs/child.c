#include <stdio.h>

extern char **environ;

__attribute__((noipa)) int work(void) {
    int count = 0;
    while (environ[count]) count++;
    return count;
}

int main(int argc, char **argv) {
    int variables = work();
    printf("%s %d\n", argv[0], argc > 1 ? 0 : variables);
}
