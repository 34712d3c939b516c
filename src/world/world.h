/* A world is the whole state of a sandbox: files, open files and processes. It holds nothing of the
 * engine, so copying it is all that a fork takes. */
#ifndef ORTET_WORLD_WORLD_H
#define ORTET_WORLD_WORLD_H

#include "base/hash.h"
#include "engine/engine.h"
#include "gate/gate_state.h"
#include "image/pool.h"
#include "vfs/vfs.h"
#include "world/rlimits.h"

enum { MAX_DESCRIPTORS = 1024, MAX_PIPES = 1024, MAX_ENDED = 4096 };
enum { PIPE_CAPACITY = 64 << 10, PIPE_ATOM = 4096 };

/* Only one resident runs at a time, so they can all have the same id. */
enum { RESIDENT_PID = 2, FIRST_UMASK = 022 };

#define MAX_COMMAND_BYTES ((size_t)256 << 20)

struct executable;

/* What a background process needs of the runtime, which may never have run its program. */
typedef struct executable_loader {
    /* Fills in one of `programs`, or sets `cannot_unwind`. */
    ortet_status (*load)(struct executable *self, bool counts_fuel, bool unwinds, ortet_error *err);
    /* Gives its precompiled program a twin; see engine/engine.h. */
    ortet_status (*load_twin)(struct executable *self, ortet_error *err);
    /* Loads a program of `host` by its name, or a command by its bytes. NULL if there is none. */
    ortet_status (*find)(struct executable **out, struct executable *host, bool is_command,
                         ortet_span key, ortet_error *err);
} executable_loader;

static inline size_t program_index(bool counts_fuel, bool unwinds) {
    return counts_fuel + 2 * (size_t)unwinds;
}

/* A loaded guest: what its processes start from. It outlives them. */
struct executable {
    const char *name;
    digest id; /* of all that makes it this very guest; see runtime/pins.h */
    archive files;
    /* Plain, and counting fuel. Each is loaded before the first run that needs it. */
    engine *engines[2];
    _Atomic(program *) programs[4]; /* the last two are unwindable; see program_index */
    atomic_bool cannot_unwind;
    const executable_loader *loader;
    struct executable *pack; /* of a guest's program */
    ortet_span command;      /* the module of one that the host has installed */
    stock supply;            /* holds the golden image */
    globals start;
    uint32_t stop_table;
    /* For guests/process_abi.h. `links` is the manifest's map, or NULL. */
    bool is_unix, can_start, can_fork, can_turn;
    bool has_preamble; /* to be called before `_start`; see engine/prepare.h */
    const ortet_value *links;
};

/* WASI's, for a descriptor and for those that are opened through it. */
typedef struct rights {
    uint32_t base, inheriting;
} rights;

/* What descriptors point at. Duplicates share one, and with it the offset. */
typedef struct open_file {
    uint32_t users; /* 0 if the entry is free */
    uint8_t device;
    bool readable, writable, appends, nonblocking;
    bool preopened;
    bool is_guessed;    /* see `guesses_paths` */
    uint8_t sync_flags; /* WASI's */
    rights withheld;    /* from stock programs */
    uint64_t version;   /* of a host's file; see vfs/mirror.h */
    vnode node;         /* its number is 0 for a standard stream, and for a pipe that is no FIFO */
    uint64_t offset;    /* of a pipe or a socket, its index */
    /* In a folder, `offset` counts the entries read and this names the last of them. Going on by
     * name skips nothing when a program removes entries while it lists them. */
    uint8_t cursor_length;
    char cursor[MAX_NAME];
} open_file;

static inline bool is_stream(const open_file *file) {
    return (file->device >= DEVICE_STDIN && file->device <= DEVICE_PIPE) ||
           file->device == DEVICE_SOCKET;
}

/* It is free while neither end is open. */
typedef struct pipe_state {
    uint32_t readers, writers; /* open files */
    uint64_t fifo;             /* an inode of the writable tree, or 0 */
    uint64_t openings;         /* of a FIFO, that found its other end */
    uint32_t start, length;
    char *data; /* PIPE_CAPACITY bytes, once it has been written */
} pipe_state;

