/* Checks the demo's result against the shop's own record of its orders. */
#include "demo.h"

#include "zipperd/decode/decode.h"

#include <inttypes.h>

typedef struct {
    int64_t starts[ZD_ORDER_STEPS_MAX];
    size_t count, seen;
    bool differs;
} expected_chain;

static bool compare_version(void *context, const zd_version *version, zd_error *err)
{
    (void)err;
    expected_chain *expected = context;
    size_t at = expected->seen++;
    bool last = at + 1 == expected->count;
    expected->differs |= at >= expected->count || version->start != expected->starts[at] ||
                         version->open != last ||
                         (!last && version->end != expected->starts[at + 1]);
    return true;
}

static bool audit_order(zd_engine *engine, const zd_table *table, const zd_shop *shop, size_t index,
                        uint64_t *versions, zd_error *err)
{
    const zd_order *order = &shop->orders.items[index];
    expected_chain expected = {0};
    for (size_t step = 0; step < order->steps.count; step++)
        if (!zd_shop_holds_back(shop, index, step))
            expected.starts[expected.count++] = order->steps.items[step].time;
    *versions += expected.count;

    ZD_SCOPED(zd_buf_free) zd_buf key = {0};
    zd_fold_sink sink = {.context = &expected, .version = compare_version};
    zd_chain chain;
    if (!zd_key_from_texts(table, (const char *[]){order->number}, &key, err) ||
        !zd_engine_history(engine, table, zd_buf_slice(&key), &chain, &sink, err))
        return false;
    return (!expected.differs && expected.seen == expected.count &&
            chain.closed == order->closed) ||
           zd_fail(err, "the chain of order %s is not what happened to it", order->number);
}

static bool audit_count(const char *name, uint64_t found, uint64_t expected, zd_error *err)
{
    return found == expected ||
           zd_fail(err, "the files' count of %s is %" PRIu64 ", but should be %" PRIu64, name,
                   found, expected);
}

bool zd_demo_audit(zd_service *service, const zd_table *table, const zd_shop *shop,
                   uint64_t *versions, zd_error *err)
{
    uint64_t closed = 0;
    *versions = 0;
    for (size_t i = 0; i < shop->orders.count; i++) {
        closed += shop->orders.items[i].closed;
        if (!audit_order(service->engine, table, shop, i, versions, err))
            return false;
    }
    ZD_SCOPED(zd_report_free) zd_report report;
    service->ops->report(service, ZD_REPORT_PROCESS, &report);
    const zd_table_report *published = &report.tables.items[0];
    return audit_count("rows", published->outputs[ZD_ZIPPER].rows, *versions, err) &&
           audit_count("closed chains", (uint64_t)published->history_chains, closed, err) &&
           audit_count("open chains", (uint64_t)published->active_chains,
                       shop->orders.count - closed, err);
}
