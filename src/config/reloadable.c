/* Finds the changes of a config that a running process can't apply. */
#include "zipperd/config/config.h"

static bool differ(const char *a, const char *b)
{
    return strcmp(a ? a : "", b ? b : "") != 0;
}

static bool kafka_differs(const zd_config *old, const zd_config *now)
{
    bool differs = differ(old->kafka.brokers, now->kafka.brokers) ||
                   old->kafka.properties.count != now->kafka.properties.count;
    for (size_t i = 0; !differs && i < old->kafka.properties.count; i++)
        differs =
            differ(old->kafka.properties.items[i].name, now->kafka.properties.items[i].name) ||
            differ(old->kafka.properties.items[i].value, now->kafka.properties.items[i].value);
    return differs;
}

/* A node stays in its consumer group, and so keeps that client. */
bool zd_config_check_reloadable(const zd_config *old, const zd_config *now, zd_error *err)
{
    const char *setting =
        differ(old->state_dir, now->state_dir)     ? "state_dir"
        : differ(old->output_dir, now->output_dir) ? "output_dir"
        : differ(old->backup.dir, now->backup.dir) ? "backup.dir"
        : differ(old->http.host, now->http.host) || differ(old->http.port, now->http.port)
            ? "http.listen"
        : (old->cluster.shards > 0) != (now->cluster.shards > 0) ? "cluster"
        : now->cluster.shards > 0 && kafka_differs(old, now)     ? "kafka"
                                                                 : NULL;
    return setting == NULL ||
           zd_fail_usage(err, "%s: a change of '%s' needs a restart", now->path, setting);
}
