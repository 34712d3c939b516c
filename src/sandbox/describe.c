/* A sandbox in words, as part of a model's prompt. */
#include <inttypes.h>

#include "base/text.h"
#include "base/word_list.h"
#include "base/wording.h"
#include "http/registry/registry.h"
#include "packages/importable.h"
#include "policy/catalogue.h"
#include "runtime/dialect.h"
#include "sandbox/private.h"
#include "store/store.h"

enum { MOST_LISTED_FILES = 40, MOST_LISTED_PACKAGES = 100 };
/* More than a few tools are declared only while that keeps the whole text under 20,000 bytes. */
enum { FEW_TOOLS = 25, DECLARATIONS_ROOM = 15000, NAMES_ROOM = 8000 };

static bool has_language(const ortet_runtime *runtime, const char *name) {
    for (const guest *each = runtime->guests; each; each = each->next)
        if (!strcmp(each->info.name, name))
            return true;
    return false;
}

static bool has_pandas(const ortet_runtime *runtime) {
    for (const guest *each = runtime->guests; each; each = each->next)
        for (size_t i = 0; !strcmp(each->info.name, "python") && i < each->info.library_count; i++)
            if (starts_with(each->info.libraries[i], "pandas "))
                return true;
    return false;
}

/* A manifest's text, kept to the line that it is put in. */
static void add_on_one_line(buffer *out, const char *text) {
    for (; text && *text; text++)
        buffer_add_u8(out, (uint8_t)*text < ' ' ? ' ' : (uint8_t)*text);
}

static void describe_languages(buffer *out, const ortet_runtime *runtime) {
    buffer_add_text(out,
                    "Code runs in a sandbox. Each language keeps its variables from one run to "
                    "the next, and all share the files. A run's result is what it prints, and "
                    "the value of its last expression.\n\n## Languages\n\n");
    if (!runtime->guests)
        buffer_add_text(out, "None is installed.\n");
    for (const guest *each = runtime->guests; each; each = each->next) {
        const ortet_guest_info *info = &each->info;
        ortet__buffer_format(out, "- %s", info->name);
        if (info->description && *info->description)
            buffer_add_text(out, ": ");
        add_on_one_line(out, info->description);
        for (size_t i = 0; i < info->library_count; i++) {
            buffer_add_text(out, i ? ", " : ". Libraries include ");
            add_on_one_line(out, info->libraries[i]);
        }
        buffer_add_text(out, ".\n");
    }
    if (ortet__translator_of(runtime, DIALECT) && has_language(runtime, DIALECT_HOST))
        buffer_add_text(out, "- " DIALECT ": TypeScript, which shares its variables with js.\n");
}

static void describe_machine(buffer *out, const ortet_runtime *runtime) {
    if (!has_language(runtime, "python") && !has_language(runtime, "shell"))
        return;
    buffer_add_text(
        out, "\n## Machine\n\nIt is Linux with one CPU, no terminal, no root and no C compiler. "
             "Threads, child processes, signals and servers on localhost work. A run waits for a "
             "process that holds its stdout or stderr. Redirect both (`server >log 2>&1 &`) to "
             "keep it for later runs; it is paused between them.\n");
}

static void describe_limits(buffer *out, const ortet_limits *limits, bool may_call) {
    buffer_add_text(out, "\n## Limits\n\n");
    ortet__buffer_format(out, "- Each run: %g seconds, %s of output", limits->timeout,
                         ortet__size_text(limits->output).text);
    if (limits->cpu > 0)
        ortet__buffer_format(out, ", %g seconds of CPU time", limits->cpu);
    if (limits->fuel)
        ortet__buffer_format(out, ", %" PRIu64 " WebAssembly operations", limits->fuel);
    if (may_call)
        ortet__buffer_format(out, ", %" PRIu32 " tool calls and requests", limits->tool_calls);
    ortet__buffer_format(out, ".\n- The sandbox: %s of memory, %s of files.\n",
                         ortet__size_text(limits->memory).text,
                         ortet__size_text(limits->disk).text);
}

static void show_name(buffer *out, ortet_span name) {
    buffer text = {0};
    ortet__add_repaired(&text, name);
    ortet_value shown = ortet_string(buffer_span(&text).data);
    ortet__show(out, &shown, BRIEFLY, AS_JSON);
    out->failed |= FREE_BUFFERS(&text);
}

