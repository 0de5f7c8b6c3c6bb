/* `erase` removes the whole history of some keys, or lists the erasures. */
#include "command.h"

#include "zipperd/base/clock.h"
#include "zipperd/input/key_list.h"
#include "zipperd/service/erase.h"

#include <stdlib.h>
#include <strings.h>

static bool is_given(const zd_call *call, zd_option option)
{
    return call->options[option] != NULL;
}

static bool check(const zd_call *call, zd_error *err)
{
    bool has_keys = call->operands.count > 1 || is_given(call, ZD_OPTION_KEYS);
    const char *where = call->options[ZD_OPTION_WHERE];
    const zd_table *table;
    if (is_given(call, ZD_OPTION_LIST))
        return (!has_keys && where == NULL && !is_given(call, ZD_OPTION_DRY_RUN)) ||
               zd_fail_usage(err, "--list takes only a table and --json");
    if (is_given(call, ZD_OPTION_JSON))
        return zd_fail_usage(err, "--json is only for --list");
    if (call->operands.count == 0 || (!has_keys && where == NULL))
        return zd_fail_usage(err, "name a table, and then its keys, --keys FILE or --where "
                                  "COLUMN=VALUE; see `zipperd erase --help`");
    if (has_keys && where != NULL)
        return zd_fail_usage(err, "give keys or --where, not both");
    if (where != NULL && strchr(where, '=') == NULL)
        return zd_fail_usage(err, "--where needs COLUMN=VALUE");
    return zd_call_find_keyed_table(call, call->operands.items[0], &table, err);
}

static bool writes(const zd_call *call)
{
    return !is_given(call, ZD_OPTION_LIST) && !is_given(call, ZD_OPTION_DRY_RUN);
}

static bool list_erasures(const zd_call *call, zd_storage *output, zd_error *err)
{
    ZD_SCOPED(zd_erasures_free) zd_erasures erasures = {0};
    const char *name = call->operands.count > 0 ? call->operands.items[0] : NULL;
    const zd_table *table;
    /* A table that has left the config keeps its records. */
    if (!zd_erasures_read(output, call->config, name, &erasures, err) ||
        (name != NULL && erasures.count == 0 && !zd_call_find_table(call, name, &table, err)))
        return false;
    ZD_SCOPED(zd_document_free) json_t *list = json_array();
    ZD_SCOPED(zd_buf_free) zd_buf out = {0};
    ZD_EACH (erasure, erasures) {
        const char *column = erasure->where.count > 0 ? erasure->where.items[0].name : NULL;
        ZD_SCOPED(zd_text_free) char *time = zd_format("%.19sZ", zd_wall_text(erasure->time).text);
        zd_buf_printf(&out, "%s  %s  %s%s%s%s\n", time, erasure->table,
                      zd_count_of(erasure->keys, "key").text, column ? " by " : "",
                      column ? column : "", erasure->is_finished ? "" : "  unfinished");
        *strchr(time, ' ') = 'T';
        json_array_append_new(list, json_pack("{ss ss sI ss? sb}", "time", time, "table",
                                              erasure->table, "keys", (json_int_t)erasure->keys,
                                              "where", column, "finished", erasure->is_finished));
    }
    if (is_given(call, ZD_OPTION_JSON)) {
        out.len = 0;
        zd_document_print(&out, list, JSON_INDENT(2));
        zd_put_byte(&out, '\n');
    } else if (erasures.count == 0) {
        zd_console_log(call->console, ZD_INFO, "nothing has been erased");
    }
    return call->console->write(call->console, zd_buf_slice(&out), err);
}

typedef struct {
    const zd_call *call;
    const zd_table *table;
    zd_erasure draft;
} request;

static void request_free(request *asked)
{
    zd_erasure_free(&asked->draft);
}

static bool add_key(void *context, const char *const *texts, zd_error *err)
{
    request *asked = context;
    return zd_erasure_add_key(&asked->draft, asked->table, texts, err) ||
           zd_fail_usage(err, "%s", err->text);
}

static bool read_operands(request *asked, zd_error *err)
{
    const zd_texts *operands = &asked->call->operands;
    const zd_table *table = asked->table;
    if ((operands->count - 1) % table->key.count != 0) {
        ZD_SCOPED(zd_buf_free) zd_buf names = {0};
        ZD_EACH (column, table->key)
            zd_buf_printf(&names, " %s", table->columns.items[*column].name);
        return zd_fail_usage(err, "give one value for each column of the key of \"%s\":%s",
                             table->name, zd_buf_text(&names));
    }
    for (size_t i = 1; i < operands->count; i += table->key.count)
        if (!add_key(asked, operands->items + i, err))
            return false;
    return true;
}

