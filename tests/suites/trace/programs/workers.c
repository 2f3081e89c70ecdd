// Two threads sort numbers, in about as many calls as the argument says, and then the first one sleeps.
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#define COUNT 100
#define CALLS_PER_BATCH 1000

static long batches;

static int compare(int one, int other) { return one - other; }

static void swap(int *one, int *other) {
    int kept = *one;
    *one = *other;
    *other = kept;
}

static int partition(int *numbers, int count) {
    int below = 0;
    for (int i = 0; i < count - 1; i++)
        if (compare(numbers[i], numbers[count - 1]) < 0) swap(&numbers[i], &numbers[below++]);
    swap(&numbers[below], &numbers[count - 1]);
    return below;
}

static void sort(int *numbers, int count) {
    int pivot = partition(numbers, count);
    if (pivot > 1) sort(numbers, pivot);
    if (count - pivot > 2) sort(numbers + pivot + 1, count - pivot - 1);
}

static void fill(int *numbers, unsigned seed) {
    for (int i = 0; i < COUNT; i++) numbers[i] = rand_r(&seed);
}

static void *work(void *unused) {
    for (long batch = 0; batch < batches; batch++) {
        int numbers[COUNT];
        fill(numbers, batch);
        sort(numbers, COUNT);
    }
    return unused;
}

static void nap(void) { usleep(20000); }

int main(int count, char **arguments) {
    batches = atol(arguments[1]) / 2 / CALLS_PER_BATCH;
    pthread_t other;
    pthread_create(&other, NULL, work, NULL);
    work(NULL);
    pthread_join(other, NULL);
    nap();
}
