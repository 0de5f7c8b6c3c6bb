#include "request_server.h"

#include <poll.h>
#include <stdlib.h>

static const int progress_check_ms = 10;

struct zd_request_handler {
    zd_console console; /* first, so that it can be cast to the handler */
    zd_request_server *server;
    char *name; /* the request's file name, without the extension */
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
    return ((zd_request_handler *)console)->server->stopping;
}

/* Returns NULL if the server is stopping, which leaves the request to the next owner. */
static json_t *answer_to(zd_request_handler *handler, const json_t *request)
{
    zd_request_server *server = handler->server;
    while (*server->applied < ZD_MAX(zd_member_long(request, "after"), server->published)) {
        if (server->stopping)
            return NULL;
        poll(NULL, 0, progress_check_ms);
    }
    zd_error err;
    json_t *answer = zd_execute_request(server->cluster, server->engine, &server->queue, request,
                                        &handler->console, &err);
    if (answer != NULL || server->stopping)
        return answer;
    return json_pack("{so sb}", "failure", zd_document_text(err.text), "damaged",
                     err.kind == ZD_ERROR_CORRUPT);
}

static void *run_handler(void *argument)
{
    static zd_throttle throttle;
    zd_request_handler *handler = argument;
    const zd_request_server *server = handler->server;
    ZD_SCOPED(zd_text_free)
    char *folder = zd_cluster_metadata_path(&server->cluster->metadata, "requests"),
         *asked = zd_format("%s/%s.ask", folder, handler->name),
         *answered = zd_format("%s/%s.answer", folder, handler->name);
    zd_storage *storage = server->claim->output;
    zd_error err;
    ZD_SCOPED(zd_document_free)
    json_t *request = zd_storage_get_json(storage, asked, &err),
           *answer = request ? answer_to(handler, request) : NULL;
    bool ok = answer ? zd_storage_put_json(storage, answered, answer, ZD_PUT_REPLACE, &err) &&
                           zd_storage_remove(storage, asked, &err)
                     : request != NULL || err.kind == ZD_ERROR_NOT_FOUND;
    if (!ok && zd_throttle_allows(&throttle, 2))
        zd_log(ZD_WARNING, "shard %d cannot answer a command: %s", server->claim->shard.index,
               err.text);
    handler->done = true;
    return NULL;
}

static void end_handlers(zd_request_server *server, bool all)
{
    size_t kept = 0;
    ZD_EACH (handler, server->handlers) {
        if (!all && !(*handler)->done) {
            server->handlers.items[kept++] = *handler;
            continue;
        }
        pthread_join((*handler)->thread, NULL);
        free((*handler)->name);
        free(*handler);
    }
    server->handlers.count = kept;
}

static void start_handler(zd_request_server *server, zd_slice name)
{
    ZD_EACH (handler, server->handlers)
        if (zd_slice_is(name, (*handler)->name))
            return;
    zd_request_handler *handler = *ZD_PUSH(server->handlers, zd_alloc(1, sizeof *handler));
    *handler = (zd_request_handler){
        {.log = log_here, .progress = show_nothing, .interrupted = is_stopping},
        server,
        .name = zd_format("%.*s", ZD_SHOW(name))};
    handler->thread = zd_thread_start("command", run_handler, handler);
}

void zd_request_server_work(zd_request_server *server)
{
    static zd_throttle throttle;
    end_handlers(server, false);
    ZD_SCOPED(zd_text_free)
    char *folder = zd_cluster_metadata_path(&server->cluster->metadata, "requests");
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    zd_error err;
    if (!zd_storage_entries(server->claim->output, folder, &names, &err) &&
        zd_throttle_allows(&throttle, 1))
        zd_log(ZD_WARNING, "%s; run all nodes and commands as one user", err.text);
    ZD_EACH (name, names) {
        const char *ending = strrchr(*name, '.');
        if (ending && strcmp(ending, ".ask") == 0 &&
            strtol(*name, NULL, 10) == server->claim->shard.index)
            start_handler(server, (zd_slice){*name, (size_t)(ending - *name)});
    }
}

void zd_request_server_stop(zd_request_server *server)
{
    server->stopping = true;
    end_handlers(server, true);
    free(server->handlers.items);
}
