/* What views.c needs of the Hive-style folders, besides the functions in views.h. */
#pragma once

#include "zipperd/views/views.h"

/* Makes one folder hold the files that the manifest has for it. */
bool zd_folder_align(const zd_publisher *publisher, const zd_manifest *manifest,
                     zd_changed_folder folder, zd_error *err);
/* Compares the stored files and their links with the manifest. */
bool zd_folders_verify(const zd_publisher *publisher, const zd_manifest *manifest,
                       zd_console *console, zd_findings *out, zd_error *err);
