/* The entry points by which libFuzzer drives a target. */
#include <stdio.h>
#include <sys/stat.h>

#include "harness.h"

int LLVMFuzzerInitialize(const int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *other,
                                 size_t other_size, uint8_t *out, size_t most, unsigned seed);
byte_mutator LLVMFuzzerMutate;

/* If the last argument is a corpus, the seeds are written there. */
int LLVMFuzzerInitialize(const int *count, char ***arguments) {
    const char *corpus = (*arguments)[*count - 1];
    struct stat info;
    (void)setenv("CMOCKA_TEST_ABORT", "1", 1);
    fuzz_set_up();
    for (size_t i = 0; i < seed_count && !stat(corpus, &info) && S_ISDIR(info.st_mode); i++) {
        char name[32];
        (void)snprintf(name, sizeof name, "seed-%zu", i);
        write_host_file(path_in(corpus, name), buffer_span(&seeds[i]));
    }
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    (void)fuzz_one((ortet_span){(const char *)data, size});
    return 0;
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *other,
                                 size_t other_size, uint8_t *out, size_t most, unsigned seed) {
    buffer mutant = mutant_of((ortet_span){(const char *)data, size},
                              (ortet_span){(const char *)other, other_size}, LLVMFuzzerMutate,
                              &(uint64_t){seed});
    size_t length = mutant.length < most ? mutant.length : most;
    memcpy(out, buffer_span(&mutant).data, length);
    ortet__buffer_free(&mutant);
    return length;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed) {
    const buffer *donor = &seeds[seed / 2 % seed_count];
    return LLVMFuzzerCustomCrossOver(data, size, seed % 2 ? data : (const uint8_t *)donor->data,
                                     seed % 2 ? size : donor->length, data, most, seed);
}
