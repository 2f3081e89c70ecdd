// An exception is thrown from a fault in the middle of a block, and others meet exception specifications.
// arch: x86_64
// flags: -fnon-call-exceptions -std=c++14 -Wno-deprecated
// not: clang-lld
// calls: probe=20 cleaned=20 strict=9
#include "case.h"
#include <exception>
#include <signal.h>

struct Fault {};
COUNTED void cleaned(long) {}
struct Guard {
    long value;
    ~Guard() { cleaned(value); }
};

COUNTED long probe(volatile long *where, long x) {
    try {
        Guard guard{x};
        return (x & 2 ? *where * 3 : *where + x) + where[1];
    } catch (Fault) {
        return -x;
    }
}

COUNTED void strict(int kind) throw(int, long) {
    if (kind == 0) throw 1;
    if (kind == 1) throw 2L;
    throw "other";
}

int main() {
    struct sigaction action = {};
    action.sa_handler = [](int) { throw Fault(); };
    action.sa_flags = SA_NODEFER;
    sigaction(SIGSEGV, &action, nullptr);
    long cells[2] = {5, 6};
    for (long i = 0; i < 20; i++) printf("%ld\n", probe(i & 1 ? cells : nullptr, i));
    std::set_unexpected([] { throw 3L; });
    for (int i = 0; i < 9; i++) {
        try {
            strict(i % 3);
        } catch (int code) {
            printf("int %d\n", code);
        } catch (long code) {
            printf("long %ld\n", code);
        }
    }
}
