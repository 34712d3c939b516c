#include "sandbox/settings_state.h"

#include "base/clock.h"
#include "base/value.h"

enum { SEEDED = 1, LIMITS_CPU = 2 };

static void add_double(buffer *out, double value) {
    ortet__buffer_add(out, &value, sizeof value);
}

void ortet__settings_write(buffer *out, const struct settings *settings) {
    const ortet_limits *limits = &settings->limits;
    add_double(out, limits->timeout);
    add_double(out, limits->tool_wait);
    uint64_t numbers[] = {limits->fuel,          limits->output,         limits->memory,
                          limits->disk,          limits->tool_calls,     limits->processes,
                          settings->random.seed, settings->random.epoch, settings->env_epoch};
    ortet__buffer_add(out, numbers, sizeof numbers);
    buffer_add_u8(out, (settings->random.seeded ? SEEDED : 0) | (limits->cpu > 0 ? LIMITS_CPU : 0));
    if (limits->cpu > 0)
        add_double(out, limits->cpu);
    buffer env = {0};
    if (settings->env)
        out->failed |= ortet__wire_value(&env, settings->env->value, "env", NULL) != ORTET_OK;
    buffer_add_sized(out, buffer_span(&env));
    ortet__buffer_free(&env);
}

static double read_double(reader *in) {
    double value = 0;
    reader_copy(in, &value, sizeof value);
    return value;
}

/* For either, 0 is no bound. */
static uint64_t within(uint64_t wanted, uint64_t most) {
    return wanted && most ? min_u64(wanted, most) : max_u64(wanted, most);
}

/* What comes before the environment, with its limits lowered to `most`. */
static struct settings read_head(reader *in, const ortet_limits *most) {
    ortet_limits limits = *most;
    double timeout = read_double(in), wait = read_double(in);
    double longest_wait = tool_wait_of(most, most->timeout);
    if (timeout > 0 && timeout < most->timeout)
        limits.timeout = timeout;
    limits.tool_wait = wait > 0 ? wait : 0;
    if (tool_wait_of(&limits, limits.timeout) > longest_wait)
        limits.tool_wait = longest_wait;
    limits.fuel = within(reader_u64(in), most->fuel);
    limits.output = within(reader_u64(in), most->output);
    limits.memory = within(reader_u64(in), most->memory);
    limits.disk = within(reader_u64(in), most->disk);
    limits.tool_calls = (uint32_t)within(reader_u64(in), most->tool_calls);
    limits.processes = (uint32_t)within(reader_u64(in), most->processes);
    struct settings head = {.limits = limits, .random.seed = reader_u64(in)};
    head.random.epoch = reader_u64(in);
    head.env_epoch = reader_u64(in);
    uint8_t flags = reader_u8(in);
    head.random.seeded = flags & SEEDED;
    double cpu = flags & LIMITS_CPU ? read_double(in) : 0;
    if (cpu > 0 && (most->cpu == 0 || cpu < most->cpu))
        head.limits.cpu = cpu;
    return head;
}

ortet_limits ortet__stored_limits(reader in) {
    return read_head(&in, &(ortet_limits){.timeout = 1e300, .tool_wait = 1e301}).limits;
}

void ortet__settings_read(struct settings *out, unpacker *in, reader *from,
                          ortet_runtime *runtime) {
    *out = (struct settings){0};
    struct settings head = read_head(from, &in->most);
    ortet_span stored_env = reader_sized(from);
    ortet_value *env = NULL;
    if (from->failed)
        ortet__refuse(in, "its settings are malformed");
    if (!in->status && stored_env.length)
        (void)ortet__unpack_check(in, ortet__wire_read(&env, stored_env, &in->cause));
    const struct settings blank = {.runtime = runtime};
    const ortet_options options = {.limits = &head.limits, .env = env};
    if (!in->status &&
        ortet__unpack_check(in, ortet__settings_derive(out, &blank, options, &in->cause))) {
        out->random = head.random;
        out->env_epoch = head.env_epoch;
    }
    ortet_value_free(env);
}