static bool read_key_file(request *asked, const char *path, zd_error *err)
{
    const zd_call *call = asked->call;
    ZD_SCOPED(zd_fd_close) int fd = call->console->open(call->console, path, err);
    zd_reading reading = {.fd = fd,
                          .name = strcmp(path, "-") == 0 ? "stdin" : path,
                          .record_bytes_max = call->config->message_bytes_max,
                          .encoding = call->options[ZD_OPTION_ENCODING],
                          .console = call->console,
                          .context = asked};
    return fd >= 0 && zd_read_key_list(reading, asked->table, add_key, err);
}

static bool choose_by(request *asked, const zd_column *column, const char *value, zd_error *err)
{
    const zd_table *table = asked->table;
    if (column->mask == ZD_MASK_NULL)
        return zd_fail_usage(
            err, "the column \"%s\" is masked to null, so it has no value to match", column->name);
    if (column->mask == ZD_MASK_LAST4)
        zd_console_log(asked->call->console, ZD_WARNING,
                       "the column \"%s\" has only the last four characters, so this matches "
                       "everyone whose value ends in the same",
                       column->name);
    return zd_erasure_set_where(&asked->draft, table, (int)(column - table->columns.items), value,
                                err) ||
           zd_fail_usage(err, "--where: %s", err->text);
}

static bool read_where(request *asked, const char *where, zd_error *err)
{
    const zd_table *table = asked->table;
    const char *value = strchr(where, '=') + 1;
    zd_slice given = zd_trim((zd_slice){where, (size_t)(value - 1 - where)});
    ZD_SCOPED(zd_text_free) char *name = zd_format("%.*s", ZD_SHOW(given));
    zd_nearest nearest = {.wanted = name};
    /* An unset variable in a script must not erase every row that has no value. */
    if (*value == '\0')
        return zd_fail_usage(err, "--where needs a value after the =");
    ZD_EACH (column, table->columns) {
        if (strcasecmp(column->name, name) == 0)
            return choose_by(asked, column, value, err);
        zd_nearest_offer(&nearest, column->name);
    }
    if (zd_nearest_is_close(&nearest))
        return zd_fail_usage(err, "\"%s\" has no column \"%s\"; did you mean \"%s\"?", table->name,
                             name, nearest.name);
    return zd_fail_usage(err, "\"%s\" has no column \"%s\"; see `zipperd tables`", table->name,
                         name);
}

static bool read_request(request *asked, zd_error *err)
{
    const char *where = asked->call->options[ZD_OPTION_WHERE],
               *path = asked->call->options[ZD_OPTION_KEYS];
    if (!read_operands(asked, err) || (path != NULL && !read_key_file(asked, path, err)) ||
        (where != NULL && !read_where(asked, where, err)))
        return false;
    zd_erasure_end_request(&asked->draft);
    return true;
}

static bool print_plan(const request *asked, const zd_erasure_extent *extent, zd_error *err)
{
    const zd_call *call = asked->call;
    const char *backups = call->config->backup.dir;
    ZD_SCOPED(zd_buf_free) zd_buf out = {0};
    zd_buf_printf(&out, "%s %s of \"%s\": %s stored, with %s and %s.\n",
                  writes(call) ? "Erasing" : "Would erase",
                  zd_count_of(asked->draft.keys, "key").text, asked->table->name,
                  zd_count(extent->keys).text, zd_count_of(extent->changes, "change").text,
                  zd_count_of(extent->dead_letters, "dead letter").text);
    zd_buf_printf(&out, "This rewrites the state and the data files that hold them, and deletes "
                        "every table's replaced files and older Iceberg snapshots.\n");
    if (backups != NULL)
        zd_buf_printf(&out, "One new backup replaces all those in %s.\n", backups);
    if (extent->keys < asked->draft.keys)
        zd_console_log(call->console, ZD_WARNING,
                       "the table has no history of %s; unless it is erased already, check the "
                       "spelling, and give the clear value of a masked key",
                       zd_count_of(asked->draft.keys - extent->keys, "key").text);
    if (extent->unreadable_keys > 0)
        zd_console_log(call->console, ZD_WARNING,
                       "%s could not be searched, because of damage; `zipperd flush` names them, "
                       "and they can be erased by key",
                       zd_count_of(extent->unreadable_keys, "key").text);
    return call->console->write(call->console, zd_buf_slice(&out), err);
}

