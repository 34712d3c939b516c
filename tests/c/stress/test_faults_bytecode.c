/* A sweep of faults over an import that misses the cache of bytecode, and one that hits it. */
#include <time.h>

#include "sweep.h"

static const char *python = TEST_GUESTS "/python";

static void a_miss_and_a_hit(ortet_runtime *runtime) {
    static long plays;
    char source[1024];
    (void)snprintf(source, sizeof source, "x = 42 # %0600ld %020ld", ++plays, (long)time(NULL));
    ortet_sandbox *box = new_sandbox(runtime, NULL);
    OK(ortet_files_write(ortet_sandbox_files(box), "first.py", ortet_text(source), ERR));
    OK(ortet_files_write(ortet_sandbox_files(box), "second.py", ortet_text(source), ERR));
    try_code(box, "python", "import first, second; first.x + second.x", "84");
    DO(ortet_sandbox_free(box));
}

SWEEP(a_miss_and_a_hit, python)

int main(void) {
    prepare_sweeps();
    const struct CMUnitTest tests[] = {cmocka_unit_test(faults_in_a_miss_and_a_hit)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
