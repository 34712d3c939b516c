/* Keeps forks from writing to the golden image's pages.
 *
 * The image's objects are made immortal, so that using them changes no reference count, and its
 * holes are filled, so that no new object lands among them. pymalloc would then give each size of
 * object a page of its own, some twenty for the smallest run. So each run first takes from a
 * nursery in which all sizes lie side by side. */
#include "runtime.h"

#include "../../common/reserve.h"
#include "internal/pycore_dict.h"
#include "internal/pycore_frame.h"
#include "internal/pycore_gc.h"
#include "internal/pycore_interp.h"
#include "internal/pycore_pymem_init.h"
#include "internal/pycore_runtime.h"

/* ---- The nursery. A block follows a header that holds its class, and keeps that class. */

#define HEADER_BYTES 8u
#define FINE_STEP 8u
#define FINE_MAX 512u
#define COARSE_STEP 512u
#define SCAN_WORDS 32u
#define FINE_CLASSES (FINE_MAX / FINE_STEP)
#define BLOCK_MAX (FINE_MAX + (NURSERY_CLASSES - FINE_CLASSES) * COARSE_STEP)

static inline uint32_t class_of_size(size_t size) {
    return size <= FINE_MAX ? (size - 1) / FINE_STEP
                            : FINE_CLASSES + (size - FINE_MAX - 1) / COARSE_STEP;
}

static inline uint32_t size_of_class(uint32_t class) {
    return class < FINE_CLASSES ? (class + 1) * FINE_STEP
                                : FINE_MAX + (class - FINE_CLASSES + 1) * COARSE_STEP;
}

static inline uint32_t *header_of(void *block) {
    return (uint32_t *)((char *)block - HEADER_BYTES);
}

static inline bool in_nursery(const void *block) {
    return (uintptr_t)block - (uintptr_t)guest.nursery.bytes < NURSERY_BYTES;
}

static inline void *nursery_take(size_t size) {
    if (size - 1 >= BLOCK_MAX)
        return NULL;
    uint32_t class = class_of_size(size);
    void *block = guest.nursery.free[class];
    if (block) {
        guest.nursery.free[class] = *(void **)block;
        return block;
    }
    uint32_t end = guest.nursery.used + HEADER_BYTES + size_of_class(class);
    if (end > guest.nursery.allowed)
        return NULL;
    block = guest.nursery.bytes + guest.nursery.used + HEADER_BYTES;
    *header_of(block) = class;
    guest.nursery.used = end;
    return block;
}

void heap_allow(uint32_t bytes) {
    guest.nursery.allowed = Py_MIN(guest.nursery.used + bytes, NURSERY_BYTES);
}

static reserve spare = {.piece_size = 64u << 10};
static bool has_failed_a_library; /* until the rollback that follows */

bool heap_refill(void) {
    return reserve_refill(&spare) && !has_failed_a_library;
}

/* For an allocation that has failed: whether to try again. The code behind threads and tasks is not
 * ready for a small one to fail, and may swallow the error. */
static bool borrow(size_t size) {
    if (reserve_spend(&spare))
        return true;
    _PyThreadStateImpl *thread = (_PyThreadStateImpl *)PyThreadState_Get();
    _PyInterpreterFrame *frame = _PyThreadState_GetFrame(&thread->base);
    if (size <= BLOCK_MAX && frame && (fiber_has_company() || thread->asyncio_running_loop))
        has_failed_a_library |= !Py_IS_TYPE(_PyFrame_GetCode(frame)->co_filename, &source_type);
    return false;
}

static void *malloc_outside(void *context, size_t size) {
    void *block;
    do
        block = _PyObject_Malloc(context, size);
    while (!block && borrow(size));
    return block;
}

static inline void *heap_malloc(void *context, size_t size) {
    void *block = nursery_take(size);
    return block ? block : malloc_outside(context, size);
}

/* CPython has checked the product. */
static void *heap_calloc(void *context, size_t count, size_t each) {
    void *block = nursery_take(count * each);
    if (!block) {
        do
            block = _PyObject_Calloc(context, count, each);
        while (!block && borrow(count * each));
        return block;
    }
    /* Most of a large block, such as the tokenizer's stacks, has never been written and never is.
     */
    uint64_t *words = block;
    size_t length = (count * each + 7) / 8, cleared = 0;
    for (; length - cleared > SCAN_WORDS; cleared += SCAN_WORDS) {
        uint64_t bits = 0;
        for (size_t i = 0; i < SCAN_WORDS; i++)
            bits |= words[cleared + i];
        if (bits)
            memset(words + cleared, 0, SCAN_WORDS * sizeof *words);
    }
    memset(words + cleared, 0, (length - cleared) * sizeof *words);
    return block;
}

static inline void heap_free(void *context, void *block) {
    if (!in_nursery(block)) {
        _PyObject_Free(context, block);
        return;
    }
    void **list = &guest.nursery.free[*header_of(block)];
    *(void **)block = *list;
    *list = block;
}

static void *heap_realloc(void *context, void *block, size_t size) {
    if (!block)
        return heap_malloc(context, size);
    if (!in_nursery(block)) {
        void *resized;
        do
            resized = _PyObject_Realloc(context, block, size);
        while (!resized && borrow(size));
        return resized;
    }
    size_t capacity = size_of_class(*header_of(block));
    if (size <= capacity && (size > capacity / 2 || capacity <= 64))
        return block;
    void *moved = heap_malloc(context, size);
    if (!moved)
        return size <= capacity ? block : NULL;
    memcpy(moved, block, Py_MIN(size, capacity));
    heap_free(context, block);
    return moved;
}

/* These replace CPython's. A call through a pointer is dear in wasm, so they make one only before
 * the heap is sealed, or when tracemalloc has put its hooks in front. */

