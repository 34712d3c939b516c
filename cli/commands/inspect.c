/* `ortet inspect`. Nothing here needs a guest, or runs one. */
#include "cli.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char help[] =
    "Usage: ortet inspect FILE [OPTION...]\n"
    "\n"
    "Describes a snapshot or a journal: its guests, sizes, files and the calls that wait for\n"
    "approval. It needs no guest, and runs no code.\n"
    "\n"
    "Options:\n"
    "      --json          print the description as one JSON object\n"
    "      --cat PATH      print one of the snapshot's files\n"
    "      --extract DIR   write its files into a folder that is new or empty\n"
    "      --tar FILE      write them as a tar archive\n"
    "      --agentfs FILE  write them as an AgentFS database\n"
    "      --path PATH     list or write only this folder (default: /)\n"
    "      --key-file FILE the key of an authenticated snapshot\n"
    "      --memory, --disk, --processes\n"
    "                      the most that the file may hold; as for `ortet run`\n"
    "\n"
    "Examples:\n"
    "  ortet inspect work.ortet\n"
    "  ortet inspect work.ortet --cat report.md\n"
    "  ortet inspect work.ortet --path /home/user --extract results\n";

typedef struct settings {
    setup bounds;
    const char *path, *folder;
    const char *action, *target; /* the option that was given, and its value; NULL describes */
    bool json, help;
} settings;

static bool take_action(void *to, const char *name, char *value) {
    settings *set = to;
    if (set->action) {
        notice("give only one of --cat, --extract, --tar and --agentfs");
        return false;
    }
    set->action = name;
    set->target = value;
    return true;
}

static bool does(const settings *set, const char *action) {
    return set->action && strcmp(set->action, action) == 0;
}

static const char *text_at(const ortet_value *map, const char *key) {
    const ortet_value *found = ortet_value_get(map, key);
    return found && found->type == ORTET_STRING ? found->as.data : "";
}

static int64_t count_at(const ortet_value *map, const char *key) {
    const ortet_value *found = ortet_value_get(map, key);
    return found && found->type == ORTET_INT ? found->as.integer : 0;
}

static bool flag_at(const ortet_value *map, const char *key) {
    const ortet_value *found = ortet_value_get(map, key);
    return found && found->type == ORTET_BOOL && found->as.boolean;
}

static void print_guests(const ortet_value *guests) {
    for (size_t i = 0; guests && i < guests->length; i++) {
        const ortet_value *guest = &guests->as.items[i];
        output_format("guest     %s, module sha256 %s%s\n", text_at(guest, "name"),
                      text_at(guest, "module_sha256"),
                      flag_at(guest, "embedded") ? ", embedded" : "");
    }
}

static void print_sections(const ortet_value *sections) {
    const char *before = "stored    ";
    for (size_t i = 0; sections && i < sections->length; i++) {
        const ortet_value *pair = &sections->as.items[2 * i];
        if (pair[1].as.integer > 0) {
            output_format("%s%s %" PRId64, before, pair[0].as.data, pair[1].as.integer);
            before = ", ";
        }
    }
    output_format(" bytes\n");
}

static int print_pending(const ortet_value *pending) {
    int status = 0;
    for (size_t i = 0; !status && pending && i < pending->length; i++) {
        const ortet_value *call = &pending->as.items[i];
        output_format("pending   call %" PRId64 ": %s ", count_at(call, "id"),
                      text_at(call, "tool"));
        status = json_print(ortet_value_get(call, "args"));
    }
    return status;
}

static int print_facts(const ortet_value *facts, const file_list *files) {
    output_format("%-9s format %" PRId64 ", %" PRId64 " bytes%s\n", text_at(facts, "kind"),
                  count_at(facts, "format"), count_at(facts, "bytes"),
                  flag_at(facts, "authenticated") ? ", authenticated" : "");
    print_guests(ortet_value_get(facts, "guests"));
    if (!files) {
        output_format("runs      %" PRId64 "\nsandboxes %" PRId64 "\ncomplete  %s\n",
                      count_at(facts, "runs"), count_at(facts, "sandboxes"),
                      flag_at(facts, "complete") ? "yes" : "no");
        return 0;
    }
    print_sections(ortet_value_get(facts, "sections"));
    output_format("in use    memory %" PRId64 ", disk %" PRId64 " bytes\n",
                  count_at(facts, "memory"), count_at(facts, "disk"));
    int status = print_pending(ortet_value_get(facts, "pending"));
    for (size_t i = 0; i < files->count; i++) {
        const listed_file *file = &files->items[i];
        if (file->link)
            output_format("link      %s -> %s\n", file->path, file->link);
        else if (file->info.type == ORTET_REGULAR)
            output_format("file      %s, %" PRIu64 " bytes\n", file->path, file->info.length);
    }
    return status;
}

