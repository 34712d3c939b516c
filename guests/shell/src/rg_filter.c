/* Globs, file types and ignore files, in ripgrep's order of precedence. */
#include <err.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <unistd.h>

#include "rg.h"

typedef struct rule {
    char *glob; /* with a NUL in place of each slash */
    int parts, flags;
    bool negates, needs_folder, is_anchored;
} rule;

typedef LIST(rule) rule_list;
typedef enum verdict { NOTHING, MATCHED, NEGATED } verdict;

/* An earlier kind wins, however far above its file is. */
static const char *const sources[] = {".rgignore", ".ignore", ".gitignore", ".git/info/exclude"};
enum { GITIGNORE = 2, EXCLUDE = 3, SOURCE_COUNT = 4 };

struct folder_rules {
    folder_rules *parent;
    size_t length; /* of the folder's path, with a slash */
    rule_list rules[SOURCE_COUNT];
    bool is_repository, is_in_repository;
};

typedef struct file_type {
    const char *name, *globs;
} file_type;

static const file_type built_in_types[] = {
#include "file_types.inc"
};

static LIST(file_type) added_types;
static LIST(struct choice {
    const char *name;
    bool is_wanted;
}) choices;
static rule_list globs, types, global_rules, given_rules;
static bool globs_select, types_select;
static const char *start_folder;

/* ---- Rules. */

static void add_expanded(rule_list *list, rule model, const char *glob) {
    const char *open = strchr(glob, '{'), *close = open ? strchr(open, '}') : NULL;
    if (close && (open == glob || open[-1] != '\\')) {
        for (const char *at = open + 1; at <= close; at += strcspn(at, ",}") + 1) {
            char *one = NULL;
            if (asprintf(&one, "%.*s%.*s%s", (int)(open - glob), glob, (int)strcspn(at, ",}"), at,
                         close + 1) < 0)
                abort();
            add_expanded(list, model, one);
            free(one);
        }
        return;
    }
    model.glob = strdup(glob) ?: (abort(), NULL);
    model.parts = 1;
    for (char *slash = model.glob; (slash = strchr(slash, '/')); model.parts++)
        *slash++ = '\0';
    APPEND(*list, model);
}

static void add_rule(rule_list *list, span line, int flags) {
    while (line.end > line.start && strchr(" \t\r\n", line.end[-1]) &&
           (line.end - line.start < 2 || line.end[-2] != '\\'))
        line.end--;
    if (line.start == line.end || *line.start == '#')
        return;
    rule made = {
        .flags = flags, .negates = *line.start == '!', .needs_folder = line.end[-1] == '/'};
    line.start += made.negates;
    char *glob = strndup(line.start, line.end - line.start - made.needs_folder) ?: (abort(), NULL);
    made.is_anchored = strchr(glob, '/');
    add_expanded(list, made, glob + (*glob == '/'));
    free(glob);
}

static bool read_rules(rule_list *list, const char *path) {
    int fd = open(path, O_RDONLY);
    if (fd < 0)
        return false;
    span text = read_all(fd);
    (void)close(fd);
    if (text.end - text.start >= 3 && memcmp(text.start, "\xef\xbb\xbf", 3) == 0)
        text.start += 3;
    for (const char *at = text.start; at < text.end; at = line_end(at, text.end))
        add_rule(list, (span){at, line_end(at, text.end)}, 0);
    return true;
}

static bool parts_match(const char *glob, int parts, const char *path, int flags) {
    for (; parts > 0 && *path; parts--, glob += strlen(glob) + 1) {
        char name[NAME_MAX + 1];
        size_t length = strcspn(path, "/");
        const char *rest = path + length + (path[length] == '/');
        if (strcmp(glob, "**") == 0)
            return parts == 1 || parts_match(glob + 3, parts - 1, path, flags) ||
                   parts_match(glob, parts, rest, flags);
        (void)snprintf(name, sizeof name, "%.*s", (int)length, path);
        if (fnmatch(glob, name, flags) != 0)
            return false;
        path = rest;
    }
    return !parts && !*path;
}

static verdict judge(const rule_list *list, const char *path, bool is_folder) {
    const char *name = list->count && strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    for (size_t i = list->count; i-- > 0;) {
        const rule *each = &list->items[i];
        if ((is_folder || !each->needs_folder) &&
            (each->is_anchored ? parts_match(each->glob, each->parts, path, each->flags)
                               : fnmatch(each->glob, name, each->flags) == 0))
            return each->negates ? NEGATED : MATCHED;
    }
    return NOTHING;
}

/* ---- Options. */

void add_glob(const char *glob, bool ignores_case) {
    add_rule(&globs, (span){glob, strchr(glob, '\0')}, ignores_case ? FNM_CASEFOLD : 0);
    globs_select |= *glob != '!';
}

void add_ignore_file(const char *path) {
    if (!read_rules(&given_rules, path))
        warn("%s", path);
}

void define_type(char *definition) {
    char *colon = strchr(definition, ':');
    if (!colon || strchr(colon + 1, ':'))
        errx(TROUBLE, "--type-add takes NAME:GLOB in this sandbox");
    *colon = '\0';
    APPEND(added_types, (file_type){definition, colon + 1});
}

