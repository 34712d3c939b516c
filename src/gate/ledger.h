/* The calls that a tenant has made under each budget. */
#ifndef ORTET_GATE_LEDGER_H
#define ORTET_GATE_LEDGER_H

#include "base/lock.h"
#include "base/ref.h"
#include "base/value.h"

/* One budget's count. It may be read at any time, and rises only under its ledger's lock. */
typedef struct account {
    refcount references;
    _Atomic uint64_t spent;
    char name[]; /* says which rule it is for, in a stored snapshot too */
} account;

typedef struct ledger {
    refcount references;
    lock guard;
    buffer stored; /* pointers to the accounts that the forks of a loaded snapshot share */
} ledger;

static inline uint64_t account_spent(const account *self) {
    return atomic_load_explicit(&self->spent, memory_order_relaxed);
}

/* NULL for lack of memory. */
ledger *ortet__ledger_new(void);
void ortet__ledger_release(ledger *self);

/* `spent` may be hostile. */
ortet_status ortet__ledger_load(ledger **out, const ortet_value *spent, ortet_error *err);

typedef enum account_origin {
    ACCOUNT_NEW,
    ACCOUNT_STORED_OR_NEW,
    ACCOUNT_STORED /* if there is none, one is stored */
} account_origin;

/* The caller releases it. NULL for lack of memory. */
account *ortet__ledger_account(ledger *self, ortet_span name, account_origin origin);
void ortet__account_release(account *self);

/* Adds the wire form of a name and a count to `pairs`, unless nothing was spent. */
void ortet__account_write(buffer *pairs, size_t *count, const account *self);

/* The same for every stored account. */
void ortet__ledger_write(buffer *pairs, size_t *count, ledger *self);
bool ortet__ledger_stores(ledger *self, const account *one);

#endif
