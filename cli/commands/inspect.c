/* `ortet inspect`. Nothing here needs a guest, or runs one. */
#include "cli.h"

#include <inttypes.h>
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

static struct {
    const char *path, *folder;
    const char *action, *target; /* the option that was given, and its value; NULL describes */
    bool json;
} given;

static void take_action(const option_row *row, char *value) {
    if (given.action)
        quit(EXIT_USAGE, "give only one of --cat, --extract, --tar and --agentfs");
    given.action = row->name;
    given.target = value;
}

static bool does(const char *action) {
    return given.action && strcmp(given.action, action) == 0;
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

static void print_pending(const ortet_value *pending) {
    for (size_t i = 0; pending && i < pending->length; i++) {
        const ortet_value *call = &pending->as.items[i];
        output_format("pending   call %" PRId64 ": %s ", count_at(call, "id"),
                      text_at(call, "tool"));
        json_print(ortet_value_get(call, "args"));
    }
}

static void print_facts(const ortet_value *facts, const file_list *files) {
    output_format("%-9s format %" PRId64 ", %" PRId64 " bytes%s\n", text_at(facts, "kind"),
                  count_at(facts, "format"), count_at(facts, "bytes"),
                  flag_at(facts, "authenticated") ? ", authenticated" : "");
    print_guests(ortet_value_get(facts, "guests"));
    if (!files) {
        output_format("runs      %" PRId64 "\nsandboxes %" PRId64 "\ncomplete  %s\n",
                      count_at(facts, "runs"), count_at(facts, "sandboxes"),
                      flag_at(facts, "complete") ? "yes" : "no");
        return;
    }
    print_sections(ortet_value_get(facts, "sections"));
    output_format("in use    memory %" PRId64 ", disk %" PRId64 " bytes\n",
                  count_at(facts, "memory"), count_at(facts, "disk"));
    print_pending(ortet_value_get(facts, "pending"));
    for (size_t i = 0; i < files->count; i++) {
        const listed_file *file = &files->items[i];
        if (file->link)
            output_format("link      %s -> %s\n", file->path, file->link);
        else if (file->info.type == ORTET_REGULAR)
            output_format("file      %s, %" PRIu64 " bytes\n", file->path, file->info.length);
    }
}

static void print_as_json(const ortet_value *facts, const file_list *files) {
    ortet_value all = {0}, list = {.type = ORTET_LIST};
    for (size_t i = 0; i < facts->length; i++)
        map_set(&all, facts->as.items[2 * i].as.data, facts->as.items[2 * i + 1]);
    for (size_t i = 0; files && i < files->count; i++) {
        const listed_file *file = &files->items[i];
        if (!file->link && file->info.type != ORTET_REGULAR)
            continue;
        ortet_value fields = {0};
        map_set(&fields, "path", ortet_string(file->path));
        map_set(&fields, "bytes", value_of_int((int64_t)file->info.length));
        if (file->link)
            map_set(&fields, "link", ortet_string(file->link));
        list_add(&list, fields);
    }
    if (files)
        map_set(&all, "files", list);
    json_print(&all);
}

static void describe(const ortet_value *facts, const file_list *files) {
    (given.json ? print_as_json : print_facts)(facts, files);
}

static void use_files(const ortet_value *facts, ortet_files *files) {
    const char *folder = given.folder ? given.folder : "/";
    if (does("--cat")) {
        ortet_buffer contents;
        must(ortet_files_read(&contents, files, given.target, &last_error));
        output_write(ORTET_STDOUT, span_of(contents));
    } else if (does("--tar") || does("--agentfs")) {
        ortet_archive_format format = does("--tar") ? ORTET_TAR : ORTET_AGENTFS;
        must(ortet_files_export(files, folder, given.target, format, &last_error));
    } else {
        file_list found = files_list(files, folder);
        if (does("--extract"))
            files_extract(&found, files, given.target, (uint64_t)count_at(facts, "disk"));
        else
            describe(facts, &found);
    }
}

int command_inspect(int argc, char **argv) {
    const option_row rows[] = {
        FLAG("--json", 0, &given.json),
        OPTION("--path", 0, take_text, &given.folder),
        OPTION("--cat", 0, take_action, NULL),
        OPTION("--extract", 0, take_action, NULL),
        OPTION("--tar", 0, take_action, NULL),
        OPTION("--agentfs", 0, take_action, NULL),
        OPTION("--key-file", 0, take_key, &setup.key),
        LIMIT_OPTIONS,
        HELP(help),
        WORDS(take_only_word, &given.path),
    };
    take_options(argc, argv, rows);
    if (!given.path)
        quit(EXIT_USAGE, "give a FILE; see `ortet inspect --help`");
    if (given.json && does("--cat"))
        quit(EXIT_USAGE, "give only one of --json and --cat");
    if (given.folder && does("--cat"))
        quit(EXIT_USAGE, "--cat takes the file's whole path, and no --path");
    if (!does("--cat") && is_same_path(given.target, given.path))
        quit(EXIT_USAGE, "%s would overwrite %s", given.action, given.path);
    ortet_load_options options = setup_load_options();
    ortet_value *facts;
    must(ortet_inspect(&facts, given.path, &options, &last_error));
    if (strcmp(text_at(facts, "kind"), "snapshot") == 0) {
        ortet_snapshot *snapshot;
        options.files_only = true;
        must(ortet_snapshot_load(&snapshot, new_runtime(NULL), given.path, &options, &last_error));
        use_files(facts, ortet_snapshot_files(snapshot));
    } else if (setup.key.length) {
        quit(EXIT_USAGE, "%s is a journal, which --key-file cannot authenticate", given.path);
    } else if (given.action || given.folder) {
        quit(EXIT_USAGE,
             "%s is a journal, and %s needs files; `ortet replay --save` makes a snapshot of it",
             given.path, given.action ? given.action : "--path");
    } else {
        describe(facts, NULL);
    }
    return 0;
}
