/* Exact numbers, whose plain form is text: "19.99", "1E+3", "1/3". */
#ifndef ORTET_SCHEMA_NUMERAL_H
#define ORTET_SCHEMA_NUMERAL_H

#include "schema/compare.h"

typedef struct numeral {
    /* For a check: NaN if the text is no number, or one too large to judge. A big integer borrows
     * `room`. */
    ortet_value number;
    /* `number` is only near it. Even so it is on the right side of any number that it does not
     * equal. */
    bool is_rough;
    bool is_number; /* the text is one, or is "NaN" or "Infinity" */
    double nearest; /* NaN if that is not known */
    integer_room room;
} numeral;

void ortet__numeral_read(numeral *out, ortet_span text);

#endif