/* An earlier run of the same command may have left nothing for a new record to cover. */
static bool is_repetition(const zd_erasures *earlier, const zd_erasure *draft,
                          const zd_erasure_extent *extent)
{
    ZD_EACH (erasure, *earlier)
        if (!erasure->is_finished && erasure->request == draft->request)
            return extent->keys + extent->dead_letters == 0;
    return false;
}

static bool count_unfinished(const zd_erasures *erasures, uint64_t *keys)
{
    bool found = false;
    *keys = 0;
    ZD_EACH (erasure, *erasures) {
        found |= !erasure->is_finished;
        *keys += erasure->is_finished ? 0 : erasure->keys;
    }
    return found;
}

static bool erase(const zd_call *call, zd_storage *output, zd_error *err)
{
    ZD_SCOPED(zd_erasures_free) zd_erasures erasures = {0};
    ZD_SCOPED(request_free) request asked = {.call = call};
    if (!zd_call_find_keyed_table(call, call->operands.items[0], &asked.table, err) ||
        !zd_erasures_read(output, call->config, asked.table->name, &erasures, err))
        return false;
    asked.draft = zd_erasure_start(asked.table, &erasures);
    zd_erasure_extent extent;
    if (!read_request(&asked, err) ||
        !zd_service_plan_erasure(call->service, asked.table, &asked.draft, call->console, &extent,
                                 err))
        return false;
    uint64_t keys;
    bool has_unfinished = count_unfinished(&erasures, &keys);
    if (asked.draft.digests.count == 0 && !has_unfinished)
        return zd_print(call->console, err, "The list has 0 keys, so there is nothing to erase.\n");
    if (!print_plan(&asked, &extent, err) ||
        (has_unfinished &&
         !zd_print(call->console, err, "It also finishes an earlier erasure of %s.\n",
                   zd_count_of(keys, "key").text)))
        return false;
    if (!writes(call))
        return true;

    if (asked.draft.digests.count > 0 && !is_repetition(&erasures, &asked.draft, &extent)) {
        if (!zd_erasure_write(output, call->config, &asked.draft, err))
            return false;
        keys += asked.draft.keys;
        ZD_PUSH(erasures, asked.draft);
        asked.draft = (zd_erasure){0};
    }
    return zd_service_finish_erasures(call->service, output, asked.table, &erasures, call->console,
                                      err) &&
           zd_print(call->console, err,
                    "Erased %s. The source topics, and any copies of the files, still have them.\n",
                    zd_count_of(keys, "key").text);
}

static bool run(const zd_call *call, zd_error *err)
{
    ZD_SCOPED(zd_storage_close)
    zd_storage *output = zd_storage_open(call->config, call->config->output_dir, err);
    return output != NULL &&
           (is_given(call, ZD_OPTION_LIST) ? list_erasures : erase)(call, output, err);
}

const zd_command zd_erase_command = {
    .name = "erase",
    .synopsis = "-c FILE TABLE [KEY...] [--keys FILE] [--where COLUMN=VALUE] [--dry-run]",
    .summary = "Remove keys and their whole history for good",
    .help =
        "When it returns, their values are in no file of the state, the output or the backups, and no\n"
        "replay brings them back. A change that is logged later starts a new chain. It deletes all\n"
        "older backups and Iceberg snapshots. If it is interrupted, run it again.\n\n"
        "  --keys FILE           One key on each line, as CSV if it has several columns; - is stdin\n"
        "  --encoding NAME       Of that file, if it is not UTF-8\n"
        "  --where COLUMN=VALUE  Every key that has ever had this value\n"
        "  --dry-run             Only count\n"
        "  --list                Show the erasures so far, of one table or of all\n"
        "  --json                With --list, as a JSON array\n\n"
        "Examples:\n"
        "  zipperd erase -c orders.conf orders 1001 1002\n"
        "  zipperd erase -c orders.conf orders --where buyer_id=42 --dry-run\n"
        "  zipperd erase -c orders.conf --list\n",
    .options = ZD_TAKES(WHERE) | ZD_TAKES(KEYS) | ZD_TAKES(ENCODING) | ZD_TAKES(DRY_RUN) |
               ZD_TAKES(LIST) | ZD_TAKES(JSON),
    .operands_max = SIZE_MAX,
    .needs = ZD_NEEDS_TO_READ,
    .memory.sixteenths = 2,
    .writes = writes,
    .check = check,
    .run = run,
};
