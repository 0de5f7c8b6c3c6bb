#include "requests.h"

#include <stdlib.h>

/* A request that comes again this soon after its answer has only crossed that. */
static const int64_t crossing_max = 3 * ZD_SECOND;

struct zd_request_handler {
    zd_request_server *server;
    uint64_t id;
    zd_buf request;
    pthread_t thread;
    _Atomic int64_t ended_at; /* an uptime, or 0 */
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
    return *((zd_background_console *)console)->stopping;
}

zd_background_console zd_background_console_new(const atomic_bool *stopping)
{
    return (zd_background_console){
        {.log = log_here, .progress = show_nothing, .interrupted = is_stopping}, stopping};
}

static json_t *answer_of_failure(const zd_error *failure)
{
    return json_pack("{so sb}", "failure", zd_document_text(failure->text), "damaged",
                     failure->kind == ZD_ERROR_CORRUPT);
}

bool zd_check_answer(const json_t *answer, zd_error *err)
{
    const char *failure = zd_member_text(answer, "failure");
    return *failure == '\0' ||
           zd_fail_as(err, zd_member_is_true(answer, "damaged") ? ZD_ERROR_CORRUPT : ZD_ERROR_OTHER,
                      "%s", failure);
}

/* Frees the answer. */
static bool send_reply(const zd_request_handler *handler, json_t *answer, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    zd_document_print(&text, answer, JSON_COMPACT);
    json_decref(answer);
    zd_control_record reply = {ZD_REPLY, handler->id, .body = zd_buf_slice(&text)};
    return zd_control_topic_send(handler->server->requests->topic, &reply, err);
}

static bool answer_request(zd_request_handler *handler, zd_error *err)
{
    zd_request_server *server = handler->server;
    zd_background_console background = zd_background_console_new(&server->stopping);
    ZD_SCOPED(zd_document_free)
    json_t *request = zd_document_parse(zd_buf_slice(&handler->request), "a request", err);
    zd_buf_free(&handler->request);
    json_t *answer =
        request ? server->execute(server->context, request, &background.console, err) : NULL;
    if (answer == NULL && (server->stopping || err->kind == ZD_ERROR_FENCED))
        return true;
    /* An answer may be too large for Kafka, which a short one can say. */
    return send_reply(handler, answer ? answer : answer_of_failure(err), err) ||
           (err->kind != ZD_ERROR_RETRY && send_reply(handler, answer_of_failure(err), err));
}

static void *run_handler(void *argument)
{
    static zd_throttle throttle;
    zd_request_handler *handler = argument;
    zd_error err;
    if (!answer_request(handler, &err) && zd_throttle_allows(&throttle, 2))
        zd_log(ZD_WARNING, "cannot answer a command: %s", err.text);
    handler->ended_at = zd_uptime();
    return NULL;
}

static void end_handlers(zd_request_server *server, bool all)
{
    size_t kept = 0;
    ZD_EACH (handler, server->handlers) {
        int64_t ended_at = (*handler)->ended_at;
        if (!all && (ended_at == 0 || zd_uptime() - ended_at < crossing_max)) {
            server->handlers.items[kept++] = *handler;
            continue;
        }
        pthread_join((*handler)->thread, NULL);
        free(*handler);
    }
    server->handlers.count = kept;
}

static void start_handler(zd_request_server *server, const zd_control_record *request)
{
    end_handlers(server, false);
    ZD_EACH (handler, server->handlers)
        if ((*handler)->id == request->id)
            return;
    zd_request_handler *handler = *ZD_PUSH(server->handlers, zd_alloc(1, sizeof *handler));
    *handler = (zd_request_handler){server, .id = request->id};
    zd_put(&handler->request, request->body);
    handler->thread = zd_thread_start("command", run_handler, handler);
}

static void take_reply(zd_awaited_reply *awaited, const zd_control_record *reply)
{
    zd_error err;
    json_t *answer = zd_document_parse(reply->body, "a reply", &err);
    awaited->answer = answer ? answer : answer_of_failure(&err);
    zd_wakeup_raise(awaited->wakeup);
}

void zd_requests_take(zd_requests *requests, const zd_control_record *record)
{
    ZD_LOCK(&requests->lock);
    ZD_EACH (server, requests->servers)
        if (record->kind == ZD_REQUEST && (*server)->shard == record->shard &&
            (*server)->epoch == record->epoch)
            start_handler(*server, record);
    ZD_EACH (awaited, requests->awaited)
        if (record->kind == ZD_REPLY && (*awaited)->id == record->id && (*awaited)->answer == NULL)
            take_reply(*awaited, record);
}

void zd_request_server_start(zd_request_server *server, zd_requests *requests)
{
    ZD_LOCK(&requests->lock);
    server->requests = requests;
    ZD_PUSH(requests->servers, server);
}

static void remove_server(zd_requests *requests, const zd_request_server *server)
{
    ZD_LOCK(&requests->lock);
    ZD_EACH (each, requests->servers)
        if (*each == server)
            *each = requests->servers.items[--requests->servers.count];
}

void zd_request_server_stop(zd_request_server *server)
{
    if (server->requests == NULL)
        return;
    remove_server(server->requests, server);
    server->stopping = true;
    end_handlers(server, true);
    free(server->handlers.items);
}

void zd_requests_await(zd_requests *requests, zd_awaited_reply *reply)
{
    ZD_LOCK(&requests->lock);
    ZD_PUSH(requests->awaited, reply);
}

void zd_requests_forget(zd_requests *requests, zd_awaited_reply *reply)
{
    ZD_LOCK(&requests->lock);
    ZD_EACH (each, requests->awaited)
        if (*each == reply)
            *each = requests->awaited.items[--requests->awaited.count];
    json_decref(reply->answer);
}

void zd_requests_free(zd_requests *requests)
{
    free(requests->servers.items);
    free(requests->awaited.items);
}
