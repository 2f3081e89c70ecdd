// 64 threads that all compress at once, so that they all count at once.
#include <pthread.h>
#include <stdlib.h>
#include <zlib.h>

enum { THREADS = 64, SIZE = 1 << 18, ROUNDS = 2 };

static void *work(void *seed) {
    unsigned char *text = malloc(SIZE), *packed = malloc(2 * SIZE);
    unsigned state = (unsigned long)seed;
    for (int i = 0; i < SIZE; i++) {
        state = state * 1103515245 + 12345;
        text[i] = 'a' + (state >> 28);
    }
    for (int round = 0; round < ROUNDS; round++) {
        uLongf size = 2 * SIZE;
        compress2(packed, &size, text, SIZE, 6);
    }
    return NULL;
}

int main(void) {
    pthread_t threads[THREADS];
    for (long i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, work, (void *)i);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
}
