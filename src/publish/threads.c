/* Divides the cores and the memory among the threads of a flush. */
#include "commit.h"

#include "zipperd/base/thread.h"

size_t zd_flush_threads(const zd_config *config)
{
    /* One more thread than there are cores, because each thread also waits for the disk. */
    return ZD_MIN(ZD_MIN(zd_core_count() + 1, 16), ZD_MAX(config->memory_bytes / (64 * ZD_MIB), 1));
}

size_t zd_flush_thread_memory(const zd_config *config)
{
    return config->memory_bytes / 8 / zd_flush_threads(config);
}
