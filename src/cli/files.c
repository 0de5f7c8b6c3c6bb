/* `files` lists the files of the newest commit. */
#include "command.h"

static bool run(const zd_call *call, zd_error *err)
{
    const zd_config *config = call->config;
    zd_table settings, *table = &settings;
    if (!zd_config_settings(config, call->operands.items[0], table, err))
        return false;
    zd_output output = ZD_ZIPPER;
    while (!table->outputs[output])
        output++;
    if (call->operands.count > 1 && !zd_parse_output(call->operands.items[1], &output, err))
        return false;
    if (output != ZD_SNAPSHOT && !table->outputs[output])
        return zd_fail_usage(err, "%s:%d: the `outputs` of \"%s\" do not include \"%s\"",
                             config->path, table->line, table->name, zd_output_names[output]);

    if (table->flush.merge_on_read)
        return zd_fail(err,
                       "\"%s\" is merge-on-read, so its data files also hold deleted rows; read it "
                       "as the Iceberg table in %s/%s/_iceberg/%s",
                       table->name, config->output_dir, table->name, zd_output_names[output]);

    ZD_SCOPED(zd_manifest_free) zd_manifest manifest;
    if (!zd_read_published(config, &manifest, err))
        return false;
    const zd_table_listing *listing = zd_manifest_table(&manifest, table->name);
    if (listing == NULL)
        return !zd_table_is_discovered(table) ||
               zd_fail_no_table(config, &(zd_nearest){.wanted = table->name}, err);
    if (listing->outputs[output].location != 0)
        return zd_fail(
            err,
            "\"%s\" is still merge-on-read; start the service or run `zipperd flush` to write it again",
            table->name);
    ZD_EACH (file, listing->outputs[output].files) {
        ZD_SCOPED(zd_text_free) char *path = zd_stored_path(table->name, output, file->path);
        if (!zd_print(call->console, err, "%s/%s\n", config->output_dir, path))
            return false;
    }
    return true;
}

const zd_command zd_files_command = {
    .name = "files",
    .synopsis = "-c FILE TABLE [OUTPUT]",
    .summary = "List the files of the newest commit",
    .help =
        "The files are one consistent snapshot. Each is kept for flush.retain_s after it is replaced.\n"
        "OUTPUT is zipper, latest, changes or snapshot. The default is the first of these that the table has.\n"
        "A merge-on-read table can be read only through Iceberg, so it exits 1 for one.\n\n"
        "Example:\n"
        "  zipperd files -c orders.conf orders zipper\n",
    .operands_min = 1,
    .operands_max = 2,
    .needs = ZD_NEEDS_CONFIG,
    .run = run,
};
