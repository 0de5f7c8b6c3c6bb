/* The last hour of lag and counts. A thread samples the report, whether or not anyone looks. */
#pragma once

#include "zipperd/service/service.h"

typedef struct zd_trend zd_trend;

zd_trend *zd_trend_start(zd_current_service *current);
/* Accepts NULL. */
void zd_trend_stop(zd_trend *trend);

/* Arrays of samples by name: "uptime" in seconds, "messages", "changes/TABLE" and
 * "lag/TOPIC/PARTITION". All end at the newest sample, so one that began later is shorter. Lag is
 * null where the broker did not answer. */
json_t *zd_trend_report(zd_trend *trend);
