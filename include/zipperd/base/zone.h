/* Time zones, from the system's tz database. A zone may be shared between threads. */
#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct zd_zone zd_zone;

/* Takes a name such as "Asia/Shanghai", or an offset such as "+08:00". NULL if it is neither.
 * The zone lasts as long as the process. */
const zd_zone *zd_zone_find(const char *name);
const char *zd_zone_name(const zd_zone *zone);

int64_t zd_zone_wall(const zd_zone *zone, int64_t instant);
/* Converts a wall time to an instant. If the clock showed `wall` twice, returns the earlier
 * instant. If the clock skipped `wall`, uses the offset from before the transition. */
int64_t zd_zone_instant(const zd_zone *zone, int64_t wall);
/* Like zd_zone_instant, but if the clock showed `wall` twice, returns the instant closer to
 * `near`. */
int64_t zd_zone_instant_near(const zd_zone *zone, int64_t wall, int64_t near);

#ifdef __cplusplus
}
#endif
