/* Sweeps of faults over /proc, the CPU clocks and mapped files. */
#include "sweep.h"

static const char *python = TEST_GUESTS "/python";

static void proc_and_mappings(ortet_runtime *runtime) {
    ortet_sandbox *box = new_sandbox(runtime, NULL), *child = NULL;
    try_code(box, "python",
             "import mmap, os, time\n"
             "kept = open('/proc/self/stat'); os.listdir('/proc/self/fd'); time.process_time()\n"
             "fd = os.open('f', os.O_RDWR | os.O_CREAT); os.ftruncate(fd, 20000)\n"
             "mapped = mmap.mmap(fd, 0); mapped[16383:16385] = b'ab'; 1",
             "1");
    TRY(ortet_sandbox_fork(&child, box, NULL, ERR));
    try_code(child, "python", "kept.read(11), os.pread(fd, 2, 16383)", "('2 (python3)', b'ab')");
    DO(ortet_sandbox_free(child));
    DO(ortet_sandbox_free(box));
}

SWEEP(proc_and_mappings, python)

int main(void) {
    prepare_sweeps();
    const struct CMUnitTest tests[] = {cmocka_unit_test(faults_in_proc_and_mappings)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
