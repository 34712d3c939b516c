#include "policy/authority.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hostfile.h"
#include "base/text.h"
#include "base/wording.h"
#include "policy/layers.h"

enum { MAX_NARROWINGS = 64 };

/* What a stored sandbox remembers having been under. An approver needs no bit: without one, calls
 * wait. These values are part of the format. */
enum { GUARD_POLICY = 1, GUARD_NARROWING = 2, GUARD_STEPS = 4, ALL_GUARDS = 7 };

/* ---- Deriving ------------------------------------------------------------------------------ */

static void release_layer(layer *self) {
    if (!self || !ref_drop(&self->references))
        return;
    for (size_t i = 0; i < self->rules->rule_count; i++)
        ortet__account_release(self->accounts[i]);
    ortet__policy_release(self->rules);
    ortet__arena_free(&self->memory);
    free(self);
}

/* A stored snapshot holds no policies, so an account's name must find its rule again. */
static account *open_account(ledger *tenant, const layer *owner, size_t rule) {
    buffer name = {0};
    if (owner->rank) {
        ortet__buffer_format(&name, "narrow.%zu.%016" PRIx64 ".", owner->rank,
                             owner->rules->checksum);
    }
    buffer_add_text(&name, "tools.");
    buffer_add_text(&name, owner->rules->rules[rule].tools);
    account *opened =
        name.failed ? NULL : ortet__ledger_account(tenant, buffer_span(&name), !owner->rank);
    ortet__buffer_free(&name);
    return opened;
}

/* Adds a layer that spends from the accounts of `before`, if there is one. */
static ortet_status add_layer(authority *self, policy *rules, size_t rank, const layer *before,
                              ortet_error *err) {
    layer *made = calloc(1, sizeof *made + rules->rule_count * sizeof(account *));
    if (!made)
        return FAIL_NOMEM(err);
    atomic_init(&made->references, 1);
    ref_take(&rules->references);
    made->rules = rules;
    made->rank = rank;
    self->layers[self->layer_count++] = made;
    for (size_t i = 0; i < rules->rule_count; i++) {
        if (rules->rules[i].max_calls == NO_BUDGET)
            continue;
        if (before)
            ref_take(&before->accounts[i]->references);
        made->accounts[i] = before ? before->accounts[i] : open_account(self->tenant, made, i);
        if (!made->accounts[i])
            return FAIL_NOMEM(err);
    }
    if (!self->grants)
        return ORTET_OK;
    if (rank)
        return ortet__grants_cover(&made->covered, &made->memory, self->grants, rules, err);
    made->covered = self->grants->covered;
    return ORTET_OK;
}

static ortet_status inherit_layers(authority *self, const authority *parent, bool fresh,
                                   ortet_error *err) {
    bool same_grants = parent && parent->grants == self->grants;
    ortet_status status = ORTET_OK;
    if (!same_grants && self->grants && self->grants->rules)
        status = add_layer(self, self->grants->rules, 0, NULL, err);
    for (size_t i = 0; !status && parent && i < parent->layer_count; i++) {
        layer *each = parent->layers[i];
        if (same_grants && !fresh) {
            ref_take(&each->references);
            self->layers[self->layer_count++] = each;
        } else if (same_grants || each->rank) {
            status = add_layer(self, each->rules, each->rank, fresh ? NULL : each, err);
        }
    }
    return status;
}

static ortet_status add_narrowing(authority *self, const ortet_value *source, ortet_error *err) {
    if (self->narrowings == MAX_NARROWINGS)
        return FAIL(err, ORTET_LIMIT, "a policy may be narrowed at most %d times", MAX_NARROWINGS);
    policy *rules = NULL;
    ortet_status status = ortet__policy_read(&rules, source, err);
    if (!status)
        status = add_layer(self, rules, ++self->narrowings, NULL, err);
    ortet__policy_release(rules);
    return status;
}

/* Only the grants' own policy can turn HTTP on. */
static void gather_http(authority *self, const http_rules **room) {
    const ortet_grants *grants = self->grants;
    if (!grants)
        return;
    size_t count = 0, own = grants->rules && grants->rules->http;
    for (size_t i = 0; i < self->layer_count; i++)
        if (self->layers[i]->rules->http)
            room[count++] = self->layers[i]->rules->http;
    self->http = (http_access){.rules = room,
                               .rule_count = own ? count : 0,
                               .credentials = grants->credentials,
                               .registries = grants->registries,
                               .narrowings = room + own,
                               .narrowing_count = count - own};
}

