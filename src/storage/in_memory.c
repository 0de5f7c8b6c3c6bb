/* The storage driver that keeps its files in memory. */
#include "zipperd/storage/in_memory.h"

#include "driver.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/thread.h"

#include <stdlib.h>

/* A folder that was made explicitly is an empty object whose path ends with a slash. */
typedef struct {
    char *path;
    zd_buf contents;
    int64_t changed;
    bool if_absent; /* of a put that has not taken effect yet */
} object;

typedef ZD_LIST(object) objects;

typedef struct {
    zd_fault_plan *plan;
    void *plan_context;
    pthread_mutex_t lock; /* guards the rest */
    objects stored;       /* by path */
    objects delayed;
} memory;

static void object_free(object *freed)
{
    free(freed->path);
    zd_buf_free(&freed->contents);
}

/* Here and below, the caller holds the lock. Returns the index of the first object whose path is
 * not less than `path`. */
static size_t lower_bound(const memory *state, const char *path)
{
    size_t at = 0;
    while (at < state->stored.count && strcmp(state->stored.items[at].path, path) < 0)
        at++;
    return at;
}

/* With `or_below`, an object below the folder of that path counts too. */
static object *find(const memory *state, const char *path, bool or_below)
{
    ZD_EACH (each, state->stored)
        if (or_below ? zd_is_within(each->path, path) : strcmp(each->path, path) == 0)
            return each;
    return NULL;
}

static void erase(memory *state, object *erased)
{
    object_free(erased);
    const object *end = state->stored.items + state->stored.count--;
    memmove(erased, erased + 1, (size_t)(end - erased - 1) * sizeof *erased);
}

/* Takes ownership of the object. Returns false if it was to be put only if absent, and is not. */
static bool insert(memory *state, object put)
{
    object *old = find(state, put.path, false);
    if (old != NULL && put.if_absent) {
        object_free(&put);
        return false;
    }
    if (old != NULL)
        erase(state, old);
    size_t at = lower_bound(state, put.path);
    ZD_PUSH_AT(state->stored, at, put);
    return true;
}

/* Sets err if there is a fault. The caller does not hold the lock. */
static zd_storage_fault ask_plan(const zd_storage *storage, zd_operation operation,
                                 const char *path, zd_error *err)
{
    const memory *state = storage->state;
    zd_storage_fault fault =
        state->plan ? state->plan(state->plan_context, operation, path) : ZD_NO_FAULT;
    if (fault != ZD_NO_FAULT)
        zd_fail_as(err, fault == ZD_FAULT_FAIL ? ZD_ERROR_IO : ZD_ERROR_UNKNOWN_OUTCOME,
                   "a planned fault hit %s", path);
    return fault;
}

static bool create(zd_upload *upload, zd_error *err)
{
    (void)err;
    upload->state = zd_alloc(1, sizeof(zd_buf));
    return true;
}

static bool write_bytes(zd_upload *upload, zd_slice bytes, zd_error *err)
{
    (void)err;
    zd_put(upload->state, bytes);
    return true;
}

static bool end(zd_upload *upload, bool keep, zd_error *err)
{
    zd_storage *storage = upload->storage;
    memory *state = storage->state;
    object put = {zd_format("%s", upload->path), *(zd_buf *)upload->state, zd_now(),
                  upload->flags & ZD_PUT_IF_ABSENT};
    free(upload->state);
    zd_storage_fault fault =
        keep ? ask_plan(storage, ZD_OPERATION_PUT, put.path, err) : ZD_FAULT_FAIL;
    ZD_LOCK(&state->lock);
    if (fault == ZD_FAULT_FAIL) {
        object_free(&put);
        return false;
    }
    if (fault == ZD_FAULT_DELAY)
        ZD_PUSH(state->delayed, put);
    else if (!insert(state, put) && fault == ZD_NO_FAULT)
        return zd_fail_as(err, ZD_ERROR_CONFLICT, "cannot commit %s: it exists", upload->path);
    return fault == ZD_NO_FAULT;
}

