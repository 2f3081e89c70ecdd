// Prints what a program can learn of itself and its libraries. Built with -DLIBRARY, it is such a library.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/rseq.h>
#include <unistd.h>

#ifdef LIBRARY
void LIBRARY(void) {
    Dl_info info;
    dladdr(LIBRARY, &info);
    puts(info.dli_fname);
}
#else
void linked(void);

static int list(struct dl_phdr_info *module, size_t size, void *data) { return puts(module->dlpi_name) < 0; }

static void *load(const char *name, const char *function) {
    char origin[4096];
    void *library = dlopen(name, RTLD_NOW);
    if (!library) exit(puts(dlerror()));
    ((void (*)(void))dlsym(library, function))();
    dlinfo(library, RTLD_DI_ORIGIN, origin);
    puts(origin);
    return library;
}

int main(int argc, char **argv, char **variables) {
    char path[4096] = "", name[16];
    readlink("/proc/self/exe", path, sizeof path - 1);
    prctl(PR_GET_NAME, name);
    printf("%s %s %s %s rseq %u descriptor %d\n", argv[0], path, name, (char *)getauxval(AT_EXECFN), __rseq_size, dup(0));
    for (; *variables; variables++) puts(*variables);
    ElfW(auxv_t) *pair = (void *)(variables + 1);
    while (pair->a_type && pair->a_type != AT_PAGESZ) pair++;
    printf("page %lu\n", pair->a_un.a_val);
    char *heap = sbrk(1 << 20);
    memset(heap, 1, 1 << 20);

    linked();
    dlclose(load("./app/plugins/plugin.so", "plugin"));
    dlclose(load("$ORIGIN/../plugins/plugin.so", "plugin"));
    void *first = load(argv[1], "plugin");
    system("cp app/plugins/plugin.so new; mv new app/plugins/plugin.so");
    printf("same %d\n", first == load(argv[1], "plugin"));
    load("libtwin.so", "linked");
    dl_iterate_phdr(list, NULL);
    puts(dlopen("./absent.so", RTLD_NOW) ? "" : dlerror());
}
#endif
