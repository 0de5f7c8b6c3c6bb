#include "fuzzing.h"

#include "zipperd/base/file.h"
#include "zipperd/json/json.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz((zd_slice){(const char *)data, size});
    return 0;
}

zd_slice take_until(zd_slice *rest, char separator)
{
    const char *found = memchr(rest->data, separator, rest->len);
    zd_slice taken = {rest->data, found ? (size_t)(found - rest->data) : rest->len};
    *rest = zd_slice_from(*rest, taken.len + (found != NULL));
    return taken;
}

int file_of(zd_slice contents)
{
    int fd = memfd_create("input", MFD_CLOEXEC);
    bool written = fd >= 0 && zd_write_all(fd, contents) && lseek(fd, 0, SEEK_SET) == 0;
    assert(written);
    return fd;
}

zd_config *config_of(const char *text)
{
    zd_error err;
    zd_config *config = zd_config_parse("fuzz.conf", zd_slice_of(text), &err);
    if (config == NULL) {
        fprintf(stderr, "%s\n%s\n", text, err.text);
        abort();
    }
    return config;
}

const zd_config *sample_config(void)
{
    extern const char fuzz_tables_conf[];
    static const zd_config *config;
    return config = config ? config : config_of(fuzz_tables_conf);
}

zd_schema schema_of(const zd_table *table, zd_arena *arena)
{
    int columns = (int)table->columns.count;
    int *ids = zd_arena_alloc(arena, columns, sizeof *ids);
    zd_layout *layout = zd_arena_alloc(arena, 1, sizeof *layout);
    *layout =
        (zd_layout){zd_arena_alloc(arena, columns + 1, sizeof(zd_slot)), .count = columns + 1};
    for (int i = 0; i < columns; i++) {
        ids[i] = i + 1;
        layout->items[i] = (zd_slot){table->columns.items[i].type.kind, i,
                                     .scale = table->columns.items[i].type.scale};
    }
    layout->items[columns] = (zd_slot){ZD_STRING, .column = columns};
    return (zd_schema){.table = table, .id = 1, .column_ids = ids, .layouts = {layout, 1}};
}

static bool drop_output(zd_console *console, zd_slice text, zd_error *err)
{
    (void)console, (void)text, (void)err;
    return true;
}

static void drop_progress(zd_console *console, const char *text)
{
    (void)console, (void)text;
}

static void drop_log(zd_console *console, zd_level level, const char *text)
{
    (void)console, (void)text;
    assert(level <= ZD_ERROR);
}

static int refuse_to_open(zd_console *console, const char *path, zd_error *err)
{
    (void)console;
    zd_fail(err, "cannot open %s", path);
    return -1;
}

static bool never(zd_console *console)
{
    (void)console;
    return false;
}

zd_console *quiet_console(void)
{
    static zd_console quiet = {drop_output, drop_log, drop_progress, refuse_to_open, never};
    return &quiet;
}

void check_message(const char *text)
{
    assert(text[0] != '\0');
    assert(zd_json_is_utf8(zd_slice_of(text)));
}