static authority *new_authority(size_t layers) {
    authority *self = calloc(1, sizeof *self + layers * (sizeof(layer *) + sizeof(http_rules *)));
    if (self)
        atomic_init(&self->references, 1);
    return self;
}

static bool is_blank(const policy *rules) {
    return !rules->lists_tools && !rules->http;
}

static unsigned guards_in_force(const authority *self) {
    unsigned guards = 0;
    for (size_t i = 0; i < self->layer_count; i++)
        if (!is_blank(self->layers[i]->rules))
            guards |= self->layers[i]->rank ? GUARD_NARROWING : GUARD_POLICY;
    for (size_t i = 0; self->grants && i < self->grants->step_count; i++)
        if (!self->grants->steps[i].is_approver)
            guards |= GUARD_STEPS;
    return guards;
}

/* Strikes from `owed` what the authority has, or has been told to do without. */
static ortet_status settle_guards(authority *self, unsigned owed, ortet_error *err) {
    const ortet_grants *grants = self->grants;
    const policy *rules = grants ? grants->rules : NULL;
    if (!owed || (rules && is_blank(rules)))
        return ORTET_OK;
    self->owed = owed & ~guards_in_force(self);
    if (self->narrowings || (rules && !(owed & GUARD_POLICY)))
        self->owed &= ~(unsigned)GUARD_NARROWING;
    if (grants && grants->waives_steps)
        self->owed &= ~(unsigned)GUARD_STEPS;
    if (!self->owed || !grants || !grants->tool_count)
        return ORTET_OK;
    return FAIL(err, ORTET_INVALID, "this sandbox was saved %s",
                self->owed & GUARD_POLICY
                    ? "under a policy, and takes no tools without one: give the policy again, or "
                      "the empty policy {} to allow every call"
                : self->owed & GUARD_NARROWING
                    ? "under a narrowing policy, and takes no tools without one: narrow it again "
                      "in the same fork, or narrow it with {} to do without"
                    : "with steps before its tools, and takes no tools without them: give the "
                      "steps again, or an empty list of steps to do without");
}

static ledger *ledger_for(const authority *parent, const ortet_grants *grants, bool fresh) {
    if (!parent || fresh)
        return ortet__ledger_new();
    if (grants != parent->grants && !parent->is_loaded)
        return ortet__ledger_branch(parent->tenant);
    ref_take(&parent->tenant->references);
    return parent->tenant;
}

static unsigned owed_by(const authority *self) {
    return self ? self->owed : 0;
}

ortet_status ortet__authority_derive(authority **out, const authority *parent, authority *other,
                                     ortet_grants *grants, const ortet_value *narrow, bool fresh,
                                     ortet_error *err) {
    *out = NULL;
    unsigned owed = owed_by(parent) | owed_by(other);
    ortet_grants *inherited = ortet__authority_grants(other);
    if (!grants)
        grants = inherited;
    if (grants == inherited && !narrow && (!fresh || !other) && owed == owed_by(other)) {
        *out = ortet__authority_share(other);
        return ORTET_OK;
    }
    size_t narrowings = other ? other->narrowings : 0, room = narrowings + 2;
    authority *self = new_authority(room);
    if (!self)
        return FAIL_NOMEM(err);
    if (grants)
        ref_take(&grants->references);
    self->grants = grants;
    self->narrowings = narrowings;
    self->is_loaded = other && other->is_loaded && !fresh && !grants;
    self->tenant = ledger_for(other, grants, fresh);
    ortet_status status = self->tenant ? inherit_layers(self, other, fresh, err) : FAIL_NOMEM(err);
    if (!status && narrow)
        status = add_narrowing(self, narrow, err);
    if (!status)
        status = settle_guards(self, owed, err);
    if (status) {
        ortet__authority_release(self);
        return status;
    }
    gather_http(self, (void *)(self->layers + room));
    *out = self;
    return ORTET_OK;
}

authority *ortet__authority_share(authority *self) {
    if (self)
        ref_take(&self->references);
    return self;
}

void ortet__authority_release(authority *self) {
    if (!self || !ref_drop(&self->references))
        return;
    for (size_t i = 0; i < self->layer_count; i++)
        release_layer(self->layers[i]);
    ortet__ledger_release(self->tenant);
    ortet_grants_free(self->grants);
    free(self);
}

