#include "runtime/dialect.h"

#include <strings.h>

#include "runtime/catalogue.h"

bool ortet__is_dialect(const ortet_runtime *runtime, const char *language) {
    guest *own = NULL;
    return (!strcasecmp(language, DIALECT) || !strcasecmp(language, "typescript")) &&
           ortet__guest_find(&own, runtime, language, NULL);
}

guest *ortet__translator_of(const ortet_runtime *runtime, const char *language) {
    guest *each = ortet__is_dialect(runtime, language) ? runtime->compilers : NULL;
    while (each && !ortet__guest_lists(each, "translates", DIALECT))
        each = each->next;
    return each;
}

guest *ortet__compiler_guest(const ortet_runtime *runtime, const char *name) {
    for (guest *each = runtime->compilers; each; each = each->next)
        if (!strcmp(each->info.name, name) && !ortet_value_get(each->manifest, "added"))
            return each;
    return ortet__translator_of(runtime, name);
}
