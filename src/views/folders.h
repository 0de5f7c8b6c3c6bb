/* What views.c needs of the Hive-style folders, besides the functions in views.h. */
#pragma once

#include "zipperd/views/views.h"

/* These three leave the removals queued in the storage. They skip the tables among the log's
 * faults, and add to those. */

/* Updates the folders that the commit changed. They must show the commit before it. */
bool zd_folders_follow(const zd_publisher *publisher, const zd_manifest *manifest, zd_error *err);
/* Lists and updates every folder. Sets *lacked_files if it had to add a file. */
bool zd_folders_inspect(const zd_publisher *publisher, const zd_manifest *manifest,
                        bool *lacked_files, zd_error *err);
bool zd_folders_inspect_table(const zd_publisher *publisher, const zd_manifest *manifest,
                              const char *name, zd_error *err);

/* Compares the stored files and their links with the manifest. */
bool zd_folders_verify(const zd_publisher *publisher, const zd_manifest *manifest,
                       zd_console *console, zd_findings *out, zd_error *err);
