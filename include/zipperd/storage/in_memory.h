/* A storage that keeps its files in memory. It behaves like an object store: it has no links, and
 * its folders are only the prefixes of names. Tests can make it fail, delay and lose replies. */
#pragma once

#include "zipperd/storage/storage.h"

typedef enum {
    ZD_OPERATION_PUT,
    ZD_OPERATION_READ,
    ZD_OPERATION_LIST,
    ZD_OPERATION_REMOVE
} zd_operation;

typedef enum {
    ZD_NO_FAULT,
    ZD_FAULT_FAIL,       /* the operation has no effect */
    ZD_FAULT_LOSE_REPLY, /* it takes effect, but reports ZD_ERROR_UNKNOWN_OUTCOME */
    /* It reports ZD_ERROR_UNKNOWN_OUTCOME too. A put then takes effect at
     * zd_memory_storage_deliver, and any other operation never does. */
    ZD_FAULT_DELAY,
} zd_storage_fault;

/* It is called with no lock held, so it may also block, or use the storage. */
typedef zd_storage_fault zd_fault_plan(void *context, zd_operation operation, const char *path);

zd_storage *zd_memory_storage_new(void);
/* From now on, `plan` decides the fate of each operation. NULL means no faults. */
void zd_memory_storage_set_plan(zd_storage *storage, zd_fault_plan *plan, void *context);
/* Carries out the delayed puts, in order. No fence stops them, as none stops a request that is
 * already on its way. */
void zd_memory_storage_deliver(zd_storage *storage);
