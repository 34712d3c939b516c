/* What the files of the `ortet` program share. It uses the public API only. */
#ifndef ORTET_CLI_H
#define ORTET_CLI_H

#include <getopt.h>
#include <ortet.h>
#include <sys/stat.h>

/* Any other status is the guest's. */
enum { EXIT_USAGE = 2, EXIT_FAULT = 125 };

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define PRINTF_LIKE(at) __attribute__((format(printf, at, (at) + 1)))

/* ---- commands/: `argv[0]` is the command's name. Each returns the exit status. */

int command_run(int argc, char **argv);
int command_repl(int argc, char **argv);
int command_replay(int argc, char **argv);
int command_inspect(int argc, char **argv);
int command_wasm(int argc, char **argv);
int command_install(int argc, char **argv);
int command_guests(int argc, char **argv);
int command_check(int argc, char **argv);
int command_bundle(int argc, char **argv);

/* ---- report/output.c */

/* Writes text that came from a guest. On a terminal, control bytes and broken UTF-8 are escaped. */
void output_write(ortet_stream stream, ortet_span data);

/* The same, adding a line end to text that lacks one. */
void output_line(ortet_stream stream, ortet_span text);

/* Ends the line on each stream that is in the middle of one. */
void output_end_line(void);

/* The user has typed a line, so a terminal is at the start of the next. */
void output_note_echo(void);

/* Formats for standard output, with the same escapes. */
PRINTF_LIKE(1) void output_format(const char *format, ...);

/* True once there is no use in going on: a stream takes no more, or an ending has been put off. */
bool output_is_over(void);

/* Ends both streams. Returns `status`, or EXIT_FAULT if one could not be written. */
int output_finish(int status);

/* Prints "ortet: " and a line on standard error. The `fail` forms also return the exit status. */
PRINTF_LIKE(1) void notice(const char *format, ...);
PRINTF_LIKE(2) int fail(int status, const char *format, ...);
int fail_with(const ortet_error *err);

_Noreturn void out_of_memory(void);

/* These end the program if there is no memory. */
void *resize(void *block, size_t size);
PRINTF_LIKE(1) char *format_new(const char *format, ...);

/* ---- terminal/endings.c */

/* Does nothing if the signal is ignored, as in a background job, or is caught already. */
void catch_signal(int number, void (*handler)(int), int flags);

/* Makes a write past `ulimit -f` an error like any other. */
void outlive_file_size_limit(void);

/* From now on a closed pipe, a hang-up or a first SIGTERM is only noted. take_ending ends the
 * program by that signal, if one came. */
void put_off_endings(void);
bool has_ending(void);
void take_ending(void);

/* ---- setup/options.c */

/* Stores the value of the option `name` in `to`. False after saying what is wrong with it. */
typedef bool option_taker(void *to, const char *name, char *value);

/* Each command has a table of these. Its last row, WORDS, takes the words that are no options. */
typedef struct option_row {
    const char *name; /* with its dashes */
    char letter;      /* 0 if it has no short form */
    int has_value;    /* as for getopt_long */
    option_taker *take;
    void *to;
} option_row;

// clang-format off
#define FLAG(name, letter, to) {name, letter, no_argument, take_flag, to}
#define OPTION(name, letter, take, to) {name, letter, required_argument, take, to}
#define WORDS(take, to) {NULL, 0, required_argument, take, to}

option_taker take_flag;      /* to a bool */
option_taker take_text;      /* to a const char * */
option_taker take_path;      /* likewise, and it may not be empty */
option_taker take_only_word; /* likewise, unless that has been set */
option_taker take_item;      /* to a list value, which list_free frees */
option_taker take_duration;  /* to a double */
option_taker take_size;      /* to a uint64_t */
// clang-format on

void list_add(ortet_value *list, ortet_value item);
void list_free(ortet_value *list);

/* Both are false after saying what is wrong. */
bool is_accepted(ortet_status status, const ortet_error *err);
bool parse_count(uint64_t *out, const char *name, const char *text, uint64_t lowest,
                 uint64_t highest);

bool is_help(const char *word);

/* Takes the next option or word. Returns 1, or 0 after the last, or -1 after saying what is wrong.
 */
int take_option(int argc, char **argv, const option_row *rows);

/* Takes them all. */
bool take_options(int argc, char **argv, const option_row *rows);

/* ---- setup/setup.c: the options of every command that makes or loads a sandbox. */

