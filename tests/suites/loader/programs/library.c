// Uses no C library, so that it can be built for any machine.

#ifndef ANSWER
#define ANSWER 40
#endif

int two = 2;
int first(void) { return ANSWER; }
int second(void) { return two; }
int (*volatile table[])(void) = {first, second};
int answer(void) { return table[0]() + table[1](); }