ortet_status ortet__authority_spent(ortet_value **out, authority *self, ortet_error *err) {
    buffer pairs = {0}, message = {0};
    size_t count = 0;
    if (self)
        ortet__ledger_write(&pairs, &count, self->tenant);
    for (size_t i = 0; self && i < self->layer_count; i++) {
        for (size_t j = 0; j < self->layers[i]->rules->rule_count; j++) {
            const account *each = self->layers[i]->accounts[j];
            if (each && !each->is_stored)
                ortet__account_write(&pairs, &count, each);
        }
    }
    unsigned guards = self ? self->owed | guards_in_force(self) : 0;
    if (guards || count) {
        ortet__wire_string(&pairs, GUARDS_KEY);
        ortet__wire_int(&pairs, guards);
        count++;
    }
    add_counted(&message, ORTET_WIRE_MAP, count, &pairs);
    return ortet__wire_finish(out, &message, err);
}

/* Where the guards are not stated, a budget that was spent tells of a policy. */
static unsigned stored_guards(const ortet_value *spent) {
    const ortet_value *stated = value_field(spent, GUARDS_KEY, ORTET_INT);
    for (size_t i = 0; !stated && i < spent->length; i++)
        if (starts_with(value_span(&spent->as.items[2 * i]).data, "tools."))
            return GUARD_POLICY;
    return stated ? (unsigned)(stated->as.integer & ALL_GUARDS) : 0;
}

ortet_status ortet__authority_load(authority **out, const ortet_value *spent, ortet_error *err) {
    *out = NULL;
    authority *self = new_authority(0);
    if (!self)
        return FAIL_NOMEM(err);
    self->is_loaded = true;
    self->tenant = ortet__ledger_new();
    ortet_status status = self->tenant ? ORTET_OK : FAIL_NOMEM(err);
    if (!status && spent)
        status = ortet__ledger_load(self->tenant, spent, err);
    if (!status && spent)
        self->owed = stored_guards(spent);
    if (status)
        ortet__authority_release(self);
    else
        *out = self;
    return status;
}

ortet_grants *ortet__authority_grants(const authority *self) {
    return self ? self->grants : NULL;
}

bool ortet__authority_is_narrowed(const authority *self) {
    return self && self->narrowings;
}

bool ortet__authority_may_pause(const authority *self) {
    if (!self || !self->grants)
        return false;
    for (size_t i = 0; i < self->layer_count; i++)
        if (self->layers[i]->rules->asks_approval)
            return true;
    return guards_in_force(self) & GUARD_STEPS;
}

/* ---- The rules for one tool ---------------------------------------------------------------- */

static void list_offered(buffer *out, const authority *self) {
    size_t shown = 0, more = 0, index = 0, end = out->length + AT_LENGTH;
    for (const granted_tool *tool; (tool = next_offered(&index, self));) {
        if (out->length < end)
            ortet__buffer_format(out, "%s%s", shown++ ? ", " : "; the tools allowed are ",
                                 tool->spelling);
        else
            more++;
    }
    if (more)
        ortet__buffer_format(out, " and %zu more", more);
    if (!shown)
        buffer_add_text(out, "; this sandbox may call no tools");
}

const granted_tool *ortet__authority_tool(denial *why, const authority *self, ortet_span name) {
    const granted_tool *found = ortet__grants_find(ortet__authority_grants(self), name);
    if (found)
        return found;
    near_names near = {.wanted = name};
    size_t index = 0;
    for (const granted_tool *tool; (tool = next_offered(&index, self));)
        ortet__near_consider(&near, ortet_text(tool->spelling));
    ortet_value shown = value_of_span(ORTET_STRING, name);
    DENY(why, "ToolNotFound", "there is no tool named ");
    ortet__show(&why->message, &shown, BRIEFLY, AS_JSON);
    if (near.count)
        ortet__near_suggest(&why->message, &near);
    else
        list_offered(&why->message, self);
    return NULL;
}

static void deny_call(denial *why, const layer *by, const granted_tool *tool) {
    DENY(why, "ToolDenied",
         "the %s denies this call to %s: ", by->rank ? "narrowed policy" : "policy",
         tool->spelling);
}

static bool has_room(denial *why, const rule_walk *walk) {
    if (!walk->budget || account_spent(walk->budget) < walk->rule->max_calls)
        return true;
    uint64_t most = walk->rule->max_calls;
    deny_call(why, walk->from, walk->tool);
    if (most)
        ortet__buffer_format(&why->message, "its budget of %" PRIu64 " call%s is spent", most,
                             most == 1 ? "" : "s");
    else
        buffer_add_text(&why->message, "it allows 0 calls");
    ortet__buffer_format(&why->message, " (rule %s.max_calls)", walk->rule->place);
    return false;
}