static bool read_range(zd_storage *storage, const char *path, uint64_t offset, size_t len,
                       zd_buf *out, zd_error *err)
{
    memory *state = storage->state;
    if (ask_plan(storage, ZD_OPERATION_READ, path, err) != ZD_NO_FAULT)
        return false;
    ZD_LOCK(&state->lock);
    const object *found = find(state, path, false);
    if (found == NULL)
        return zd_fail_as(err, ZD_ERROR_NOT_FOUND, "%s does not exist", path);
    if (offset < found->contents.len)
        zd_put(out, (zd_slice){found->contents.data + offset,
                               ZD_MIN(len, found->contents.len - offset)});
    return true;
}

static bool stat_file(zd_storage *storage, const char *path, zd_file_info *out, zd_error *err)
{
    memory *state = storage->state;
    ZD_LOCK(&state->lock);
    const object *found = find(state, path, true);
    if (found == NULL)
        return zd_fail_as(err, ZD_ERROR_NOT_FOUND, "%s does not exist", path);
    *out = (zd_file_info){.bytes = found->contents.len, .changed = found->changed};
    return true;
}

static bool list(zd_storage *storage, const char *folder, bool recursive, zd_names *out,
                 zd_error *err)
{
    memory *state = storage->state;
    if (ask_plan(storage, ZD_OPERATION_LIST, folder, err) != ZD_NO_FAULT)
        return false;
    ZD_LOCK(&state->lock);
    ZD_EACH (each, state->stored) {
        if (!zd_is_within(each->path, folder) || strcmp(each->path, folder) == 0)
            continue;
        const char *below = each->path + strlen(folder) + 1;
        zd_slice name = {below, recursive ? strlen(below) : strcspn(below, "/")};
        if (name.len > 0 && name.data[name.len - 1] != '/' &&
            (out->count == 0 || !zd_slice_is(name, out->items[out->count - 1])))
            ZD_PUSH(*out, zd_format("%.*s", ZD_SHOW(name)));
    }
    zd_names_sort(out);
    return true;
}

static bool remove_objects(zd_storage *storage, const char *path, bool or_below, zd_error *err)
{
    memory *state = storage->state;
    zd_storage_fault fault = ask_plan(storage, ZD_OPERATION_REMOVE, path, err);
    ZD_LOCK(&state->lock);
    if (fault == ZD_FAULT_FAIL || fault == ZD_FAULT_DELAY)
        return false;
    for (object *found; (found = find(state, path, or_below)) != NULL;)
        erase(state, found);
    return fault == ZD_NO_FAULT;
}

static bool remove_file(zd_storage *storage, const char *path, zd_error *err)
{
    return remove_objects(storage, path, false, err);
}

static bool remove_all(zd_storage *storage, const char *folder, zd_error *err)
{
    return remove_objects(storage, folder, true, err);
}

static bool make_folder(zd_storage *storage, const char *folder, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *marker = zd_format("%s/", folder);
    return zd_storage_put(storage, marker, zd_slice_of(""), 0, err);
}

static void free_state(void *context)
{
    memory *state = context;
    ZD_EACH (each, state->stored)
        object_free(each);
    ZD_EACH (each, state->delayed)
        object_free(each);
    free(state->stored.items);
    free(state->delayed.items);
    free(state);
}

zd_storage *zd_memory_storage_new(void)
{
    static const zd_storage_driver driver = {
        .create = create,
        .write = write_bytes,
        .end = end,
        .read = read_range,
        .stat = stat_file,
        .list = list,
        .remove = remove_file,
        .remove_all = remove_all,
        .make_folder = make_folder,
        .free = free_state,
    };
    memory *state = zd_alloc(1, sizeof *state);
    *state = (memory){.lock = PTHREAD_MUTEX_INITIALIZER};
    return zd_storage_new(&driver, state);
}

void zd_memory_storage_set_plan(zd_storage *storage, zd_fault_plan *plan, void *context)
{
    memory *state = storage->state;
    state->plan = plan;
    state->plan_context = context;
}

void zd_memory_storage_deliver(zd_storage *storage)
{
    memory *state = storage->state;
    ZD_LOCK(&state->lock);
    ZD_EACH (put, state->delayed)
        insert(state, *put);
    state->delayed.count = 0;
}
