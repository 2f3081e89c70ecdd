// A little of everything that the C and C++ libraries do: containers, streams, regular expressions, exceptions,
// formatting and mathematics. With THREADS, threads too.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <cxxabi.h>
#include <fnmatch.h>
#include <iomanip>
#include <iostream>
#include <map>
#include <mutex>
#include <regex.h>
#include <sstream>
#include <stdexcept>
#include <thread>
#include <typeinfo>

struct Noisy {
    int id;
    ~Noisy() { std::printf("~%d ", id); }
};

extern "C" __attribute__((noipa)) double step(int operation, double value) {
    Noisy noisy{operation};
    switch (operation) {
    case 0: return std::sin(value);
    case 1: return std::exp(value / 7);
    case 2: return std::log1p(std::fabs(value));
    case 3: return std::pow(std::fabs(value), 1.25);
    case 4: throw std::range_error("four");
    case 5: return std::atan2(value, 3);
    case 6: return std::stod("no number");
    case 7: return std::tgamma(std::fmod(std::fabs(value), 4) + 0.5);
    case 8: return std::strtod("12.625e1", nullptr) + value;
    case 9: return std::cbrt(value) + std::erf(value);
    default: return value + 1;
    }
}

static void text() {
    std::map<std::string, int> words;
    std::istringstream input("the quick brown fox jumps over the lazy dog and the fox 42 times");
    for (std::string word; input >> word;) words[word]++;
    for (auto &[word, count] : words) std::cout << std::setw(8) << word << std::hex << count * 250 << '\n';

    regex_t pattern;
    regmatch_t match[2];
    regcomp(&pattern, "([a-f]+|x{2,3})[0-9]*$", REG_EXTENDED);
    int failed = regexec(&pattern, "zzcafe2024", 2, match, 0);
    std::printf("%d %d %d\n", failed, (int)match[1].rm_so, fnmatch("*.[ch]pp", "workload.cpp", 0));

    char date[80];
    std::time_t moment = 1234567890;
    std::strftime(date, sizeof date, "%a %d %b %Y %H:%M:%S %j", std::gmtime(&moment));
    std::printf("%s|%-6x|%+08.3f|%c|%llu|%e\n", date, 255, 3.14159, 'z', 1ULL << 60, 6.02e23);
    std::puts(abi::__cxa_demangle(typeid(words).name(), nullptr, nullptr, nullptr));
}

int main() {
    double value = 0.5;
    for (int round = 0; round < 36; round++) {
        try {
            value = step(round % 12, value);
            std::cout << value << '\n';
        } catch (const std::exception &error) {
            std::cout << error.what() << '\n';
        }
    }
    text();
    int numbers[200];
    for (int &number : numbers) number = std::rand() % 1000;
    std::qsort(numbers, 200, sizeof(int), [](const void *a, const void *b) { return *(int *)a - *(int *)b; });
    std::printf("%d %d\n", numbers[0], numbers[199]);
#ifdef THREADS
    std::mutex mutex;
    long total = 0;
    auto work = [&] {
        for (int round = 0; round < 2000; round++) {
            std::lock_guard<std::mutex> guard(mutex);
            total += std::to_string(round).size();
        }
    };
    std::thread one(work), two(work);
    one.join();
    two.join();
    std::printf("%ld\n", total);
#endif
}
