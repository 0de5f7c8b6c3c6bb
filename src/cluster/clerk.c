#include "clerk.h"

#include <poll.h>
#include <stdlib.h>

static const int progress_check_ms = 10;

struct zd_errand {
    zd_console console; /* first, so that each is the other */
    zd_clerk *clerk;
    char *name; /* of the request, without its ending */
    pthread_t thread;
    atomic_bool done;
};

static void log_here(zd_console *console, zd_level level, const char *text)
{
    (void)console;
    zd_log(level, "%s", text);
}

static void show_nothing(zd_console *console, const char *text)
{
    (void)console, (void)text;
}

static bool is_stopping(zd_console *console)
{
    return ((zd_errand *)console)->clerk->stopping;
}

/* NULL if it is left to the next owner. */
static json_t *answer_to(zd_errand *errand, const json_t *request)
{
    zd_clerk *clerk = errand->clerk;
    while (*clerk->applied < ZD_MAX(zd_member_long(request, "after"), clerk->published)) {
        if (clerk->stopping)
            return NULL;
        poll(NULL, 0, progress_check_ms);
    }
    zd_error err;
    json_t *answer = zd_carry_out(clerk->cluster, clerk->service, request, &errand->console, &err);
    if (answer != NULL || clerk->stopping)
        return answer;
    return json_pack("{so sb}", "failure", zd_document_text(err.text), "damaged", err.damaged);
}

static void *run_errand(void *argument)
{
    static zd_throttle throttle;
    zd_errand *errand = argument;
    const zd_clerk *clerk = errand->clerk;
    ZD_SCOPED(zd_text_free)
    char *folder = zd_charter_path(&clerk->cluster->charter, "requests"),
         *asked = zd_format("%s/%s.ask", folder, errand->name),
         *answered = zd_format("%s/%s.answer", folder, errand->name),
         *draft = zd_format("%s/%s", clerk->seat->desk, errand->name);
    zd_error err;
    ZD_SCOPED(zd_document_free)
    json_t *request = zd_document_read(asked, &err),
           *answer = request ? answer_to(errand, request) : NULL;
    bool ok = answer
                  ? zd_document_post(answer, draft, answered, &err) && zd_file_remove(asked, &err)
                  : request != NULL || !zd_file_exists(asked);
    if (!ok && zd_throttle_allows(&throttle, 2))
        zd_log(ZD_WARNING, "shard %d cannot answer a command: %s", clerk->seat->shard, err.text);
    errand->done = true;
    return NULL;
}

static void end_errands(zd_clerk *clerk, bool all)
{
    size_t kept = 0;
    ZD_EACH (errand, clerk->errands) {
        if (!all && !(*errand)->done) {
            clerk->errands.items[kept++] = *errand;
            continue;
        }
        pthread_join((*errand)->thread, NULL);
        free((*errand)->name);
        free(*errand);
    }
    clerk->errands.count = kept;
}

static void start_errand(zd_clerk *clerk, zd_slice name)
{
    ZD_EACH (errand, clerk->errands)
        if (zd_slice_is(name, (*errand)->name))
            return;
    zd_errand *errand = *ZD_PUSH(clerk->errands, zd_alloc(1, sizeof *errand));
    *errand = (zd_errand){{.log = log_here, .progress = show_nothing, .interrupted = is_stopping},
                          clerk,
                          .name = zd_format("%.*s", ZD_SHOW(name))};
    errand->thread = zd_thread_start("command", run_errand, errand);
}

void zd_clerk_work(zd_clerk *clerk)
{
    static zd_throttle throttle;
    end_errands(clerk, false);
    ZD_SCOPED(zd_text_free) char *folder = zd_charter_path(&clerk->cluster->charter, "requests");
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    zd_error err;
    if (!zd_folder_entries(folder, &names, &err) && zd_throttle_allows(&throttle, 1))
        zd_log(ZD_WARNING, "%s; run all nodes and commands as one user", err.text);
    ZD_EACH (name, names) {
        const char *ending = strrchr(*name, '.');
        if (ending && strcmp(ending, ".ask") == 0 && strtol(*name, NULL, 10) == clerk->seat->shard)
            start_errand(clerk, (zd_slice){*name, (size_t)(ending - *name)});
    }
}

void zd_clerk_stop(zd_clerk *clerk)
{
    clerk->stopping = true;
    end_errands(clerk, true);
    free(clerk->errands.items);
}
