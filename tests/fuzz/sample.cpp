// A little of everything that the readers meet: exceptions, a jump table, virtual calls, threads, longjmp and TLS.
#include <csetjmp>
#include <pthread.h>

#define KEPT __attribute__((noipa))

struct Shape {
    virtual int sides() const = 0;
};
struct Square : Shape {
    int sides() const override { return 4; }
};
struct Guard {
    KEPT ~Guard() {}
};

static std::jmp_buf landing;
static thread_local int seen;

KEPT int depth(int n) { return n ? depth(n - 1) ^ depth(0) ^ seen++ : 0; }
KEPT int tail(int n) { return depth(n); }
KEPT void leave() { std::longjmp(landing, 1); }

KEPT int choose(int way, const Shape &shape) {
    Guard guard;
    switch (way) {
    case 0: return shape.sides();
    case 1: return tail(3);
    case 2: throw way;
    case 3: throw 'c';
    case 4: return seen * 3;
    case 5: return depth(1) + 7;
    default: return -1;
    }
}

KEPT void *work(void *) {
    for (int way = 0; way < 7; way++) {
        try {
            choose(way, Square());
        } catch (int) {
            seen++;
        } catch (...) {
        }
    }
    return nullptr;
}

int main() {
    pthread_t thread;
    if (!setjmp(landing)) leave();
    pthread_create(&thread, nullptr, work, nullptr);
    work(nullptr);
    return pthread_join(thread, nullptr);
}