static inline bool pipe_is_readable(const pipe_state *self) {
    return self->length || !self->writers;
}

static inline bool pipe_is_writable(const pipe_state *self) {
    return PIPE_CAPACITY - self->length >= PIPE_ATOM || !self->readers;
}

typedef struct signal_sets {
    uint64_t ignored, caught, blocked, pending;
} signal_sets;

/* A child that has not been waited for. */
typedef struct exit_record {
    uint32_t pid, group, status;
} exit_record;

/* Measured on the host, so it is not stored, and reaches a guest only through the event log. */
typedef struct process_usage {
    uint64_t cpu, children_cpu, memory, children_memory;
    uint64_t earlier_cpu; /* of a resident, before its latest run */
    uint64_t born;        /* on the host's clock, when it first ran */
} process_usage;

typedef struct parked_record parked_record;

/* A library of the world's that a process has added to its table; see libraries.h. */
typedef struct library_link {
    uint32_t number, address;
} library_link;

typedef struct process {
    struct executable *executable;
    image *memory;      /* as last loaded or captured */
    uint64_t inherited; /* what its parent had grown when it forked; see kernel/fork.c */
    globals registers;
    /* The settings that the guest has been told of; see `randomness`. */
    uint64_t seed_epoch, env_epoch;
    uint32_t descriptor_count;
    uint32_t *descriptors; /* one more than an index in the open files; 0 if closed */
    uint64_t closes_on_exec[MAX_DESCRIPTORS / 64];
    uint32_t folder; /* the working directory, as a descriptor holds it; 0 for the home folder */
    uint32_t umask;
    /* A stock WASI program gives "a" and "/a" alike, as "a" in its preopened folder. */
    bool guesses_paths;
    bool is_stock; /* stock.h binds it */
    bool is_in_preamble;
    bool lingers;          /* a resident wants turns in the runs of others */
    parked_record *parked; /* see parked.h; NULL for a resident, and during a job */
    uint64_t lock_owner;   /* 0 until it asks for a record lock */
    signal_sets signals;
    rlimits limits;
    process_usage usage;
    buffer ended; /* of exit_record */
    buffer links; /* of library_link */
} process;

/* Takes a reference to `newer`. */
static inline void process_set_image(process *self, image *newer) {
    ortet__image_release(self->memory);
    self->memory = newer;
}

/* Whether most of what it has grown, at `size`, is inherited. It must then stay on the backing that
 * it shares, since a new one may be a copy of it all. */
static inline bool is_mostly_inherited(const process *self, size_t size) {
    return 2 * self->inherited > size - self->executable->supply.golden->size;
}

static inline bool closes_on_exec(const process *owner, uint64_t fd) {
    return owner->closes_on_exec[fd / 64] >> (fd % 64) & 1;
}

static inline void set_closes_on_exec(process *owner, uint64_t fd, bool closes) {
    owner->closes_on_exec[fd / 64] &= ~((uint64_t)1 << (fd % 64));
    owner->closes_on_exec[fd / 64] |= (uint64_t)closes << (fd % 64);
}

typedef struct file_lock file_lock;

/* Outside src/world and src/kernel, only `files` may be used. */
typedef struct world {
    vfs files;
    gate_state outside;
    uint32_t open_count, process_count, pipe_count, lock_count;
    uint32_t parked_count; /* the last so many processes */
    uint32_t last_pid;
    open_file *open;
    process *processes; /* the residents and, between jobs, those in the background */
    pipe_state *pipes;
    file_lock *locks;        /* see locks.h */
    struct network *network; /* see sockets.h; NULL until it has had a socket */
    buffer libraries;        /* of digest; see libraries.h */
    uint64_t last_lock_owner;
    uint64_t pipe_changes; /* and of sockets and locks; only wakes waiters, and is not stored */
} world;

/* False for lack of memory, which leaves `out` empty. */
bool ortet__world_copy(world *out, const world *from);
void ortet__world_release(world *self);

static inline uint32_t world_resident_count(const world *self) {
    return self->process_count - self->parked_count;
}

static inline struct executable *world_resident(const world *self, size_t index) {
    return self->processes[index].executable;
}

/* The guests' monotonic clock, as last read. */
static inline uint64_t world_clock(const world *self) {
    return gate_state_clock(&self->outside);
}

