/* Finding a string in a dict by its address alone. */
#ifndef ORTET_SPRINT_DICTS_H
#define ORTET_SPRINT_DICTS_H

#include "cursor.h"

#include "internal/pycore_dict.h"

/* These mirror Objects/dictobject.c. */
enum { PERTURB_SHIFT = 5, LOG_OF_BYTE_TABLE = 7, LOG_OF_SHORT_TABLE = 15 };

STEP Py_hash_t known_hash(PyObject *string) {
    return ((PyASCIIObject *)string)->hash;
}

/* Sets `place` to that of the key's value, or leaves it if the dict lacks the key. Fails if only a
 * full lookup can tell. `key` is exactly a str. */
STEP bool look_up(PyObject ***place, PyObject *dict, PyObject *key) {
    if (!PyDict_CheckExact(dict) || known_hash(key) == -1)
        return false;
    PyDictKeysObject *keys = ((PyDictObject *)dict)->ma_keys;
    if (keys->dk_kind != DICT_KEYS_UNICODE || DK_LOG_SIZE(keys) > LOG_OF_SHORT_TABLE)
        return false;
    size_t perturb = (size_t)known_hash(key), probe = perturb;
    UP_TO_4(4, {
        if (i > 0) {
            perturb >>= PERTURB_SHIFT;
            probe = probe * 5 + perturb + 1;
        }
        probe &= DK_SIZE(keys) - 1;
        int index = DK_LOG_SIZE(keys) > LOG_OF_BYTE_TABLE
                        ? ((int16_t *)keys->dk_indices)[probe]
                        : (int)((int8_t *)keys->dk_indices)[probe];
        if (index < 0)
            return index == DKIX_EMPTY;
        PyDictUnicodeEntry *entry = &DK_UNICODE_ENTRIES(keys)[index];
        if (entry->me_key == key) {
            *place = &entry->me_value;
            return true;
        }
        if (known_hash(entry->me_key) == known_hash(key))
            return false;
    });
    return false;
}

#endif
