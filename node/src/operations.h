/* What JavaScript can ask for. An operation calls the library and nothing of Node's. JavaScript has
 * checked the types of its arguments. */
#ifndef ORTET_NODE_OPERATIONS_H
#define ORTET_NODE_OPERATIONS_H

#include "message.h"

enum { MOST_OBJECTS = 3 };

/* One of the library's objects. */
typedef struct object {
    enum object_kind { NO_OBJECT, RUNTIME, GRANTS, SANDBOX, SNAPSHOT } kind;
    void *pointer;
} object;

void object_free(object self);

typedef struct task {
    const ortet_value *args;
    object objects[MOST_OBJECTS]; /* the subject, and then any that the options name */
    object made;
    writer reply; /* one value, or none */
    ortet_error *err;
} task;

typedef struct operation {
    const char *name;
    ortet_status (*perform)(task *self);
} operation;

/* Each ends with an entry that has no name. */
extern const operation creating_operations[], sandbox_operations[], run_operations[],
    file_operations[], stored_operations[];

/* Notes the object that a call of the library has made, or NULL. */
void task_made(task *self, enum object_kind kind, void *pointer);

ortet_status fail_for_memory(ortet_error *err);

/* A list, as the library takes it. The array is the caller's to free, and NULL if there is none. */
typedef struct pointers {
    void *array;
    size_t count;
} pointers;

/* Returns what stands for the item. It may use `room`, which has `size` zeros. */
typedef const void *item_reader(void *room, const ortet_value *item);

ortet_status read_list(pointers *out, const task *self, const char *key, size_t size,
                       item_reader *read);

/* Each limit is a number, or text such as "5s" or "512M". */
ortet_status read_limits(ortet_limits *out, const ortet_value *map, ortet_error *err);
ortet_status read_duration(double *out, const ortet_value *map, const char *key, ortet_error *err);

void put_calls(writer *out, ortet_calls calls);

#endif
