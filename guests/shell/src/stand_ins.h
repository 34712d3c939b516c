/* What strings.c and envsubst.c need of libbfd, libiberty and gnulib. No file counts as an object
 * file, so `strings -d` reads the whole of it. */
#ifndef ORTET_SHELL_STAND_INS_H
#define ORTET_SHELL_STAND_INS_H

#include <ctype.h>
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <locale.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define _(text) (text)
#define gettext(text) (text)
#define bindtextdomain(...)
#define textdomain(...)
#define proper_name(name) (name)
#define last_component(path) program_invocation_short_name
#define PACKAGE "gettext-runtime"
#define REPORT_BUGS_TO ""
#define ATTRIBUTE_NORETURN __attribute__((noreturn))
#define _GL_NORETURN_FUNC _Noreturn

static const char *program_name;
#define set_program_name(name) (program_name = (name))
#define xmalloc_set_program_name(name)
#define expandargv(...)
#define list_supported_targets(...)
#define print_version(name) (printf("GNU %s (GNU Binutils) %s\n", name, VERSION), exit(0))
#define set_binary_mode(...)
#define SET_BINARY(fd)
#define FOPEN_RB "rb"
#define ISPRINT(byte) isprint(byte)
#define ISSPACE(byte) isspace(byte)

#define non_fatal warnx
#define fatal(...) errx(1, __VA_ARGS__)
#define error(status, number, ...) (((number) ? err : errx)(status, __VA_ARGS__))
#define xrealloc(old, size) (realloc(old, (size) ?: 1) ?: (fatal("memory exhausted"), NULL))
#define xmalloc(size) xrealloc(NULL, size)
#define XNMALLOC(count, type) xmalloc((count) * sizeof(type))

static inline void close_stdout(void) {
    if (ferror(stdout) || fflush(stdout) != 0) {
        warn("write error");
        _exit(1);
    }
}

typedef int64_t file_ptr;
typedef uint64_t bfd_size_type;
typedef unsigned char bfd_byte;
typedef struct asection {
    struct asection *next;
    const char *name;
    int flags;
    file_ptr filepos;
} asection;
typedef struct bfd {
    asection *sections;
} bfd;
enum { SEC_ALLOC, SEC_LOAD, SEC_HAS_CONTENTS, BFD_INIT_MAGIC };
#define bfd_init() BFD_INIT_MAGIC
#define bfd_openr(...) NULL
#define bfd_check_format(...) false
#define bfd_close(...) false
#define bfd_section_size(...) 0
#define bfd_malloc_and_get_section(...) false
#define bfd_errmsg(...) ""
#define bfd_nonfatal(...)
#define bfd_set_error_program_name(name)
#define set_default_bfd_target()

#endif
