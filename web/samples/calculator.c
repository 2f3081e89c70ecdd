// The page's sample: a small calculator that has one of everything the views show. It has a table of function
// pointers, imports, constructors and a destructor, a jump table, recursion, hot loops and code that never runs.

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KEPT __attribute__((noinline))
#define COUNT(array) (sizeof(array) / sizeof(*(array)))
#define SIEVE_SIZE 20000

static unsigned char *composite;
static const char *cursor;
static int evaluated;

__attribute__((constructor(101))) static void allocate_sieve(void) { composite = calloc(SIEVE_SIZE, 1); }

__attribute__((constructor(102))) static void fill_sieve(void) {
    for (int factor = 2; factor * factor < SIEVE_SIZE; factor++)
        if (!composite[factor])
            for (int multiple = factor * factor; multiple < SIEVE_SIZE; multiple += factor) composite[multiple] = 1;
}

__attribute__((destructor)) static void say_goodbye(void) {
    printf("%d expressions\n", evaluated);
    free(composite);
}

KEPT _Noreturn static void give_up(const char *why) {
    fprintf(stderr, "%s at \"%s\"\n", why, cursor);
    exit(1);
}

KEPT static long count_primes(long limit) {
    if (limit > SIEVE_SIZE) give_up("too large");
    long primes = 0;
    for (long number = 2; number < limit; number++) primes += !composite[number];
    return primes;
}

KEPT static long fibonacci(long index) { return index < 2 ? index : fibonacci(index - 1) + fibonacci(index - 2); }

KEPT static long collatz_steps(long number) {
    long steps = 0;
    for (; number > 1; steps++) number = number % 2 ? 3 * number + 1 : number / 2;
    return steps;
}

KEPT static long longest_collatz(long limit) {
    long longest = 0;
    for (long start = 1; start < limit; start++) {
        long steps = collatz_steps(start);
        if (steps > longest) longest = steps;
    }
    return longest;
}

KEPT static long factorial(long number) { return number < 2 ? 1 : number * factorial(number - 1); }

static const struct builtin {
    const char *name;
    long (*apply)(long);
} builtins[] = {
    {"primes", count_primes}, {"fibonacci", fibonacci}, {"collatz", longest_collatz},
    {"factorial", factorial}, {"abs", labs},
};

KEPT static long apply_operator(char symbol, long left, long right) {
    if ((symbol == '/' || symbol == '%') && right == 0) give_up("division by zero");
    switch (symbol) {
    case '%': return left % right;
    case '&': return left & right;
    case '*': return left * right;
    case '+': return left + right;
    case '-': return left - right;
    case '/': return left / right;
    case '<': return left < right;
    case '=': return left == right;
    case '>': return left > right;
    default: give_up("unknown operator");
    }
}

static long parse_expression(int binding);

KEPT static long parse_operand(void) {
    if (isdigit((unsigned char)*cursor)) return strtol(cursor, (char **)&cursor, 10);
    if (*cursor == '(') {
        cursor++;
        long value = parse_expression(1);
        if (*cursor != ')') give_up("missing bracket");
        cursor++;
        return value;
    }
    for (const struct builtin *builtin = builtins; builtin < builtins + COUNT(builtins); builtin++) {
        size_t length = strlen(builtin->name);
        if (strncmp(cursor, builtin->name, length) == 0) {
            cursor += length;
            return builtin->apply(parse_operand());
        }
    }
    give_up("unknown name");
}

KEPT static int binding_of(char symbol) {
    if (symbol == 0 || symbol == ')') return 0;
    return strchr("*/%", symbol) ? 3 : strchr("+-", symbol) ? 2 : 1;
}

KEPT static long parse_expression(int binding) {
    long value = parse_operand();
    while (binding_of(*cursor) >= binding) {
        char symbol = *cursor++;
        value = apply_operator(symbol, value, parse_expression(binding_of(symbol) + 1));
    }
    return value;
}

KEPT static void evaluate(const char *expression) {
    cursor = expression;
    printf("%s = %ld\n", expression, parse_expression(1));
    evaluated++;
}

int main(int argc, char **argv) {
    static const char *const examples[] = {"1+2*3", "primes(10000)", "fibonacci(20)%1000", "abs(7-collatz(3000))/2"};
    for (int index = 1; index < argc; index++) evaluate(argv[index]);
    if (argc == 1)
        for (size_t index = 0; index < COUNT(examples); index++) evaluate(examples[index]);
    return 0;
}