/* These store to a whole `setup`. */
option_taker take_variable, take_seed, take_mount, take_package, take_fuel, take_processes,
    take_key, take_registry;

// clang-format off
#define LIMIT_OPTIONS(to)                                             \
    OPTION("--timeout", 0, take_duration, &(to)->limits.timeout),     \
    OPTION("--cpu", 0, take_duration, &(to)->limits.cpu),             \
    OPTION("--memory", 0, take_size, &(to)->limits.memory),           \
    OPTION("--output", 0, take_size, &(to)->limits.output),           \
    OPTION("--disk", 0, take_size, &(to)->limits.disk),               \
    OPTION("--fuel", 0, take_fuel, to),                               \
    OPTION("--processes", 0, take_processes, to)
#define GUEST_OPTIONS(to)                                             \
    FLAG("--portable", 0, &(to)->portable),                           \
    FLAG("--embedded-guests", 0, &(to)->embedded_guests)
#define ACCESS_OPTIONS(to)                                            \
    OPTION("--env", 'e', take_variable, to),                          \
    OPTION("--seed", 0, take_seed, to),                               \
    OPTION("--mount", 0, take_mount, to),                             \
    OPTION("--store", 0, take_path, &(to)->store),                    \
    OPTION("--store-read", 0, take_item, &(to)->readable),            \
    OPTION("--store-write", 0, take_item, &(to)->writable)
#define STORE_OPTIONS_HELP                                                                 \
    "      --store PLACE   an object store: a folder, or the URL of an S3 bucket\n"        \
    "      --store-read PREFIX, --store-write PREFIX\n"                                    \
    "                      with either, only the keys that start with these are granted\n"
#define SANDBOX_OPTIONS(to)                                           \
    LIMIT_OPTIONS(to), GUEST_OPTIONS(to), ACCESS_OPTIONS(to),         \
    OPTION("--key-file", 0, take_key, to),                            \
    OPTION("--package", 0, take_package, to),                         \
    OPTION("--registry", 0, take_registry, to),                       \
    FLAG("--registries", 0, &(to)->all_registries),                   \
    OPTION("--policy", 0, take_path, &(to)->policy),                  \
    OPTION("--audit", 0, take_path, &(to)->audit),                    \
    OPTION("--record", 0, take_path, &(to)->record),                  \
    OPTION("--session", 0, take_path, &(to)->session)
// clang-format on

extern const char sandbox_options_help[];

/* Each array has room for every word of the command line. */
typedef struct setup {
    ortet_limits limits;
    uint64_t seed;
    bool seeded, portable, embedded_guests;
    ortet_value *env;
    ortet_mount *mounts;
    const char **packages;
    uint32_t env_count, mount_count, package_count;
    const char *policy, *audit, *record, *session;
    ortet_value registries[2]; /* lists for pypi and npm */
    bool all_registries;
    ortet_buffer key;
    const char *store;
    ortet_value readable, writable; /* lists of its prefixes */
} setup;

setup setup_new(int argc);
void setup_free(setup *self);

ortet_load_options setup_load_options(const setup *self);

/* A sandbox's options, and what they point to. It must not move. */
typedef struct granted {
    ortet_options options;
    ortet_value env;
} granted;

/* Returns 0, or an exit status after saying why. Call granted_free whatever it returns. */
int setup_grant(granted *out, const setup *self);
void granted_free(granted *self);

/* A new sandbox, or a fork of `from`. Returns 0, or an exit status after saying why. */
int setup_sandbox(ortet_sandbox **out, const setup *self, ortet_runtime *runtime,
                  ortet_snapshot *from);

/* ---- setup/session.c: each function returns 0, or an exit status after saying why. */

/* A snapshot file that one command at a time may load and save again. */
typedef struct session {
    char *path, *lock_path;
    int lock;
    struct stat found; /* the file as it was loaded; zeros if there was none */
} session;

/* The sandbox that the options ask for. With --session it waits for other commands that use the
 * file, and sets `self->path`. Call session_close whatever it returns. */
int session_sandbox(ortet_sandbox **out, session *self, const setup *settings,
                    ortet_runtime *runtime);
int session_save(session *self, const setup *settings, ortet_snapshot *state);
void session_close(session *self);

/* Saves to a file that this command has not opened; session_holds tells whether it has. */
int session_save_as(const char *path, const setup *settings, ortet_snapshot *state);
bool session_holds(const session *self, const char *path);

