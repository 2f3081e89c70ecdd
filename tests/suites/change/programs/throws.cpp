#include <cstdio>
#include <stdexcept>

struct Guard {
    ~Guard() { std::puts("unwound"); }
};

namespace parser {
__attribute__((noipa)) int parse(int depth) {
    Guard guard;
    if (depth == 0) throw std::runtime_error("deep");
    return depth < 0 ? 7 : parse(depth - 1) + 1;
}
}

extern "C" {
static __attribute__((noinline, noclone)) int negate(int value) { return -value; }

int run(const char *scene) {
    for (int depth : {1, -1}) {
        try {
            std::printf("%d\n", negate(parser::parse(depth) + *scene));
        } catch (const std::exception &error) {
            std::printf("caught %s\n", error.what());
        }
    }
    return 0;
}
}