static inline void *allocate(const PyMemAllocatorEx *domain, size_t size) {
    if (size > (size_t)PY_SSIZE_T_MAX)
        return NULL;
    return domain->malloc == heap_malloc ? heap_malloc(NULL, size)
                                         : domain->malloc(domain->ctx, size);
}

static inline void release(const PyMemAllocatorEx *domain, void *block) {
    if (domain->free == heap_free)
        heap_free(NULL, block);
    else
        domain->free(domain->ctx, block);
}

void *PyObject_Malloc(size_t size) {
    return allocate(&_PyRuntime.allocators.standard.obj, size);
}

void *PyMem_Malloc(size_t size) {
    return allocate(&_PyRuntime.allocators.standard.mem, size);
}

void PyObject_Free(void *ptr) {
    release(&_PyRuntime.allocators.standard.obj, ptr);
}

void PyMem_Free(void *ptr) {
    release(&_PyRuntime.allocators.standard.mem, ptr);
}

/* ---- Immortality. */

typedef struct worklist {
    PyObject **items;
    size_t count, capacity;
    bool failed;
} worklist;

static int push(worklist *work, PyObject *object) {
    if (work->count == work->capacity) {
        size_t capacity = work->capacity * 2 + 4096;
        PyObject **items = (PyObject **)realloc((void *)work->items, capacity * sizeof *items);
        if (!items) {
            work->failed = true;
            return -1;
        }
        work->items = items;
        work->capacity = capacity;
    }
    work->items[work->count++] = object;
    return 0;
}

static int immortalize(PyObject *object, void *work) {
    if (!object || _Py_IsImmortal(object))
        return 0;
    object->ob_refcnt = _Py_IMMORTAL_REFCNT;
    if (PyUnicode_Check(object) && PyUnicode_CHECK_INTERNED(object) == SSTATE_INTERNED_MORTAL)
        ((PyASCIIObject *)object)->state.interned = SSTATE_INTERNED_IMMORTAL;
    return push(work, object);
}

/* The collector's own traversal leaves out what cannot be part of a cycle. */
static void immortalize_referents(PyObject *object, worklist *work) {
    if (PyObject_IS_GC(object))
        Py_TYPE(object)->tp_traverse(object, immortalize, work);
    immortalize((PyObject *)Py_TYPE(object), work);
    if (PyDict_Check(object)) {
        PyObject *key, *value;
        for (Py_ssize_t at = 0; PyDict_Next(object, &at, &key, &value);)
            immortalize(key, work);
    } else if (PyCode_Check(object)) {
        PyCodeObject *code = (PyCodeObject *)object;
        PyObject *parts[] = {code->co_consts,   code->co_names,     code->co_localsplusnames,
                             code->co_filename, code->co_name,      code->co_exceptiontable,
                             code->co_qualname, code->co_linetable, code->co_localspluskinds};
        for (size_t i = 0; i < Py_ARRAY_LENGTH(parts); i++)
            immortalize(parts[i], work);
    } else if (PyType_Check(object) &&
               PyType_HasFeature((PyTypeObject *)object, Py_TPFLAGS_HEAPTYPE)) {
        immortalize(((PyHeapTypeObject *)object)->ht_name, work);
        immortalize(((PyHeapTypeObject *)object)->ht_qualname, work);
    }
}

static int immortalize_all(PyInterpreterState *interpreter) {
    worklist work = {0};
    PyGC_Head *head = &interpreter->gc.permanent_generation.head;
    for (PyGC_Head *node = _PyGCHead_NEXT(head); node != head; node = _PyGCHead_NEXT(node))
        immortalize(_Py_FROM_GC(node), &work);
    immortalize(interpreter->cached_objects.interned_strings, &work);
    while (work.count > 0 && !work.failed)
        immortalize_referents(work.items[--work.count], &work);
    free((void *)work.items);
    return work.failed ? -1 : 0;
}

/* ---- Holes. What fills them is never freed. */

#define SPARE_BYTES (2u << 20)

static int fill_pymalloc(PyInterpreterState *interpreter) {
    for (unsigned class = 0; class < NB_SMALL_SIZE_CLASSES; class++) {
        poolp *used = &interpreter->obmalloc->pools.used[2 * class];
        while (*used != (*used)->nextpool)
            if (!_PyObject_Malloc(NULL, INDEX2SIZE(class)))
                return -1;
    }
    return 0;
}

/* Also leaves room at the top, so that a modest run need not grow the memory. */
static int fill_malloc(void) {
    void *volatile block = malloc(SPARE_BYTES);
    uintptr_t top = (uintptr_t)block;
    free(block);
    for (size_t size = SPARE_BYTES / 2; top && size >= 8; size /= 2) {
        do
            block = malloc(size); /* NOLINT(clang-analyzer-unix.Malloc) */
        while (block && (uintptr_t)block < top);
        free(block);
    }
    return top ? 0 : -1;
}

int heap_seal(void) {
    PyInterpreterState *interpreter = PyInterpreterState_Get();
    PyGC_Collect(); /* also empties the free lists */
    _PyGC_Freeze(interpreter);
    if (immortalize_all(interpreter) < 0 || fill_pymalloc(interpreter) < 0 || !heap_refill() ||
        fill_malloc() < 0) {
        PyErr_NoMemory();
        return -1;
    }
    PyMemAllocatorEx allocator = {NULL, heap_malloc, heap_calloc, heap_realloc, heap_free};
    PyMem_SetAllocator(PYMEM_DOMAIN_MEM, &allocator);
    PyMem_SetAllocator(PYMEM_DOMAIN_OBJ, &allocator);
    return 0;
}