static bool all_have_room(denial *why, const authority *self, const granted_tool *tool) {
    for (rule_walk walk = {.within = self, .tool = tool}; next_rule(&walk);)
        if (!has_room(why, &walk))
            return false;
    return true;
}

bool ortet__authority_check(bool *needs_approval, denial *why, authority *self,
                            const granted_tool *tool, const ortet_value *args) {
    *needs_approval = false;
    /* These come first, as no change to the arguments would help. */
    for (size_t i = 0; i < self->layer_count; i++) {
        const uint32_t *starts = &self->layers[i]->covered.starts[tool->index];
        if (self->layers[i]->rules->lists_tools && starts[0] == starts[1]) {
            deny_call(why, self->layers[i], tool);
            buffer_add_text(&why->message, "no entry under \"tools\" matches it");
            list_offered(&why->message, self);
            return false;
        }
    }
    for (rule_walk walk = {.within = self, .tool = tool}; next_rule(&walk);)
        if (!walk.rule->max_calls)
            return has_room(why, &walk);
    buffer reason = {0};
    if (tool->args && !ortet__schema_check(&reason, tool->args, tool->args, args)) {
        DENY(why, "TypeError", "%s(): ", tool->spelling);
        ortet__buffer_absorb(&why->message, &reason);
        return false;
    }
    for (rule_walk walk = {.within = self, .tool = tool}; next_rule(&walk);) {
        *needs_approval |= walk.rule->approve;
        if (walk.rule->args && !ortet__schema_check(&reason, walk.rule->args, tool->args, args)) {
            deny_call(why, walk.from, tool);
            ortet__buffer_absorb(&why->message, &reason);
            return false;
        }
    }
    return all_have_room(why, self, tool);
}

/* Without `why`, it does not look whether there is room. */
static bool add_to_budgets(denial *why, authority *self, const granted_tool *tool, int calls) {
    rule_walk walk = {.within = self, .tool = tool};
    do {
        if (!next_rule(&walk))
            return true;
    } while (!walk.budget);
    lock_take(ledger_lock(self->tenant));
    bool allowed = !why || all_have_room(why, self, tool);
    for (bool more = allowed; more; more = next_rule(&walk))
        if (walk.budget)
            atomic_store_explicit(&walk.budget->spent,
                                  min_u64(account_spent(walk.budget) + (uint64_t)calls, INT64_MAX),
                                  memory_order_relaxed);
    lock_release(ledger_lock(self->tenant));
    return allowed;
}

bool ortet__authority_spend(denial *why, authority *self, const granted_tool *tool) {
    return add_to_budgets(why, self, tool, 1);
}

void ortet__authority_refund(authority *self, const granted_tool *tool) {
    (void)add_to_budgets(NULL, self, tool, -1);
}

void ortet__authority_charge(authority *self, ortet_span tool) {
    const granted_tool *found = ortet__grants_find(ortet__authority_grants(self), tool);
    if (found)
        (void)add_to_budgets(NULL, self, found, 1);
}

const granted_step *ortet__authority_step(size_t *index, const authority *self,
                                          const granted_tool *tool) {
    for (; self && self->grants && *index < self->grants->step_count; ++*index)
        if (ortet__tool_matches(tool, self->grants->steps[*index].tools))
            return &self->grants->steps[*index];
    return NULL;
}

const http_access *ortet__authority_http(const authority *self) {
    static const http_access off = {0};
    return self ? &self->http : &off;
}

bool ortet__authority_is_audited(const authority *self) {
    return self && self->grants && self->grants->audit_log >= 0;
}

int ortet__authority_audit(const authority *self, ortet_span line) {
    if (!ortet__authority_is_audited(self))
        return 0;
    ortet_grants *grants = self->grants;
    held_signals held = ortet__hold_write_signals();
    /* With O_APPEND one write lands whole, so lines from other threads do not come between. One
     * that a full disk cut short is ended first, or it would spoil this one. */
    int failure = 0;
    for (bool has_begun = false; line.length && !failure;) {
        bool mends = !has_begun && atomic_exchange(&grants->audit_is_torn, false);
        ssize_t written =
            write(grants->audit_log, mends ? "\n" : line.data, mends ? 1 : line.length);
        if (written <= 0)
            failure = !written ? EIO : errno == EINTR ? 0 : errno;
        if (written <= 0 && (mends || (has_begun && failure)))
            grants->audit_is_torn = true;
        if (written > 0 && !mends)
            line = (ortet_span){line.data + written, line.length - (size_t)written};
        has_begun |= written > 0 && !mends;
    }
    return ortet__release_write_signals(&held, failure);
}
