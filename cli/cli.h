/* What the files of the `ortet` program share. It uses the public API only.
 *
 * The program carries out one command on one thread, and ends. So its options are global, what is
 * needed until the end is not freed, and a failure ends it on the spot unless there is work left to
 * save. Functions that may instead go on return 0, or an exit status after saying why. */
#ifndef ORTET_CLI_H
#define ORTET_CLI_H

#include <getopt.h>
#include <ortet.h>
#include <stdio.h>
#include <sys/stat.h>

/* Any other status is the guest's. */
enum { EXIT_USAGE = 2, EXIT_FAULT = 125 };

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define PRINTF_LIKE(at) __attribute__((format(printf, at, (at) + 1)))

/* ---- main.c */

/* Lets go of the session, and finishes the output. */
_Noreturn void end_program(int status);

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

/* Prints "ortet: " and a line on standard error. `fail` also returns the exit status, and `quit`
 * ends the program with it. */
PRINTF_LIKE(1) void notice(const char *format, ...);
PRINTF_LIKE(2) int fail(int status, const char *format, ...);
PRINTF_LIKE(2) _Noreturn void quit(int status, const char *format, ...);

/* The library's functions are given `last_error`. If one fails, these say why: `told` returns the
 * exit status that fits, or else 0, and `must` ends the program. */
extern ortet_error last_error;
int told(ortet_status status);
void must(ortet_status status);

_Noreturn void out_of_memory(void);

/* These end the program if there is no memory. */
void *resize(void *block, size_t size);
PRINTF_LIKE(1) char *format_new(const char *format, ...);

static inline ortet_span span_of(ortet_buffer bytes) {
    return (ortet_span){bytes.data, bytes.length};
}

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

/* Each command has a table of these. Its last row, WORDS, takes the words that are no options. */
typedef struct option_row option_row;
typedef void option_taker(const option_row *row, char *value);
struct option_row {
    const char *name; /* with its dashes */
    char letter;      /* 0 if it has no short form */
    int has_value;    /* as for getopt_long */
    option_taker *take;
    void *to;
};

// clang-format off
#define FLAG(name, letter, to) {name, letter, no_argument, take_flag, to}
#define OPTION(name, letter, take, to) {name, letter, required_argument, take, to}
#define HELP(text) {"--help", 'h', no_argument, take_help, (void *)(text)}
#define WORDS(take, to) {NULL, 0, required_argument, take, to}

option_taker take_flag;      /* to a bool */
option_taker take_text;      /* to a const char * */
option_taker take_path;      /* likewise, and it may not be empty */
option_taker take_only_word; /* likewise, unless that has been set */
option_taker take_item;      /* to a list value */
option_taker take_duration;  /* to a double */
option_taker take_size;      /* to a uint64_t */
option_taker take_help;      /* the program prints the text and ends, once all options are right */
// clang-format on

uint64_t parse_count(const char *name, const char *text, uint64_t lowest, uint64_t highest);
bool is_help(const char *word);

/* Takes the next option or word, and is false after the last; or takes them all. */
bool take_option(int argc, char **argv, const option_row *rows);
void take_options(int argc, char **argv, const option_row *rows);

/* ---- setup/setup.c: the options of every command that makes or loads a sandbox. */

extern struct setup {
    ortet_options options;
    ortet_limits limits;
    uint64_t seed;
    ortet_value env;
    const ortet_mount **mounts; /* these two have room for every word of the command line */
    const char **packages;
    bool embedded_guests, all_registries;
    const char *policy, *audit, *session, *store;
    ortet_value registries[2];      /* lists for pypi and npm */
    ortet_value readable, writable; /* lists of the store's prefixes */
    ortet_span key;
} setup;

option_taker take_variable, take_seed, take_mount, take_package, take_fuel, take_processes,
    take_key, take_registry;

// clang-format off
#define LIMIT_OPTIONS                                             \
    OPTION("--timeout", 0, take_duration, &setup.limits.timeout), \
    OPTION("--cpu", 0, take_duration, &setup.limits.cpu),         \
    OPTION("--memory", 0, take_size, &setup.limits.memory),       \
    OPTION("--output", 0, take_size, &setup.limits.output),       \
    OPTION("--disk", 0, take_size, &setup.limits.disk),           \
    OPTION("--fuel", 0, take_fuel, NULL),                         \
    OPTION("--processes", 0, take_processes, NULL)
#define GUEST_OPTIONS                                             \
    FLAG("--portable", 0, &setup.options.portable_record),        \
    FLAG("--embedded-guests", 0, &setup.embedded_guests)
