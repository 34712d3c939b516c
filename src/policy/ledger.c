#include "policy/ledger.h"

#include <stdlib.h>

enum { MAX_STORED = 50000, MAX_ACCOUNT_NAME = 512 };

static account *new_account(ortet_span name, uint64_t spent) {
    account *self = calloc(1, sizeof *self + name.length + 1);
    if (self) {
        atomic_init(&self->references, 1);
        atomic_init(&self->spent, spent);
        memcpy(self->name, name.data, name.length);
    }
    return self;
}

void ortet__account_release(account *self) {
    if (self && ref_drop(&self->references))
        free(self);
}

/* The index of the first account whose name is not before `name`. */
static size_t place_of(const ledger *self, ortet_span name) {
    size_t low = 0, high = ITEM_COUNT(account *, &self->stored);
    account **accounts = (void *)self->stored.data;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (ortet__span_compare(ortet_text(accounts[middle]->name), name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Adds an account, whose one reference is the ledger's. NULL for lack of memory. */
static account *insert(ledger *self, ortet_span name, uint64_t spent) {
    size_t place = place_of(self, name), later = self->stored.length - place * sizeof(account *);
    account *made = new_account(name, spent);
    if (!made || !ortet__buffer_extend(&self->stored, sizeof(account *))) {
        self->stored.failed = false;
        free(made);
        return NULL;
    }
    account **at = ITEM_AT(account *, &self->stored, place);
    memmove((void *)(at + 1), (void *)at, later);
    made->is_stored = true;
    return *at = made;
}

ledger *ortet__ledger_new(void) {
    ledger *self = calloc(1, sizeof *self);
    if (self) {
        atomic_init(&self->references, 1);
        ortet__lock_init(&self->guard);
    }
    return self;
}

ledger *ortet__ledger_branch(ledger *from) {
    ledger *self = ortet__ledger_new();
    if (!self)
        return NULL;
    self->trunk = from->trunk ? from->trunk : from;
    ref_take(&self->trunk->references);
    lock_take(ledger_lock(from));
    ortet__buffer_add(&self->stored, from->stored.data, from->stored.length);
    lock_release(ledger_lock(from));
    EACH_ITEM (account *, each, &self->stored)
        ref_take(&(*each)->references);
    if (!self->stored.failed)
        return self;
    ortet__ledger_release(self);
    return NULL;
}

void ortet__ledger_release(ledger *self) {
    if (!self || !ref_drop(&self->references))
        return;
    EACH_ITEM (account *, each, &self->stored)
        ortet__account_release(*each);
    ortet__buffer_free(&self->stored);
    ortet__lock_destroy(&self->guard);
    ortet__ledger_release(self->trunk);
    free(self);
}

ortet_status ortet__ledger_load(ledger *self, const ortet_value *spent, ortet_error *err) {
    bool fine = spent->type == ORTET_MAP && spent->length <= MAX_STORED;
    for (size_t i = 0; fine && i < spent->length; i++) {
        const ortet_value *name = &spent->as.items[2 * i], *count = name + 1;
        fine = name->type == ORTET_STRING && name->length <= MAX_ACCOUNT_NAME &&
               !memchr(value_span(name).data, 0, name->length) && count->type == ORTET_INT &&
               count->as.integer >= 0;
    }
    ortet_status status = fine ? ortet__value_check_keys(spent, NULL) : ORTET_INVALID;
    for (size_t i = 0; !status && i < spent->length; i++) {
        const ortet_value *name = &spent->as.items[2 * i], *count = name + 1;
        if (!span_equals(value_span(name), GUARDS_KEY) &&
            !insert(self, value_span(name), (uint64_t)count->as.integer))
            status = ORTET_NOMEM;
    }
    if (status == ORTET_NOMEM)
        return FAIL_NOMEM(err);
    return status ? FAIL(err, ORTET_BAD_SNAPSHOT, "the record of spent budgets is malformed")
                  : ORTET_OK;
}

account *ortet__ledger_account(ledger *self, ortet_span name, bool keeps) {
    lock_take(ledger_lock(self));
    account **nearest = ITEM_AT(account *, &self->stored, place_of(self, name));
    account *found = nearest && span_equals(name, (*nearest)->name) ? *nearest : NULL;
    if (!found && keeps)
        found = insert(self, name, 0);
    if (found)
        ref_take(&found->references);
    lock_release(ledger_lock(self));
    return found || keeps ? found : new_account(name, 0);
}

void ortet__account_write(buffer *pairs, size_t *count, const account *self) {
    uint64_t spent = account_spent(self);
    if (spent) {
        ortet__wire_string(pairs, self->name);
        ortet__wire_int(pairs, (int64_t)spent);
        ++*count;
    }
}

void ortet__ledger_write(buffer *pairs, size_t *count, ledger *self) {
    lock_take(ledger_lock(self));
    EACH_ITEM (account *, each, &self->stored)
        ortet__account_write(pairs, count, *each);
    lock_release(ledger_lock(self));
}