bool is_same_file(const struct stat *a, const struct stat *b);

/* ---- terminal/drive.c */

/* Runs a request to its end, passing on output, standard input and Ctrl-C. */
ortet_status drive(ortet_result **out, ortet_sandbox *box, const ortet_request *request,
                   ortet_error *err);

/* Waits up to `wait` seconds for standard input. If some `*came`, a `*length` of 0 is its end. */
ortet_status read_input(bool *came, char *to, size_t *length, double wait, ortet_error *err);

/* From now on no Ctrl-C ends the program. take_ctrl_c tells whether one came, and forgets it. */
void outlive_ctrl_c(void);
bool take_ctrl_c(void);
bool has_ctrl_c(void); /* and leaves it to be taken */

/* Says on standard error how a run failed, if it did. */
void report_failure(const ortet_result *result);

/* Says so if some output was dropped, and returns whether it was. `is_shown_whole` means that the
 * streams were passed on whatever their length. */
bool report_dropped(const ortet_result *result, bool is_shown_whole);

/* Only --output cuts what is streamed. */
static inline bool streams_all(const setup *settings) {
    return !settings->limits.output;
}

/* Reports as above, for a run that was streamed or else printed as JSON, and returns its exit
 * status. A run whose output was cut by a limit that the user did not choose is no success. */
int status_of_run(const ortet_result *result, const setup *settings, bool is_json);

/* ---- setup/source.c */

/* Reads a file as it is, and otherwise like source_read. */
int file_read(ortet_buffer *out, const char *path);

/* Reads a program from a file, or from standard input for "-", and converts it to UTF-8. The
 * caller frees `out->data` with free(). Returns 0, or an exit status after saying why. */
int source_read(ortet_buffer *out, const char *path);

/* The language by the file's name, which may be NULL, or else by the first line; else Python. */
const char *source_language(const ortet_runtime *runtime, const char *path, ortet_span code);

/* The language that a word such as "py" or "bash" stands for; else the word. */
const char *language_named(const ortet_runtime *runtime, const char *word);

/* ---- terminal/unfinished.c */

bool is_unfinished(ortet_runtime *runtime, const char *language, const char *text);

/* ---- terminal/editor.c */

void editor_open(void);
void editor_close(void);

/* A line without its end, to be freed; NULL at the end of the input, or after Ctrl-C. */
char *editor_read(const char *prompt);

/* ---- report/page.c */

typedef struct page page;

page *page_new(void);
void page_add(page *self, const ortet_replayed *run);

/* To standard output if `path` is NULL. Returns 0, or an exit status after saying why. */
int page_write(page *self, const char *path, const char *title, const char *warning);
void page_free(page *self);

/* ---- report/displays.c */

/* True if the last display is the run's value, whose text is `text`. */
bool displays_end_with(const ortet_value *displays, ortet_span text);

/* Prints the run's last expression, unless the last display has shown it. Returns false after
 * saying that it was cut. */
bool show_value(const ortet_result *result);

/* Saves a run's pictures and documents in `folder`, if there is one, named after `path`, and
 * prints plain text if `print_text` is set. Returns false after saying what could not be saved. */
bool displays_show(const ortet_value *displays, const char *folder, const char *path,
                   bool print_text);

/* ---- report/files.c: as in session.c. */

typedef struct listed_file {
    char *path, *link; /* the target of a link, which is not followed; else NULL */
    ortet_file_info info;
} listed_file;

typedef struct file_list {
    listed_file *items; /* in order of path */
    size_t count;
    size_t prefix; /* bytes of each path that name the listed folder */
} file_list;

/* All that is under `folder`. Call files_free whatever it returns. */
int files_list(file_list *out, ortet_files *files, const char *folder);
void files_free(file_list *list);

/* `stored` is the number of bytes that the files take in their sandbox. */
int files_extract(const file_list *list, ortet_files *files, const char *folder, uint64_t stored);

/* ---- report/json.c */

/* One object on a line. `before`, which may be NULL, is a map of further fields. Both return 0, or
 * an exit status after saying why. */
int json_print_result(const ortet_result *result, const ortet_value *before);
int json_print(const ortet_value *value);

ortet_value value_of_bool(bool value);
ortet_value value_of_int(int64_t value);
ortet_value value_of_span(ortet_span text);

/* `count` is that of keys and values together. */
ortet_value value_of_pairs(const ortet_value *items, size_t count);

#endif