static int print_as_json(const ortet_value *facts, const file_list *files) {
    if (!files)
        return json_print(facts);
    enum { WIDTH = 6 };
    size_t known = 2 * (size_t)facts->length, count = 0;
    ortet_value *pairs = resize(NULL, (known + 2 + files->count * (WIDTH + 1)) * sizeof *pairs);
    ortet_value *maps = pairs + known + 2;
    for (size_t i = 0; i < files->count; i++) {
        const listed_file *file = &files->items[i];
        if (!file->link && file->info.type != ORTET_REGULAR)
            continue;
        // clang-format off
        const ortet_value fields[WIDTH] = {
            ortet_string("path"), ortet_string(file->path),
            ortet_string("bytes"), value_of_int((int64_t)file->info.length),
            ortet_string("link"), ortet_string(file->link),
        };
        // clang-format on
        ortet_value *place = memcpy(maps + files->count + i * WIDTH, fields, sizeof fields);
        maps[count++] = value_of_pairs(place, file->link ? WIDTH : WIDTH - 2);
    }
    memcpy(pairs, facts->as.items, known * sizeof *pairs);
    pairs[known] = ortet_string("files");
    pairs[known + 1] =
        (ortet_value){.type = ORTET_LIST, .length = (uint32_t)count, .as.items = maps};
    const ortet_value all = value_of_pairs(pairs, known + 2);
    int status = json_print(&all);
    free(pairs);
    return status;
}

static int describe(const settings *set, const ortet_value *facts, const file_list *files) {
    return set->json ? print_as_json(facts, files) : print_facts(facts, files);
}

static int use_files(const settings *set, const ortet_value *facts, ortet_files *files) {
    ortet_error err;
    if (does(set, "--cat")) {
        ortet_buffer contents;
        if (ortet_files_read(&contents, files, set->target, &err) != ORTET_OK)
            return fail_with(&err);
        output_write(ORTET_STDOUT, (ortet_span){contents.data, contents.length});
        ortet_buffer_free(&contents);
        return 0;
    }
    if (does(set, "--tar") || does(set, "--agentfs")) {
        ortet_archive_format format = does(set, "--tar") ? ORTET_TAR : ORTET_AGENTFS;
        return ortet_files_export(files, set->folder, set->target, format, &err) ? fail_with(&err)
                                                                                 : 0;
    }
    file_list found;
    int status = files_list(&found, files, set->folder);
    if (!status && does(set, "--extract"))
        status = files_extract(&found, files, set->target, (uint64_t)count_at(facts, "disk"));
    else if (!status)
        status = describe(set, facts, &found);
    files_free(&found);
    return status;
}

static int inspect(const settings *set) {
    ortet_load_options options = setup_load_options(&set->bounds);
    ortet_value *facts;
    ortet_error err;
    if (ortet_inspect(&facts, set->path, &options, &err) != ORTET_OK)
        return fail_with(&err);

    ortet_runtime *runtime = NULL;
    ortet_snapshot *snapshot = NULL;
    options.files_only = true;
    int status;
    if (strcmp(text_at(facts, "kind"), "snapshot") != 0)
        status = !set->action ? describe(set, facts, NULL)
                              : fail(EXIT_USAGE,
                                     "%s is a journal; `ortet replay --save` makes a snapshot of "
                                     "it, which has files",
                                     set->path);
    else if (ortet_runtime_new(&runtime, NULL, &err) != ORTET_OK ||
             ortet_snapshot_load(&snapshot, runtime, set->path, &options, &err) != ORTET_OK)
        status = fail_with(&err);
    else
        status = use_files(set, facts, ortet_snapshot_files(snapshot));
    ortet_snapshot_free(snapshot);
    ortet_runtime_free(runtime);
    ortet_value_free(facts);
    return status;
}

int command_inspect(int argc, char **argv) {
    settings set = {.bounds = setup_new(argc), .folder = "/"};
    const option_row rows[] = {
        FLAG("--help", 'h', &set.help),
        FLAG("--json", 0, &set.json),
        OPTION("--path", 0, take_text, &set.folder),
        OPTION("--cat", 0, take_action, &set),
        OPTION("--extract", 0, take_action, &set),
        OPTION("--tar", 0, take_action, &set),
        OPTION("--agentfs", 0, take_action, &set),
        OPTION("--key-file", 0, take_key, &set.bounds),
        LIMIT_OPTIONS(&set.bounds),
        WORDS(take_only_word, &set.path),
    };
    int status = take_options(argc, argv, rows) ? 0 : EXIT_USAGE;
    if (!status && set.help)
        fputs(help, stdout);
    else if (!status)
        status =
            set.path ? inspect(&set) : fail(EXIT_USAGE, "give a FILE; see `ortet inspect --help`");
    setup_free(&set.bounds);
    return status;
}
