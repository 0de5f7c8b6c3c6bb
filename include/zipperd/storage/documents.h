/* Small named JSON documents, wherever they are kept. A name may have slashes, as a path has. Any
 * thread may use them. */
#pragma once

#include "zipperd/storage/storage.h"

typedef struct zd_documents zd_documents;

struct zd_documents {
    /* *out is NULL if there is none. Otherwise the caller frees it. */
    bool (*get)(zd_documents *documents, const char *name, json_t **out, zd_error *err);
    /* A NULL document deletes the saved one. Unless it is `durable`, a power cut may undo it. */
    bool (*put)(zd_documents *documents, const char *name, const json_t *document, bool durable,
                zd_error *err);
    /* Adds each document named GROUP/NAME to the object `out`, under its whole name. */
    bool (*list)(zd_documents *documents, const char *group, json_t *out, zd_error *err);
    void (*free)(zd_documents *documents); /* NULL if something else owns them */
};

/* Each document is the file FOLDER/NAME.json, so many processes can share them without a lock. */
zd_documents *zd_documents_in_folder(zd_storage *storage, const char *folder);
/* These last only as long as the process. */
zd_documents *zd_documents_in_memory(void);
/* Accepts NULL. */
void zd_documents_free(zd_documents *documents);
