#include <cstdio>
#include <stdexcept>

struct Witness {
    const char *name;
    explicit Witness(const char *name) : name(name) { std::printf("%s begins\n", name); }
    ~Witness() { std::printf("%s ends\n", name); }
};

static Witness global("object");

extern "C" {
int real_parse(int);

int my_parse(int depth) {
    Witness local("wrapper");
    try {
        return real_parse(depth);
    } catch (const std::runtime_error &) {
        std::puts("seen");
        throw;
    }
}

int my_negate(int) { throw std::runtime_error("new"); }
}