static void describe_mounts(buffer *out, const host_mounts *mounts) {
    static const char *const kinds[] = {
        [MOUNT_READ_ONLY] = " is a read-only folder of the user's.",
        [MOUNT_WRITABLE] = " is a folder of the user's, and changes to it are real at once.",
        [MOUNT_OVERLAY] = " is a folder that can be changed, as a copy of the user's."};
    for (size_t i = 0; mounts && i < mounts->count; i++) {
        buffer_add_u8(out, ' ');
        show_name(out, ortet_text(mounts->entries[i].guest_path));
        buffer_add_text(out, kinds[mounts->entries[i].kind]);
    }
}

static ortet_status describe_packages(buffer *out, const struct settings *settings,
                                      ortet_error *err) {
    if (!settings->packages || !settings->packages->count)
        return ORTET_OK;
    buffer names = {0};
    ortet_status status =
        ortet__importable(&names, settings->runtime, &settings->packages->entries[0].fixed, err);
    size_t count = 0;
    EACH_WORD (name, &names) {
        if (count++ >= MOST_LISTED_PACKAGES)
            continue;
        buffer_add_text(out, count > 1 ? ", " : " Python can also import ");
        show_name(out, ortet_text(name));
    }
    if (count > MOST_LISTED_PACKAGES)
        ortet__buffer_format(out, " and %zu more, which " PACKAGES_FOLDER " holds",
                             count - MOST_LISTED_PACKAGES);
    buffer_add_text(out, count ? "." : "");
    ortet__buffer_free(&names);
    return status;
}

static ortet_status describe_files(buffer *out, ortet_sandbox *box, ortet_error *err) {
    buffer_add_text(out, "\n## Files\n\nThe working directory is /home/user, and /tmp is for "
                         "scratch files.");
    describe_mounts(out, box->settings.mounts);
    ortet_status status = describe_packages(out, &box->settings, err);
    if (status)
        return status;
    ortet_value *names = NULL;
    status = ortet_files_list(&names, ortet_sandbox_files(box), "/home/user", err);
    /* A guest may have removed the folder, which is no reason to have no description. */
    if (status && status != ORTET_FILE_ERROR)
        return status;
    size_t count = names ? names->length : 0;
    for (size_t i = 0; i < count && i < MOST_LISTED_FILES; i++) {
        buffer_add_text(out, i ? ", " : " The working directory holds ");
        ortet__show(out, &names->as.items[i], BRIEFLY, AS_JSON);
    }
    if (count > MOST_LISTED_FILES)
        ortet__buffer_format(out, " and %zu more", count - MOST_LISTED_FILES);
    buffer_add_text(out, count ? ".\n" : "\n");
    ortet_value_free(names);
    return ORTET_OK;
}

static void describe_network(buffer *out, const http_access *access) {
    buffer_add_text(out, "\n## Network\n\n");
    if (access->registries) {
        buffer_add_text(out, "Packages can be installed, and last for the sandbox's life: ");
        ortet__registries_describe(out, access->registries);
        buffer_add_text(out, " Nothing can be compiled from C or Rust, so a Python package must be "
                             "pure or have a wheel for WebAssembly.");
        buffer_add_text(out, access->rule_count ? "\n\n"
                                                : " There is no other network beyond localhost.\n");
    } else if (!access->rule_count) {
        buffer_add_text(out,
                        "There is no network beyond localhost, and no package can be installed.\n");
    }
    for (size_t i = 0; i < access->rule_count; i++) {
        buffer_add_text(
            out, i ? "\nEach request must also match one of these:\n\n"
                   : "Beyond localhost only HTTP works, through urllib in Python and fetch in "
                     "JavaScript, and only for these URLs:\n\n");
        size_t before = out->length;
        ortet__http_rules_describe(out, access->rules[i]);
        if (out->length == before)
            buffer_add_text(out, "- none\n");
    }
}

static void describe_store(buffer *out, const ortet_store *store) {
    if (!store)
        return;
    buffer_add_text(out, "\n## Store\n\n`store` keeps bytes under string keys outside the sandbox, "
                         "and needs no import or `await` in Python or JavaScript: `store.get(key)` "
                         "gives bytes, or None (null) if the key is absent; `store.put(key, data)` "
                         "takes bytes or text; `store.list(prefix)` gives sorted keys. ");
    ortet__store_describe(out, store);
    buffer_add_text(out, "\n");
}

