/* Samples the report at a fixed interval, for the charts of the status page. */
#include "trend.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/thread.h"

#include <stdlib.h>

enum { interval_s = 5, samples_max = 3600 / interval_s };
/* A full series takes about 30 KB. Partitions past this limit get no series. */
enum { series_max = 192 };

struct zd_trend {
    zd_current_service *current;
    pthread_t sampler;
    zd_wakeup stop;

    pthread_mutex_t lock; /* guards the rest */
    json_t *series;
};

/* Takes the value. */
static void pick(json_t *sample, const char *name, json_t *value)
{
    if (json_object_size(sample) < series_max)
        json_object_set(sample, name, value);
    json_decref(value);
}

/* One value for each series. */
static json_t *sample_of(const zd_report *report)
{
    json_t *sample = json_object();
    pick(sample, "uptime", json_real((double)report->uptime / ZD_SECOND));
    pick(sample, "messages", json_integer((json_int_t)report->tally.messages));
    ZD_EACH (table, report->tables) {
        ZD_SCOPED(zd_text_free) char *name = zd_format("changes/%s", table->table->name);
        pick(sample, name, json_integer((json_int_t)table->counted.changes));
    }
    ZD_EACH (lag, report->kafka.partitions) {
        ZD_SCOPED(zd_text_free) char *name = zd_format("lag/%s/%d", lag->topic, lag->partition);
        int64_t messages = report->kafka.up ? zd_lag_messages(lag) : -1;
        pick(sample, name, messages < 0 ? json_null() : json_integer(messages));
    }
    return sample;
}

/* A series that the sample lacks, such as a deleted topic's, is dropped. */
static void extend(zd_trend *trend, json_t *sample)
{
    ZD_LOCK(&trend->lock);
    json_t *extended = json_object(), *value;
    const char *name;
    json_object_foreach (sample, name, value) {
        json_t *old = json_object_get(trend->series, name),
               *values = old ? json_incref(old) : json_array();
        if (json_array_size(values) == samples_max)
            json_array_remove(values, 0);
        json_array_append(values, value);
        json_object_set_new(extended, name, values);
    }
    json_decref(trend->series);
    trend->series = extended;
}

static void take_sample(zd_trend *trend)
{
    ZD_LOCK_SHARED(&trend->current->lock);
    zd_service *service = trend->current->service;
    if (service == NULL)
        return;
    ZD_SCOPED(zd_report_free) zd_report report;
    service->ops->report(service, ZD_REPORT_COUNTS, &report);
    ZD_SCOPED(zd_document_free) json_t *sample = sample_of(&report);
    extend(trend, sample);
}

static void *sample_regularly(void *argument)
{
    zd_trend *trend = argument;
    do
        take_sample(trend);
    while (!zd_wakeup_wait(&trend->stop, interval_s * ZD_SECOND));
    return NULL;
}

zd_trend *zd_trend_start(zd_current_service *current)
{
    zd_trend *trend = zd_alloc(1, sizeof *trend);
    *trend = (zd_trend){.current = current,
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .stop = ZD_WAKEUP_INITIALIZER,
                        .series = json_object()};
    trend->sampler = zd_thread_start("trend", sample_regularly, trend);
    return trend;
}

void zd_trend_stop(zd_trend *trend)
{
    if (trend == NULL)
        return;
    zd_wakeup_raise(&trend->stop);
    pthread_join(trend->sampler, NULL);
    json_decref(trend->series);
    free(trend);
}

json_t *zd_trend_report(zd_trend *trend)
{
    ZD_LOCK(&trend->lock);
    return json_deep_copy(trend->series);
}
