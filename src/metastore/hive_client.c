/* Connects to the metastore, sends a call, and turns what comes back into a result or an error. */
#include "hive_client.h"

#include "clients.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/file.h"
#include "zipperd/base/text.h"

#include <ctype.h>
#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>

enum { cancel_check_ms = 200, receive_bytes = 1 << 20, message_bytes_max = 500 };

char *zd_hive_name(const char *name)
{
    char *lower = zd_format("%s", name);
    for (char *c = lower; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    return lower;
}

zd_hive_client zd_hive_client_of(const zd_config *config, const atomic_bool *cancelled)
{
    char *user = zd_hadoop_user(&config->hdfs);
    return (zd_hive_client){.settings = &config->catalog,
                            .cancelled = cancelled,
                            .user = user ? user : zd_format("zipperd"),
                            .database = zd_hive_name(config->catalog.namespace_name),
                            .socket = -1};
}

void zd_hive_client_free(zd_hive_client *client)
{
    zd_fd_close(&client->socket);
    free(client->user);
    free(client->database);
}

static int64_t new_deadline(void)
{
    return zd_uptime() + ZD_METASTORE_TIMEOUT_S * ZD_SECOND;
}

static bool check_not_cancelled(const zd_hive_client *client, zd_error *err)
{
    return client->cancelled == NULL || !*client->cancelled ||
           zd_fail_as(err, ZD_ERROR_RETRY, "zipperd is stopping");
}

static bool wait_until_ready(const zd_hive_client *client, short event, int64_t deadline,
                             zd_error *err)
{
    while (zd_uptime() < deadline) {
        int ready = poll(&(struct pollfd){client->socket, event, 0}, 1, cancel_check_ms);
        if (ready > 0)
            return true;
        if (ready < 0 && errno != EINTR)
            return zd_fail_errno(err, "cannot wait for it");
        if (!check_not_cancelled(client, err))
            return false;
    }
    return zd_fail(err, "it did not answer within %d s", ZD_METASTORE_TIMEOUT_S);
}

static bool send_all(const zd_hive_client *client, zd_slice bytes, int64_t deadline, zd_error *err)
{
    while (bytes.len > 0) {
        if (!wait_until_ready(client, POLLOUT, deadline, err))
            return false;
        ssize_t sent = send(client->socket, bytes.data, bytes.len, MSG_NOSIGNAL);
        if (sent < 0 && errno != EAGAIN)
            return zd_fail_errno(err, "cannot send to it");
        bytes = zd_slice_from(bytes, (size_t)ZD_MAX(sent, 0));
    }
    return true;
}

/* Recognizes a server that speaks another protocol, by the first byte of its answer. */
static bool check_protocol(char first, zd_error *err)
{
    enum { sasl_bad = 3, sasl_error = 4, tls_alert = 21 };
    if (first == sasl_bad || first == sasl_error)
        return zd_fail(err, "it requires SASL (Kerberos), which zipperd does not support");
    if (first == tls_alert)
        return zd_fail(err, "it requires TLS, which zipperd does not support for Thrift");
    return first != 'H' ||
           zd_fail(err, "it speaks HTTP; catalog.uri must name the port of Thrift, often 9083");
}

static bool receive_reply(const zd_hive_client *client, const zd_thrift_method *method,
                          int64_t deadline, json_t **result, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf bytes = {0};
    while (*result == NULL) {
        if (!wait_until_ready(client, POLLIN, deadline, err))
            return false;
        ssize_t got = recv(client->socket, zd_buf_reserve(&bytes, receive_bytes), receive_bytes, 0);
        if (got < 0 && errno == EAGAIN)
            continue;
        if (got < 0)
            return zd_fail_errno(err, "cannot read its reply");
        if (got == 0)
            return zd_fail(err, "it closed the connection");
        bytes.len += (size_t)got;
        if (!check_protocol(bytes.data[0], err) ||
            !zd_thrift_read_reply(zd_buf_slice(&bytes), method, client->sequence, result, err))
            return false;
    }
    return true;
}

static bool exchange(zd_hive_client *client, const zd_thrift_method *method,
                     const json_t *arguments, int64_t deadline, json_t **result, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf request = {0};
    client->sequence = client->sequence % INT32_MAX + 1;
    zd_thrift_put_call(&request, method, client->sequence, arguments);
    return send_all(client, zd_buf_slice(&request), deadline, err) &&
           receive_reply(client, method, deadline, result, err);
}

static bool connect_to(zd_hive_client *client, const struct addrinfo *address, int64_t deadline,
                       zd_error *err)
{
    zd_fd_close(&client->socket);
    client->socket = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (client->socket < 0 ||
        (connect(client->socket, address->ai_addr, address->ai_addrlen) != 0 &&
         errno != EINPROGRESS))
        return zd_fail_errno(err, "cannot connect");
    if (!wait_until_ready(client, POLLOUT, deadline, err))
        return false;
    int cause = 0;
    if (getsockopt(client->socket, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause}) == 0)
        errno = cause;
    return errno == 0 || zd_fail_errno(err, "cannot connect");
}

