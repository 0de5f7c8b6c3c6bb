/* The entries of the input log, as documents. */
#pragma once

#include "zipperd/commit_log/ingested.h"
#include "zipperd/storage/documents.h"

/* Fills `out`, which is empty, in the order of their numbers. */
bool zd_read_saved_inputs(zd_documents *documents, bool writer, zd_inputs *out, zd_error *err);
bool zd_save_input(zd_documents *documents, const zd_input *input, zd_error *err);
bool zd_remove_saved_input(zd_documents *documents, const zd_input *input, zd_error *err);
