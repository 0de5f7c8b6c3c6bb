/* The whole job in one process: a shop, a broker, and the same service that `run` starts. */
#include "demo.h"

#include "zipperd/base/clock.h"
#include "zipperd/input/kafka.h"

#include <poll.h>

/* The embedded broker keeps only about 5 MB in a partition, so the orders need several
 * partitions. */
enum { partition_count = 8 };
enum { lag_lines = 6, lag_check_ms = 5 };

static const char full_bar[] = "########################################";
static const int64_t catch_up_timeout = 60 * ZD_SECOND;

static bool send_orders(zd_embedded_broker *broker, const zd_shop *shop, zd_console *console,
                        zd_error *err)
{
    if (!zd_print(console, err,
                  "1. A shop sends its binlog to Kafka\n\n"
                  "A week of %s made-up orders goes to a broker inside this process, as %s\n"
                  "Debezium messages. %s of them come late, and %s are repeats.\n",
                  zd_count(shop->orders.count).text, zd_count(shop->events.count).text,
                  zd_count(shop->late).text, zd_count(shop->repeated).text))
        return false;
    ZD_SCOPED(zd_buf_free) zd_buf message = {0};
    ZD_EACH (event, shop->events) {
        message.len = 0;
        zd_shop_put_event(&message, shop, *event);
        if (!zd_embedded_broker_send(broker, (int32_t)(event->order % partition_count),
                                     zd_buf_slice(&message), err))
            return false;
    }
    return zd_embedded_broker_drain(broker, err);
}

/* Below 0 until the broker has answered. */
static int64_t measure_lag(zd_service *service)
{
    ZD_SCOPED(zd_report_free) zd_report report;
    service->ops->report(service, ZD_REPORT_PROCESS, &report);
    return zd_kafka_status_lag(&report.kafka);
}

static bool show_lag(zd_console *console, int64_t elapsed, int64_t lag, int64_t sent, zd_error *err)
{
    int bar = (int)((lag * (int64_t)strlen(full_bar) + sent - 1) / sent);
    return zd_print(console, err, "  %5.2f s  lag %6s%s%.*s\n", (double)elapsed / ZD_SECOND,
                    zd_count((uint64_t)lag).text, bar ? "  " : "", bar, full_bar);
}

static bool watch_lag(const zd_call *call, int64_t sent, zd_error *err)
{
    int64_t started = zd_uptime(), worth_showing = INT64_MAX;
    for (;; poll(NULL, 0, lag_check_ms)) {
        int64_t lag = measure_lag(call->service), elapsed = zd_uptime() - started;
        if (lag >= 0 && lag <= worth_showing) {
            if (!show_lag(call->console, elapsed, lag, sent, err))
                return false;
            worth_showing = ZD_MAX(lag - sent / lag_lines, 0);
        }
        if (lag == 0)
            return true;
        if (zd_stop_requested() || elapsed > catch_up_timeout)
            return zd_fail(err, "ingestion stopped short of the end of the topic");
    }
}

static bool build_table(const zd_call *call, const zd_shop *shop, zd_error *err)
{
    bool ok = zd_print(call->console, err,
                       "\n2. zipperd catches up\n\n"
                       "The lag is the number of messages that it has yet to apply.\n\n") &&
              call->service->ops->start(call->service, err) &&
              watch_lag(call, (int64_t)shop->events.count, err);
    ok = call->service->ops->stop_reading(call->service, err) && ok;
    uint64_t versions;
    return ok && call->service->ops->flush(call->service, NULL, err) &&
           zd_demo_audit(call->service, &call->config->tables.items[0], shop, &versions, err) &&
           zd_print(call->console, err,
                    "\nThe table has %s versions. Each of its %s chains matches the shop's "
                    "own record.\n",
                    zd_count(versions).text, zd_count(shop->orders.count).text);
}

static bool run_demo(zd_call call, zd_embedded_broker *broker, const char *folder, zd_error *err)
{
    ZD_SCOPED(zd_shop_free) zd_shop shop = zd_shop_make(call.config->zone);
    call.service =
        zd_open_service(call.config, (zd_open_mode){.writer = true, .serving = true}, err);
    bool ok = call.service != NULL && send_orders(broker, &shop, call.console, err) &&
              build_table(&call, &shop, err) && zd_demo_tour(&call, &shop, folder, err);
    zd_service_close(call.service);
    return ok;
}

static bool run(const zd_call *call, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *folder = zd_demo_make_folder(call->options[ZD_OPTION_DIR], err);
    zd_config *config = folder ? zd_demo_make_config(folder, err) : NULL;
    if (config == NULL)
        return false;
    zd_embedded_broker *broker = zd_embedded_broker_start(
        config->tables.items[0].topics.items[0].name, partition_count, err);
    if (broker != NULL)
        config->kafka.brokers = zd_embedded_broker_address(broker);
    bool ok = broker != NULL &&
              run_demo((zd_call){.console = call->console, .config = config}, broker, folder, err);
    zd_embedded_broker_stop(broker);
    zd_config_free(config);
    return ok;
}

const zd_command zd_demo_command = {
    .name = "demo",
    .synopsis = "[--dir FOLDER]",
    .summary = "See the whole job in a few seconds, with no set-up",
    .help =
        "It sends a made-up shop's orders, some late and some repeated, through an embedded\n"
        "broker and the real pipeline, and checks the result. The config, state and files stay\n"
        "behind for the other commands.\n\n"
        "  --dir FOLDER  A new or empty folder for them. The default is a new temporary one\n\n"
        "Example:\n"
        "  zipperd demo\n",
    .options = ZD_TAKES(DIR),
    .needs = ZD_NEEDS_NOTHING,
    .run = run,
};