/* The settings that a resident has been told of. Each count rises when its setting changes. */
typedef struct epochs {
    uint64_t seed, env;
} epochs;

/* Zeros if it has not been started. */
epochs ortet__resident_epochs(const world *self, const struct executable *executable);

/* Notes what the resident is about to be told. It has seen the monotonic clock read `clock`. */
void ortet__resident_update(world *self, uint32_t index, epochs told, uint64_t clock);

/* Its process of that guest: the resident, or else the background one with the record's id. NULL if
 * there is none. */
const process *ortet__process_like(const world *self, const struct executable *executable,
                                   const parked_record *parked);

/* The bytes of its processes' images that `newer` does not share. */
uint64_t ortet__world_bytes_beyond(const world *self, const world *newer);

/* For a plain module, which is alone. The first is NULL unless there is just one resident. The
 * second starts it if need be, and shares `memory`; it is false for lack of memory. */
image *ortet__sole_memory(const world *self);
bool ortet__set_sole_memory(world *self, struct executable *module, image *memory);

/* Functions below return an errno value, on the terms of tree.h. */

/* Adds a resident after the others, at the guest's golden image, and mounts its files. */
int ortet__process_start(world *self, struct executable *executable);

/* Mounts the guest's files and makes its links, unless that has been done. */
int ortet__executable_mount(world *self, struct executable *executable);

/* Adds a device to /dev, or a folder for DEVICE_NONE, unless the name is taken. A full disk does
 * not stop it. */
int ortet__add_to_devices(vfs *files, const char *name, device which);

/* The guest whose files are this mount, or NULL. */
struct executable *ortet__mounted_executable(const vfs *files, uint32_t mount_number);

/* Overwrites `out` with a process at the golden image that has no descriptors. */
void ortet__process_init(process *out, struct executable *executable);

/* The same, with what a child takes from its parent. Release it even after a failure. */
int ortet__process_inherit(process *out, world *self, const process *parent,
                           struct executable *executable);

/* What an exec does to a process's state. */
int ortet__process_exec(world *self, process *owner, struct executable *executable);

/* The first closes its files, and the second frees the rest. */
int ortet__process_close_all(world *self, process *owner);
void ortet__process_release(process *self);

/* Opens those of descriptors 0 to 2 that are closed, or all three for a shell. */
int ortet__process_open_streams(world *self, process *owner);

/* Adds an open file with one user, and gives its entry as a descriptor would hold it. */
int ortet__file_add(uint32_t *entry, world *self, const open_file *file);

/* Takes a user from an entry, which may be 0. */
int ortet__file_drop(world *self, uint32_t entry);

/* Applying an overlay turns its own files into mirrors of what was written. An entry that still has
 * the version from before the file was changed must give it up, and follow the path. The first
 * function says whether any must; the second takes the files as they were. */
bool ortet__world_has_outdated(const world *self, const vfs *after);
int ortet__world_drop_outdated(world *self, vfs *before);

/* The index of the FIFO's pipe, or else of a free one. */
int ortet__pipe_find(uint64_t *out, world *self, uint64_t fifo);

/* NULL if the descriptor is not open. Valid until a file is next opened. */
static inline open_file *descriptor_file(const world *self, const process *owner, uint64_t fd) {
    if (fd >= owner->descriptor_count || !owner->descriptors[fd])
        return NULL;
    return &self->open[owner->descriptors[fd] - 1];
}

/* The lowest closed descriptor from `lowest` up that its limit allows, or MAX_DESCRIPTORS. */
uint32_t ortet__descriptor_vacant(const process *owner, uint32_t lowest);

/* `fd` must be closed. */
int ortet__descriptor_open(world *self, process *owner, uint32_t fd, const open_file *file,
                           bool cloexec);
int ortet__descriptor_close(world *self, process *owner, uint64_t fd);

/* Points `fd`, which must be closed, at an entry that is in use. */
int ortet__descriptor_set(world *self, process *owner, uint32_t fd, uint32_t entry);

/* Closes `to` first, unless it is `from`. */
int ortet__descriptor_copy(world *self, process *owner, uint64_t from, uint64_t to);

#endif
