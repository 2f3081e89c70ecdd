// Prints the permissions of its stack.

#include <stdio.h>
#include <string.h>

int main(void) {
    char line[512];
    for (FILE *maps = fopen("/proc/self/maps", "r"); fgets(line, sizeof line, maps);)
        if (strstr(line, "[stack]")) printf("%.3s\n", strchr(line, ' ') + 1);
    return 0;
}
