// Patches and unpatches functions with awkward first instructions, while threads and a signal handler call them.
// Prints, for each, whether it runs its original code while unpatched.
#include "case.h"
#include "bolt_web_xray.h"
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define XRAY(name) BOLT_WEB_XRAY(__xray_##name)
#define FUNCTION(name, start, end) \
    ".p2align 4; .globl " #name "; .type " #name ",@function;" #name ": .cfi_startproc;" start \
    "; call whereabouts;" end "; ret; .cfi_endproc; .size " #name ",.-" #name ";"
#define PUSH(name) "push %" #name "; .cfi_adjust_cfa_offset 8;"
#define POP(name) "pop %" #name "; .cfi_adjust_cfa_offset -8;"
#define STATIC_PROBE \
    ".pushsection .note.stapsdt,\"\",@note; .balign 4; .long 8, 32, 3; .asciz \"stapsdt\"; .quad 1b, 0, 0;" \
    ".asciz \"abc\", \"de\", \"\"; .popsection"
#define LONG ".rept 40; nopl (%rax); .endr;"

// The filler keeps them off the page of the PLT. Each function returns the address that its call came back to.
asm(".text; .rept 4096; int3; .endr;"
    ".type whereabouts,@function; whereabouts: .cfi_startproc; mov (%rsp), %rax; ret; .cfi_endproc;"
    FUNCTION(long_first, "mov $1, %eax", "")
    FUNCTION(short_first, PUSH(r12), POP(r12) "; nopl (%rax)")
    FUNCTION(one_byte_first, "endbr64;" PUSH(rbp) PUSH(rbx) "mov %rsp, %rbp", POP(rbx) POP(rbp))
    FUNCTION(far_from_padding, PUSH(rbx) "test %edi, %edi; lea 1(%rdi), %eax; mov $1, %ebx;" LONG LONG, POP(rbx))
    FUNCTION(has_static_probe, "mov $1, %eax; 1: nop;" STATIC_PROBE, "")
    FUNCTION(loops_to_start, "sub $1, %rdi; jg loops_to_start", "")
    FUNCTION(not_repeatable, "xchg %eax, %edx; xchg %eax, %edx", ""));

#define EACH(it) it(long_first) it(short_first) it(one_byte_first) it(far_from_padding) it(has_static_probe) \
    it(loops_to_start) it(not_repeatable)
#define DECLARE(name) char *name(long);
#define DESCRIBE(name) {#name, name},
EACH(DECLARE)
static const struct { const char *name; char *(*call)(long); } functions[] = {EACH(DESCRIBE)};
#define COUNT (int)(sizeof functions / sizeof *functions)

static __thread int entries, exits;
static volatile int stop;

static void on_entry(int32_t id, enum XRayEntryType kind, uint64_t argument) { entries += argument == 3; }
static void on_exit_(int32_t id, enum XRayEntryType kind) { exits++; }

static int runs_original(int index) {
    return (uintptr_t)functions[index].call(3) - (uintptr_t)functions[index].call < 512;
}

static void call_all(int unused) {
    for (int i = 0; i < COUNT; i++) CHECK(functions[i].call(3));
}

static void *keep_calling(void *unused) {
    while (!stop) call_all(getppid());
    return unused;
}

static int32_t id_of(int index) {
    for (int32_t id = XRAY(max_function_id)(); id; id--)
        if (XRAY(function_address)(id) == (uintptr_t)functions[index].call) return id;
    CHECK(!"the function has an id");
}

static void check_mappings(void) {
    char line[512], rights[5];
    uintptr_t start, end, inode, code = (uintptr_t)long_first;
    FILE *maps = fopen("/proc/self/maps", "r");
    int executable = 0;
    while (fgets(line, sizeof line, maps) && sscanf(line, "%lx-%lx %4s %*x %*s %lu", &start, &end, rights, &inode) == 4) {
        CHECK(strncmp(rights, "rwx", 3) != 0);
        if (start <= code && code < end) CHECK(inode != 0 && strcmp(rights, "r-xp") == 0);
        executable += rights[2] == 'x';
    }
    CHECK(executable < 16);
}

static char *page_of(void *code) { return (char *)((uintptr_t)code & ~4095ul); }

// As programs do that want their code in huge pages.
static void move_code_to_anonymous_memory(void) {
    extern char _init[], etext[];
    size_t size = page_of(etext + 4095) - page_of(_init);
    char *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(copy, page_of(_init), size);
    CHECK(mprotect(copy, size, PROT_READ | PROT_EXEC) == 0);
    CHECK(mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, page_of(_init)) == page_of(_init));
}

__asm__(".text; .balign 4096;" ASM_BEGIN(hidden) "mov $1, %eax; ret;" ASM_END(hidden) ".balign 4096");
void hidden(void);

static int keeps_code_writable(void) {
    volatile char *page = page_of(long_first);
    CHECK(mprotect((void *)page, 4096, PROT_READ | PROT_WRITE | PROT_EXEC) == 0);
    CHECK(XRAY(patch)() == SUCCESS && !runs_original(0) && XRAY(unpatch)() == SUCCESS);
    *page = *page;
    return 0;
}

static int survives_unreadable_code(void) {
    CHECK(XRAY(patch)() == SUCCESS && mprotect(page_of(hidden), 4096, PROT_NONE) == 0);
    return XRAY(unpatch)() != SUCCESS;
}

static int says_when_it_cannot_wake(void) {
    int32_t id = id_of(0);
    if (fork() == 0) _exit(XRAY(patch_function)(id) != SUCCESS || runs_original(0));
    int status;
    CHECK(wait(&status) > 0 && status == 0 && runs_original(0));
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){0, 0}) == 0);
    return XRAY(patch_function)(id) != FAILED || !runs_original(0);
}

int main(int count, char **arguments) {
    const char *way = count > 1 ? arguments[1] : "";
    for (int i = 0; i < COUNT; i++) if (runs_original(i)) puts(functions[i].name);
    if (!strcmp(way, "only-list")) return 0;
    if (!strcmp(way, "writable")) return keeps_code_writable();
    if (!strcmp(way, "unreadable")) return survives_unreadable_code();
    if (!strcmp(way, "no-memory")) return fflush(stdout) || says_when_it_cannot_wake();
    if (!strcmp(way, "anonymous")) move_code_to_anonymous_memory();
    CHECK(XRAY(set_handler)(on_exit_) && XRAY(set_handler_arg1)(on_entry));
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, keep_calling, NULL) == 0);
    sigset_t alarm;
    sigemptyset(&alarm), sigaddset(&alarm, SIGALRM), sigprocmask(SIG_BLOCK, &alarm, NULL);
    signal(SIGALRM, call_all);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    for (int round = 0; round < 1200; round++) {
        int chosen = round % COUNT;
        CHECK(XRAY(patch_function)(id_of(chosen)) == SUCCESS);
        entries = exits = 0;
        CHECK(!runs_original(chosen));
        call_all(0);
        CHECK(XRAY(unpatch_function)(id_of(chosen)) == SUCCESS);
        call_all(0);
        CHECK(entries == 2 && exits == 2);
    }
    stop = 1;
    pthread_join(thread, NULL);
    if (!*way) check_mappings();
    CHECK(runs_original(0));
}
