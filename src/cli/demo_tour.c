/* What the demo shows once the table is built. */
#include "demo.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/file.h"

#include <stdlib.h>

enum { days_shown_first = 1, days_shown_last = 2 };

static bool show_chain(const zd_call *call, const zd_order *order, zd_error *err)
{
    const char *operands[] = {call->config->tables.items[0].name, order->number};
    zd_call history = *call;
    history.command = &zd_history_command;
    history.operands = (zd_texts){operands, ZD_COUNT(operands)};
    return zd_print(call->console, err,
                    "\n3. One order's chain\n\n"
                    "The payment of order %s arrived after its shipment, and the shipment twice.\n"
                    "Each is here once, in its place. Status: 1 unpaid, 2 paid, 3 shipping, "
                    "4 received, 5 closed.\n\n",
                    order->number) &&
           history.command->run(&history, err);
}

/* A file's path is pt=DAY/zipper_status=STATUS/NAME. */
static zd_slice day_of(const char *path)
{
    return (zd_slice){path, strcspn(path, "/")};
}

static bool starts_day(const zd_names *files, size_t i)
{
    return i == 0 || !zd_slice_equal(day_of(files->items[i]), day_of(files->items[i - 1]));
}

static void put_tree(zd_buf *out, const zd_names *files)
{
    int days = 0, day = 0;
    for (size_t i = 0; i < files->count; i++)
        days += starts_day(files, i);
    for (size_t i = 0; i < files->count; i++) {
        const char *path = files->items[i];
        day += starts_day(files, i);
        bool shown = day <= days_shown_first || day > days - days_shown_last;
        if (starts_day(files, i) && shown)
            zd_buf_printf(out, "  %.*s/\n", ZD_SHOW(day_of(path)));
        else if (starts_day(files, i) && day == days_shown_first + 1)
            zd_buf_printf(out, "  ... %d more days\n", days - days_shown_first - days_shown_last);
        if (shown)
            zd_buf_printf(out, "    %s\n", path + day_of(path).len + 1);
    }
}

static bool show_files(const zd_call *call, zd_error *err)
{
    ZD_SCOPED(zd_text_free)
    char *root =
        zd_format("%s/%s/zipper", call->config->output_dir, call->config->tables.items[0].name);
    ZD_SCOPED(zd_names_free) zd_names files = {0};
    if (!zd_folder_list(root, &files, err))
        return false;
    ZD_SCOPED(zd_buf_free) zd_buf tree = {0};
    put_tree(&tree, &files);
    return zd_print(call->console, err,
                    "\n4. The files\n\n"
                    "A chain lies under its order's first day: in `active`, then in `history` "
                    "once it closes.\n\n%s/\n%s",
                    root, zd_buf_text(&tree));
}

/* As one word for a shell. The caller frees it. */
static char *shell_word(const char *text)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-+";
    if (text[strspn(text, plain)] == '\0')
        return zd_format("%s", text);
    ZD_SCOPED(zd_buf_free) zd_buf inside = {0};
    for (const char *c = text; *c != '\0'; c++)
        zd_put(&inside, *c == '\'' ? zd_slice_of("'\\''") : (zd_slice){c, 1});
    return zd_format("'%s'", zd_buf_text(&inside));
}

static bool suggest(const zd_call *call, const zd_shop *shop, const char *late_path, zd_error *err)
{
    const zd_order *order = &shop->orders.items[shop->held_back.order];
    int64_t noon_after =
        (zd_day_of(zd_zone_wall(shop->zone, order->steps.items[0].time)) + 1) * ZD_DAY +
        12 * ZD_HOUR;
    const char *table = call->config->tables.items[0].name;
    ZD_SCOPED(zd_text_free) char *self = realpath("/proc/self/exe", NULL);
    ZD_SCOPED(zd_text_free)
    char *program = shell_word(self ? self : "zipperd"), *config = shell_word(call->config->path),
         *late = shell_word(late_path);

    ZD_SCOPED(zd_buf_free) zd_buf out = {0};
    zd_buf_printf(&out, "\n5. What to try next\n\n"
                        "The broker ends with this demo, but the config, state and files stay.\n");
    zd_buf_printf(&out, "\nThat order's delivery was held back. Load it now, and it takes its "
                        "place in the chain:\n");
    zd_buf_printf(&out, "  %s load -c %s %s\n", program, config, late);
    zd_buf_printf(&out, "  %s history -c %s %s %s\n", program, config, table, order->number);
    zd_buf_printf(&out, "\nSee the order as it was at one moment:\n");
    zd_buf_printf(&out, "  %s history -c %s %s %s --at '%s'\n", program, config, table,
                  order->number, zd_wall_text(noon_after).text);
    zd_buf_printf(&out, "\nDeclare the files to Spark, or to hive or trino:\n");
    zd_buf_printf(&out, "  %s ddl -c %s %s --dialect spark\n", program, config, table);
    zd_buf_printf(&out, "\nStart on a table of your own, from its CREATE TABLE:\n");
    zd_buf_printf(&out, "  %s init --help\n", program);
    return call->console->write(call->console, zd_buf_slice(&out), err);
}

static bool leave_held_back(const zd_shop *shop, const char *path, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf line = {0};
    zd_shop_put_event(&line, shop, shop->held_back);
    zd_put_byte(&line, '\n');
    return zd_file_write(path, zd_buf_slice(&line), err);
}

bool zd_demo_tour(const zd_call *call, const zd_shop *shop, const char *folder, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *late_path = zd_format("%s/late.jsonl", folder);
    return leave_held_back(shop, late_path, err) && show_chain(call, &shop->orders.items[0], err) &&
           show_files(call, err) && suggest(call, shop, late_path, err);
}
