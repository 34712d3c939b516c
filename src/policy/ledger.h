/* The calls that a tenant has made under each budget. */
#ifndef ORTET_POLICY_LEDGER_H
#define ORTET_POLICY_LEDGER_H

#include "base/lock.h"
#include "base/ref.h"
#include "base/value.h"

/* One budget's count. It may be read at any time, and changes only under its ledger's lock. */
typedef struct account {
    refcount references;
    _Atomic uint64_t spent;
    bool is_stored; /* in its ledger, and so in that one's branches */
    char name[];    /* says which rule it is for, in a stored snapshot too */
} account;

/* Accounts by name. A policy that replaces another finds its accounts here, and so renews none. */
typedef struct ledger {
    refcount references;
    struct ledger *trunk; /* whose lock it uses; NULL if it has its own */
    lock guard;
    buffer stored; /* pointers to accounts, in the order of their names */
} ledger;

static inline lock *ledger_lock(ledger *self) {
    return self->trunk ? &self->trunk->guard : &self->guard;
}

static inline uint64_t account_spent(const account *self) {
    return atomic_load_explicit(&self->spent, memory_order_relaxed);
}

/* NULL for lack of memory. */
ledger *ortet__ledger_new(void);

/* Shares the accounts that `from` has, and not those that either gets later. */
ledger *ortet__ledger_branch(ledger *from);
void ortet__ledger_release(ledger *self);

/* Fills a new ledger. `spent` may be hostile. Its entry GUARDS_KEY is no account. */
#define GUARDS_KEY "guards"
ortet_status ortet__ledger_load(ledger *self, const ortet_value *spent, ortet_error *err);

/* The stored account of that name, or else a new one, which is stored if `keeps` says so. The
 * caller releases it. NULL for lack of memory. */
account *ortet__ledger_account(ledger *self, ortet_span name, bool keeps);
void ortet__account_release(account *self);

/* Adds the wire form of a name and a count to `pairs`, unless nothing was spent. */
void ortet__account_write(buffer *pairs, size_t *count, const account *self);

/* The same for every stored account. */
void ortet__ledger_write(buffer *pairs, size_t *count, ledger *self);

#endif