void choose_type(const char *name, bool is_wanted) {
    APPEND(choices, (struct choice){name, is_wanted});
    types_select |= is_wanted;
}

static const file_type *type_at(size_t index) {
    size_t built_in = sizeof built_in_types / sizeof *built_in_types;
    return index < built_in                       ? &built_in_types[index]
           : index - built_in < added_types.count ? &added_types.items[index - built_in]
                                                  : NULL;
}

void show_types(void) {
    for (size_t i = 0; type_at(i); i++)
        printf("%s: %s\n", type_at(i)->name, type_at(i)->globs);
}

static void add_type(struct choice chosen) {
    size_t before = types.count;
    for (size_t i = 0; type_at(i); i++) {
        if (strcmp(chosen.name, type_at(i)->name) != 0 && strcmp(chosen.name, "all") != 0)
            continue;
        char *list = strdup(type_at(i)->globs) ?: (abort(), NULL);
        for (char *glob = list, *next = NULL; glob; glob = next ? next + 2 : NULL) {
            if ((next = strstr(glob, ", ")))
                *next = '\0';
            add_expanded(&types, (rule){.negates = !chosen.is_wanted}, glob);
        }
        free(list);
    }
    if (types.count == before)
        errx(TROUBLE, "unrecognized file type: %s", chosen.name);
}

void prepare_filters(const char *working_folder) {
    char path[PATH_MAX];
    start_folder = working_folder;
    for (size_t i = 0; i < choices.count; i++)
        add_type(choices.items[i]);
    (void)snprintf(path, sizeof path, "%s/.config/git/ignore", getenv("HOME") ?: "");
    if (!with.no_ignore && !with.no_git_rules && !with.no_global_rules)
        (void)read_rules(&global_rules, path);
}

/* ---- Folders. */

static bool may_have(const text_list *names, const char *path) {
    size_t length = strcspn(path, "/");
    for (size_t i = 0; names && i < names->count; i++)
        if (strncmp(names->items[i], path, length) == 0 && !names->items[i][length])
            return true;
    return !names;
}

static bool is_read(int kind) {
    return !with.no_ignore && !(kind < GITIGNORE ? with.no_dot_rules : with.no_git_rules) &&
           !(kind == EXCLUDE && with.no_exclude);
}

folder_rules *enter_folder(folder_rules *parent, const char *path, const text_list *names) {
    char file[PATH_MAX + 32];
    folder_rules *self = calloc(1, sizeof *self) ?: (abort(), NULL);
    self->parent = parent;
    self->length = strlen(path) + 1;
    (void)snprintf(file, sizeof file, "%s/.git", path);
    self->is_repository = may_have(names, ".git") && access(file, F_OK) == 0;
    self->is_in_repository =
        self->is_repository || with.needs_no_git || (parent && parent->is_in_repository);
    for (int kind = 0; kind < SOURCE_COUNT && (names || !with.no_parent_rules); kind++) {
        (void)snprintf(file, sizeof file, "%s/%s", path, sources[kind]);
        if (is_read(kind) && may_have(names, sources[kind]))
            (void)read_rules(&self->rules[kind], file);
    }
    return self;
}

void leave_folder(folder_rules *self) {
    for (int kind = 0; kind < SOURCE_COUNT; kind++) {
        for (size_t i = 0; i < self->rules[kind].count; i++)
            free(self->rules[kind].items[i].glob);
        free(self->rules[kind].items);
    }
    free(self);
}

folder_rules *rules_above(const char *path) {
    folder_rules *rules = NULL;
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        char *folder = strndup(path, slash - path) ?: (abort(), NULL);
        rules = enter_folder(rules, folder, NULL);
        free(folder);
    }
    return rules;
}

static verdict judge_by_files(const folder_rules *rules, const char *path, bool is_folder) {
    for (int kind = 0; kind < (rules->is_in_repository ? SOURCE_COUNT : GITIGNORE); kind++)
        for (const folder_rules *each = rules; each; each = each->parent) {
            verdict said = judge(&each->rules[kind], path + each->length, is_folder);
            if (said)
                return said;
            if (kind >= GITIGNORE && each->is_repository)
                break;
        }
    return NOTHING;
}

bool is_filtered(const folder_rules *rules, const char *path, bool is_folder) {
    size_t length = strlen(start_folder);
    bool is_below = strncmp(path, start_folder, length) == 0 && path[length] == '/';
    const char *relative = path + (is_below ? length : 0) + 1;
    verdict by_glob = judge(&globs, relative, is_folder);
    if (by_glob || (globs_select && !is_folder))
        return by_glob != MATCHED;
    verdict ignored = judge_by_files(rules, path, is_folder);
    if (!ignored && rules->is_in_repository)
        ignored = judge(&global_rules, relative, is_folder);
    if (!ignored)
        ignored = judge(&given_rules, relative, is_folder);
    verdict by_type = is_folder ? NOTHING : judge(&types, relative, false);
    if (ignored == MATCHED || by_type == NEGATED || (types_select && !is_folder && !by_type))
        return true;
    return !ignored && !by_type && !with.shows_hidden && strrchr(path, '/')[1] == '.';
}
