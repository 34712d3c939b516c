/* What the files of the `ortet` program share. It uses the public API only. */
#ifndef ORTET_CLI_H
#define ORTET_CLI_H

#include <ortet.h>

/* Any other status is the guest's. */
enum { EXIT_USAGE = 2, EXIT_FAULT = 125 };

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define PRINTF_LIKE(at) __attribute__((format(printf, at, (at) + 1)))

/* ---- Commands. `argv[0]` is the command's name. Each returns the exit status. */

int command_run(int argc, char **argv);
int command_guests(int argc, char **argv);
int command_check(int argc, char **argv);
int command_bundle(int argc, char **argv);

/* ---- output.c */

/* Writes text that came from a guest. On a terminal, control bytes and broken UTF-8 are escaped. */
void output_write(ortet_stream stream, ortet_span data);

/* Ends both streams. Returns `status`, or EXIT_FAULT if standard output could not be written. */
int output_finish(int status);

/* Prints "ortet: " and a line on standard error. The `fail` forms also return the exit status. */
PRINTF_LIKE(1) void notice(const char *format, ...);
PRINTF_LIKE(2) int fail(int status, const char *format, ...);
int fail_with(const ortet_error *err);

/* These end the program if there is no memory. */
void *resize(void *block, size_t size);
PRINTF_LIKE(1) char *format_new(const char *format, ...);

/* ---- options.c: each returns false after saying what is wrong with `option`. */

bool parse_duration(double *out, const char *option, const char *text);
bool parse_size(uint64_t *out, const char *option, const char *text);
bool parse_count(uint64_t *out, const char *option, const char *text, uint64_t lowest,
                 uint64_t highest);

bool is_help(const char *word);

/* ---- source.c */

/* Reads a program from a file, or from standard input for "-", and converts it to UTF-8. The
 * caller frees `out->data` with free(). Returns 0, or an exit status after saying why. */
int source_read(ortet_buffer *out, const char *path);

/* The language by the file's name, which may be NULL, or else by the first line; else Python. */
const char *source_language(const ortet_runtime *runtime, const char *path, ortet_span code);

/* ---- displays.c */

/* Saves a run's pictures and documents in `folder`, named after `path`, and prints plain text if
 * `print_text` is set. Returns false after saying what could not be saved. */
bool displays_show(const ortet_value *displays, const char *folder, const char *path,
                   bool print_text);

/* ---- json.c */

ortet_status json_print_result(const ortet_result *result, ortet_error *err);

#endif
