/* A library that counter.c needs. */
__attribute__((visibility("default"))) int helper_twice(int number) {
    return 2 * number;
}