#define ACCESS_OPTIONS                                            \
    OPTION("--env", 'e', take_variable, NULL),                    \
    OPTION("--seed", 0, take_seed, NULL),                         \
    OPTION("--mount", 0, take_mount, NULL),                       \
    OPTION("--store", 0, take_path, &setup.store),                \
    OPTION("--store-read", 0, take_item, &setup.readable),        \
    OPTION("--store-write", 0, take_item, &setup.writable)
#define STORE_OPTIONS_HELP                                                                 \
    "      --store PLACE   an object store: a folder, or the URL of an S3 bucket\n"        \
    "      --store-read PREFIX, --store-write PREFIX\n"                                    \
    "                      with either, only the keys that start with these are granted\n"
#define SANDBOX_OPTIONS                                           \
    LIMIT_OPTIONS, GUEST_OPTIONS, ACCESS_OPTIONS,                 \
    OPTION("--key-file", 0, take_key, &setup.key),                \
    OPTION("--package", 0, take_package, NULL),                   \
    OPTION("--registry", 0, take_registry, NULL),                 \
    FLAG("--registries", 0, &setup.all_registries),               \
    OPTION("--policy", 0, take_path, &setup.policy),              \
    OPTION("--audit", 0, take_path, &setup.audit),                \
    OPTION("--record", 0, take_path, &setup.options.record),      \
    OPTION("--session", 0, take_path, &setup.session)
// clang-format on

extern const char sandbox_options_help[];

void setup_start(int argc);
void setup_mount(ortet_mount mount);
ortet_load_options setup_load_options(void);

/* Adds the grants and the store to `setup.options`, once the command line has been read. */
void setup_grant(void);

ortet_runtime *new_runtime(const ortet_runtime_options *options);

/* Loads a snapshot, and forks it with `setup.options`. */
ortet_status setup_load(ortet_sandbox **out, ortet_runtime *runtime, const char *path);

/* ---- setup/session.c: snapshot files that one command at a time may load and save again. */

/* The sandbox that the options ask for. With --session it first waits for other commands that use
 * the file, which this one then holds until it ends. */
ortet_sandbox *session_sandbox(ortet_runtime *runtime);
void session_end(void);

/* To that file, or to any other. */
int session_save(const char *path, ortet_snapshot *state);
int session_save_sandbox(const char *path, ortet_sandbox *box);

/* Whether both lead to one file. The first may be NULL. */
bool is_same_path(const char *path, const char *other);

/* ---- terminal/drive.c */

/* Runs a request to its end, passing on output, standard input and Ctrl-C. */
ortet_status drive(ortet_result **out, ortet_sandbox *box, const ortet_request *request);

/* Waits up to `wait` seconds for standard input. If some `*came`, a `*length` of 0 is its end. */
ortet_status read_input(bool *came, char *to, size_t *length, double wait);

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
static inline bool streams_all(void) {
    return !setup.limits.output;
}

/* Reports as above, for a run that was streamed or else printed as JSON, and returns its exit
 * status. A run whose output was cut by a limit that the user did not choose is no success. */
int status_of_run(const ortet_result *result, bool is_json);

/* ---- setup/source.c */

/* A file, or standard input for "-": as it is, or as a program, which is converted to UTF-8. */
ortet_span file_read(const char *path);
ortet_span source_read(const char *path);

/* What follows the last slash. */
const char *file_name(const char *path);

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

/* Once, and to standard output if `path` is NULL. */
void page_write(page *self, const char *path, const char *title, const char *warning);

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

/* ---- report/files.c */

typedef struct listed_file {
    char *path, *link; /* the target of a link, which is not followed; else NULL */
    ortet_file_info info;
} listed_file;

typedef struct file_list {
    listed_file *items; /* in order of path */
    size_t count;
    size_t prefix; /* bytes of each path that name the listed folder */
} file_list;

/* All that is under `folder`. */
file_list files_list(ortet_files *files, const char *folder);

/* `stored` is the number of bytes that the files take in their sandbox. */
void files_extract(const file_list *list, ortet_files *files, const char *folder, uint64_t stored);

/* `file` may be NULL, as from a failed fopen. False with the cause in errno. */
bool write_and_close(FILE *file, ortet_span data);

/* ---- report/json.c */

/* One object on a line. `before`, which may be NULL, is a map of further fields. */
void json_print_result(const ortet_result *result, const ortet_value *before);
void json_print(const ortet_value *value);

ortet_value value_of_bool(bool value);
ortet_value value_of_int(int64_t value);
ortet_value value_of_span(ortet_span text);

/* Both start from any value that has no items. A key that is there already gets the new value. */
void list_add(ortet_value *list, ortet_value item);
void map_set(ortet_value *map, const char *key, ortet_value value);

#endif