/* A connection starts by naming the user, as Hive's own client does. That also shows whether the
 * server is working, while another one can still be chosen. */
static bool open_connection(zd_hive_client *client, zd_error *err)
{
    const zd_address *server = &client->settings->servers.items[client->server];
    struct addrinfo *addresses;
    int code = getaddrinfo(server->host, server->port,
                           &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &addresses);
    if (code != 0)
        return zd_fail(err, "cannot find its address: %s", gai_strerror(code));
    int64_t deadline = new_deadline();
    bool connected = false;
    for (const struct addrinfo *each = addresses; each != NULL && !connected; each = each->ai_next)
        connected = connect_to(client, each, deadline, err);
    freeaddrinfo(addresses);

    ZD_SCOPED(zd_document_free)
    json_t *user =
               json_pack("{so s[]}", "user_name", zd_document_text(client->user), "group_names"),
           *result = NULL;
    return connected &&
           exchange(client, zd_hive_methods[ZD_HIVE_SET_UGI], user, deadline, &result, err);
}

/* Closes the connection that failed, so that the next call goes to the next server. */
static bool fail_over(zd_hive_client *client, zd_error_kind kind, zd_error *err)
{
    const zd_address *server = &client->settings->servers.items[client->server];
    zd_fd_close(&client->socket);
    client->server = (client->server + 1) % client->settings->servers.count;
    err->kind = kind;
    return zd_fail_within(err, "Hive Metastore at %s:%s", server->host, server->port);
}

static bool ensure_connection(zd_hive_client *client, zd_error *err)
{
    /* Between calls, there is something to read only if the server has closed the connection. */
    if (client->socket >= 0 && poll(&(struct pollfd){client->socket, POLLIN, 0}, 1, 0) == 0)
        return true;
    for (size_t tried = 0; tried < client->settings->servers.count; tried++) {
        if (open_connection(client, err))
            return true;
        fail_over(client, ZD_ERROR_RETRY, err);
    }
    return false;
}

static zd_error_kind kind_of_exception(const zd_thrift_method *method, const char *name)
{
    if (strcmp(name, "NoSuchObjectException") == 0)
        return ZD_ERROR_NOT_FOUND;
    if (strcmp(name, "AlreadyExistsException") == 0)
        return ZD_ERROR_CONFLICT;
    /* This one also reports a failure after the write, such as that of an event listener. */
    return method->writes && strcmp(name, "MetaException") == 0 ? ZD_ERROR_UNKNOWN_OUTCOME
                                                                : ZD_ERROR_OTHER;
}

static bool check_no_exception(const zd_thrift_method *method, json_t *result, zd_error *err)
{
    const char *name;
    const json_t *member;
    json_object_foreach (result, name, member) {
        if (strcmp(name, "success") == 0)
            continue;
        /* A message may go on with a Java stack trace. */
        const char *message = zd_member_text(member, "message");
        zd_slice line = zd_clip((zd_slice){message, strcspn(message, "\n")}, message_bytes_max);
        return zd_fail_as(err, kind_of_exception(method, name),
                          "Hive Metastore answered %s with %s: %.*s", method->name, name,
                          ZD_SHOW(line));
    }
    return true;
}

bool zd_hive_call(zd_hive_client *client, zd_hive_method method, json_t *arguments,
                  json_t **success, zd_error *err)
{
    const zd_thrift_method *called = zd_hive_methods[method];
    ZD_SCOPED(zd_document_free) json_t *sent = arguments, *result = NULL;
    /* A lock is released even while zipperd is stopping, because others may be waiting for it. */
    if ((method != ZD_HIVE_UNLOCK && !check_not_cancelled(client, err)) ||
        !ensure_connection(client, err))
        return false;
    if (!exchange(client, called, sent, new_deadline(), &result, err))
        return fail_over(client, called->writes ? ZD_ERROR_UNKNOWN_OUTCOME : ZD_ERROR_RETRY, err);
    if (!check_no_exception(called, result, err))
        return false;
    return success == NULL ||
           (*success = json_incref(json_object_get(result, "success"))) != NULL ||
           zd_fail(err, "Hive Metastore answered %s with no result", called->name);
}