/* Returns how many tools there are. */
static size_t describe_calls(buffer *out, const struct settings *settings, bool declares) {
    size_t count = 0;
    bool has_js = has_language(settings->runtime, "js");
    if (has_language(settings->runtime, "python") || !has_js) {
        buffer_add_text(out, "\nIn Python they are members of `tools`, which needs no import: "
                             "`tools.name(...)`. To overlap calls, use `await "
                             "asyncio.gather(tools.name.aio(...), ...)`. Catch `tools.ToolDenied`, "
                             "or `tools.ToolError` for any failure.\n");
        if (declares) {
            buffer_add_text(out, "\n```python\n");
            count = ortet__catalogue_declare(
                out, settings->granted,
                has_pandas(settings->runtime) ? TOOLS_IN_PYTHON : TOOLS_IN_PYTHON_WITHOUT_PANDAS);
            buffer_add_text(out, "```\n");
        }
    }
    if (has_js) {
        buffer_add_text(out, "\nIn JavaScript each takes one object of arguments: `await "
                             "tools.name({...})`. To overlap calls, use `Promise.all`. A failure "
                             "rejects with an Error whose `name` is its type.\n");
        if (declares) {
            buffer_add_text(out, "\n```typescript\ndeclare const tools: {\n");
            count = ortet__catalogue_declare(out, settings->granted, TOOLS_IN_TYPESCRIPT);
            buffer_add_text(out, "};\n```\n");
        }
    }
    return count;
}

static void describe_search(buffer *out, const struct settings *settings, size_t count) {
    search_name name = ortet__catalogue_search_name(settings->granted);
    ortet__buffer_format(out,
                         "\nThere are %zu tools, too many to declare here. Look one up before you "
                         "call it: `tools.%s(\"a few words, or a name\")` gives the ten best "
                         "matches, each with its `name`, `signature` and `description`. In "
                         "JavaScript it needs `await`.",
                         count, name.text);
    if (has_language(settings->runtime, "shell"))
        buffer_add_text(out, " In the shell it is `tool --search words`.");
    buffer_add_text(out, "\n\nThe tools are ");
    bool is_whole = ortet__catalogue_name(out, settings->granted, NAMES_ROOM);
    buffer_add_text(out, is_whole ? ".\n" : ", and others like them.\n");
}

/* Returns false, having added nothing, if there is no tool to call. */
static bool describe_tools(buffer *out, const struct settings *settings) {
    buffer_add_text(out, "\n## Tools\n\nTools run outside the sandbox. A call that breaks one of a "
                         "tool's constraints is not made: it raises ToolDenied, or TypeError for "
                         "wrong arguments.\n");
    size_t head = out->length, count = describe_calls(out, settings, true);
    if (!count) {
        ortet__buffer_cut(out, 0);
    } else if (count > FEW_TOOLS && out->length > DECLARATIONS_ROOM) {
        ortet__buffer_cut(out, head);
        (void)describe_calls(out, settings, false);
        describe_search(out, settings, count);
    }
    return count > 0;
}

ortet_status ortet_sandbox_describe(ortet_buffer *out, ortet_sandbox *box, ortet_error *err) {
    *out = (ortet_buffer){0};
    if (!box)
        return FAIL(err, ORTET_INVALID, "the sandbox is NULL");
    const http_access *access = ortet__authority_http(box->settings.granted);
    buffer text = {0}, tools = {0};
    bool has_tools = describe_tools(&tools, &box->settings);
    describe_languages(&text, box->settings.runtime);
    describe_machine(&text, box->settings.runtime);
    describe_limits(&text, &box->settings.limits,
                    has_tools || access->rule_count || access->registries || box->settings.store);
    describe_network(&text, access);
    describe_store(&text, box->settings.store);
    /* Last of what uses `box`, since a mount's callback may free it. */
    ortet_status status = describe_files(&text, box, err);
    ortet__buffer_absorb(&text, &tools);
    if (!status)
        status = ortet__buffer_give(out, &text, err);
    ortet__buffer_free(&text);
    return status;
}
