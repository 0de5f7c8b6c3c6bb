/* Fetches Avro schemas and their references from a schema registry. */
#include "registry.h"

#include "zipperd/base/document.h"
#include "zipperd/http/client.h"
#include "zipperd/http/url.h"

#include <curl/curl.h>
#include <inttypes.h>
#include <stdlib.h>

enum {
    /* The timeouts are short because ingestion and shutdown both wait for a request. */
    connect_timeout_s = 3,
    timeout_s = 10,
    reply_bytes_max = 16 * ZD_MIB, /* a schema of 4,096 documented columns is about 1 MiB */
    references_max = 256,
};

struct zd_registry {
    const zd_registry_settings *settings;
    zd_buf base_url, user, password; /* the parts of its URL */
    zd_buf apicurio_url;             /* empty unless the registry is Apicurio */
    zd_http_client *client;
    /* The types of the schemas that are not Avro, by path. A topic of Protobuf would otherwise cost
     * a request for each message. */
    json_t *other_types;
};

/* The @ that ends the credentials, or NULL. It is the last one, so that a password can hold any
 * character, unless the URL is valid as it stands and has that @ in its path. */
static const char *end_of_credentials(const char *authority)
{
    static const char with_at_in_path[] =
        "^([^/?#@]*@)?(\\[[^]]*]|[^/?#@:]+)(:[0-9]{1,5})?/[^?#]*@[^?#@:]*$";
    regex_t pattern;
    if (regcomp(&pattern, with_at_in_path, REG_EXTENDED | REG_NOSUB) != 0)
        abort();
    bool in_path = regexec(&pattern, authority, 0, NULL, 0) == 0;
    regfree(&pattern);
    return memrchr(authority, '@', in_path ? strcspn(authority, "/") : strlen(authority));
}

/* Returns whether the URL has credentials. */
static bool split_url(zd_registry *registry)
{
    const char *url = registry->settings->url, *colon = strchrnul(url, ':');
    const char *authority = strncmp(colon, "://", 3) == 0 ? colon + 3 : url;
    const char *at = end_of_credentials(authority);
    if (at != NULL) {
        zd_slice credentials = {authority, (size_t)(at - authority)};
        zd_slice user = {authority, ZD_MIN(strcspn(authority, ":"), credentials.len)};
        zd_put_url_decoded(&registry->user, user);
        zd_put_url_decoded(&registry->password,
                           zd_slice_from(credentials, ZD_MIN(user.len + 1, credentials.len)));
    }
    zd_buf *base = &registry->base_url;
    zd_buf_printf(base, "%.*s%s", (int)(authority - url), url, at != NULL ? at + 1 : authority);
    while (base->len > 0 && base->data[base->len - 1] == '/')
        base->len--;
    return at != NULL;
}

static void start_client(zd_registry *registry)
{
    const zd_registry_settings *settings = registry->settings;
    bool has_credentials = split_url(registry);
    const char *password_in_url = has_credentials ? zd_buf_text(&registry->password) : NULL;
    registry->client = zd_http_client_new((zd_http_options){
        .connect_timeout_s = connect_timeout_s,
        .timeout_s = timeout_s,
        .user = has_credentials ? zd_buf_text(&registry->user) : NULL,
        .password = settings->password ? settings->password : password_in_url,
        .ca = settings->ca,
        .certificate = settings->certificate,
        .key = settings->key,
        .key_password = settings->key_password,
    });
}

/* Apicurio's Confluent-compatible interface takes either global ids or content ids, as the server
 * is set up, so it could answer with another schema. Releases 2 and 3 both serve this one. */
static void find_apicurio_url(zd_registry *registry)
{
    const char *url = zd_buf_text(&registry->base_url), *api = strstr(url, "/apis/ccompat/");
    if (api != NULL)
        zd_buf_printf(&registry->apicurio_url, "%.*s/apis/registry/v2", (int)(api - url), url);
}

bool zd_registry_is_apicurio(const zd_registry *registry)
{
    return registry->apicurio_url.len > 0;
}

zd_registry *zd_registry_new(const zd_registry_settings *settings)
{
    if (settings->url == NULL)
        return NULL;
    zd_registry *registry = zd_alloc(1, sizeof *registry);
    registry->settings = settings;
    registry->other_types = json_object();
    start_client(registry);
    find_apicurio_url(registry);
    return registry;
}

void zd_registry_free(zd_registry *registry)
{
    if (registry == NULL)
        return;
    zd_http_client_free(registry->client);
    zd_buf_free(&registry->user);
    zd_buf_free(&registry->password);
    zd_buf_free(&registry->base_url);
    zd_buf_free(&registry->apicurio_url);
    json_decref(registry->other_types);
    free(registry);
}

static const char *advice_for(const zd_registry *registry, CURLcode result)
{
    switch (result) {
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
        return "; check kafka.schema_registry_ca, and the host in the URL";
    case CURLE_SSL_CERTPROBLEM:
    case CURLE_BAD_FUNCTION_ARGUMENT:
        return "; check kafka.schema_registry_certificate, its key and the key's password";
    case CURLE_SSL_CONNECT_ERROR:
    case CURLE_SEND_ERROR:
    case CURLE_RECV_ERROR:
        return strncasecmp(registry->settings->url, "https:", strlen("https:")) == 0
                   ? "; if it wants a client certificate, check kafka.schema_registry_certificate"
                   : "";
    default:
        return "";
    }
}

/* The registry's own codes are a status and two more digits. A bare 404 or 400 may come from a
 * wrong URL or from a proxy, and says nothing about the schema. */
static bool is_permanent(long status, int64_t code)
{
    return code / 100 == status &&
           (status == 400 || status == 404 || status == 410 || status == 422);
}

static bool check_status(long status, zd_error *err)
{
    return status == 200 ||
           zd_fail(err, "HTTP status %ld%s", status,
                   status == 401 || status == 403 ? "; check the user and password" : "");
}

static zd_outcome classify_confluent_reply(const json_t *reply, long status, zd_error *err)
{
    int64_t code = zd_member_long(reply, "error_code");
    if (is_permanent(status, code)) {
        zd_fail(err, "%s (error %" PRId64 ")", status == 404 ? "not found" : "request refused",
                code);
        return ZD_REFUSED;
    }
    bool has_schema =
        check_status(status, err) && (json_is_string(json_object_get(reply, "schema")) ||
                                      zd_fail(err, "its answer holds no schema; check its URL"));
    return has_schema ? ZD_READ : ZD_UNAVAILABLE;
}

/* Returns ZD_READ for a reply of any status. The caller frees the response, whatever the outcome.
 */
static zd_outcome get(zd_registry *registry, const zd_buf *base, const char *path,
                      zd_http_response *response, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *url = zd_format("%.*s%s", ZD_SHOW(zd_buf_slice(base)), path);
    zd_http_request request = {.url = url, .reply_bytes_max = reply_bytes_max};
    bool is_answered = zd_http_send(registry->client, &request, response, err);
    if (response->status == 200 && response->is_too_long) {
        zd_fail(err, "it passes the limit of %zu MiB", reply_bytes_max / ZD_MIB);
        return ZD_REFUSED;
    }
    if (!is_answered) {
        CURLcode result = (CURLcode)response->curl_code;
        zd_fail(err, "%s%s", curl_easy_strerror(result), advice_for(registry, result));
        return ZD_UNAVAILABLE;
    }
    return ZD_READ;
}

static json_t *parse_reply(zd_http_response *response)
{
    return json_loads(zd_buf_text(&response->body), JSON_ALLOW_NUL, NULL);
}

/* Takes the path of a reference, and appends it unless it is listed already. */
static void add_path(zd_names *paths, char *path)
{
    bool wanted = paths->count <= 1 + references_max;
    ZD_EACH (earlier, *paths)
        wanted &= strcmp(*earlier, path) != 0;
    if (wanted)
        ZD_PUSH(*paths, path);
    else
        free(path);
}

static zd_outcome fetch_confluent(zd_registry *registry, const char *path, zd_names *paths,
                                  zd_names *schemas, zd_error *err)
{
    json_auto_t *reply = NULL;
    if (json_object_get(registry->other_types, path) == NULL) {
        ZD_SCOPED(zd_http_response_free) zd_http_response response = {0};
        zd_outcome outcome = get(registry, &registry->base_url, path, &response, err);
        if (outcome != ZD_READ)
            return outcome;
        reply = parse_reply(&response);
        outcome = classify_confluent_reply(reply, response.status, err);
        if (outcome != ZD_READ)
            return outcome;
        json_t *type = json_object_get(reply, "schemaType");
        if (json_is_string(type) && strcmp(json_string_value(type), "AVRO") != 0)
            json_object_set(registry->other_types, path, type);
    }
    const char *other_type = json_string_value(json_object_get(registry->other_types, path));
    if (other_type != NULL) {
        zd_fail(err,
                "it is a %.20s schema, and zipperd reads only Avro; change the producer's "
                "converter",
                other_type);
        return ZD_REFUSED;
    }

    ZD_PUSH(*schemas, zd_format("%s", zd_member_text(reply, "schema")));
    size_t index;
    const json_t *reference;
    json_array_foreach (json_object_get(reply, "references"), index, reference) {
        /* A version that was deleted since still describes the messages that used it. */
        ZD_SCOPED(zd_buf_free) zd_buf subject = {0};
        zd_put_url_part(&subject, zd_member_text(reference, "subject"));
        add_path(paths, zd_format("/subjects/%s/versions/%" PRId64 "?deleted=true",
                                  zd_buf_text(&subject), zd_member_long(reference, "version")));
    }
    return ZD_READ;
}

/* Apicurio names the exception behind a 404. An unknown path gives another one, or none. */
static zd_outcome classify_apicurio_reply(const zd_http_response *response, const json_t *reply,
                                          zd_error *err)
{
    static const char *const not_found[] = {"ArtifactNotFoundException", "ContentNotFoundException",
                                            "VersionNotFoundException", "GroupNotFoundException"};
    for (size_t i = 0; response->status == 404 && i < ZD_COUNT(not_found); i++)
        if (strcmp(zd_member_text(reply, "name"), not_found[i]) == 0) {
            zd_fail(err, "not found (%s)", not_found[i]);
            return ZD_REFUSED;
        }
    return check_status(response->status, err) ? ZD_READ : ZD_UNAVAILABLE;
}

static char *apicurio_reference_path(const json_t *reference)
{
    const char *group = zd_member_text(reference, "groupId");
    ZD_SCOPED(zd_buf_free) zd_buf path = {0};
    zd_buf_printf(&path, "/groups/");
    zd_put_url_part(&path, *group != '\0' ? group : "default");
    zd_buf_printf(&path, "/artifacts/");
    zd_put_url_part(&path, zd_member_text(reference, "artifactId"));
    zd_buf_printf(&path, "/versions/");
    zd_put_url_part(&path, zd_member_text(reference, "version"));
    return zd_format("%s", zd_buf_text(&path));
}

static zd_outcome fetch_apicurio_references(zd_registry *registry, const char *path,
                                            zd_names *paths, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *list_path = zd_format("%s/references", path);
    ZD_SCOPED(zd_http_response_free) zd_http_response response = {0};
    zd_outcome outcome = get(registry, &registry->apicurio_url, list_path, &response, err);
    /* Old releases have no references, and do not know this path. */
    if (outcome != ZD_READ || response.status == 404)
        return outcome;
    if (!check_status(response.status, err))
        return ZD_UNAVAILABLE;
    json_auto_t *references = parse_reply(&response);
    size_t index;
    const json_t *reference;
    json_array_foreach (references, index, reference)
        add_path(paths, apicurio_reference_path(reference));
    return ZD_READ;
}

/* The reply is the schema itself, and a second request lists its references. */
static zd_outcome fetch_apicurio(zd_registry *registry, const char *path, zd_names *paths,
                                 zd_names *schemas, zd_error *err)
{
    ZD_SCOPED(zd_http_response_free) zd_http_response response = {0};
    zd_outcome outcome = get(registry, &registry->apicurio_url, path, &response, err);
    if (outcome != ZD_READ)
        return outcome;
    json_auto_t *reply = parse_reply(&response);
    outcome = classify_apicurio_reply(&response, reply, err);
    if (outcome != ZD_READ)
        return outcome;
    ZD_PUSH(*schemas, zd_format("%s", zd_buf_text(&response.body)));
    return fetch_apicurio_references(registry, path, paths, err);
}

static bool is_apicurio_id(zd_schema_id id)
{
    return id.kind == ZD_APICURIO_GLOBAL_ID || id.kind == ZD_APICURIO_CONTENT_ID;
}

/* A registry's reply to a number that is too large looks like its reply to a wrong URL. */
static bool check_id(const zd_registry *registry, zd_schema_id id, zd_error *err)
{
    uint64_t number = zd_schema_id_number(id);
    if (id.kind == ZD_CONFLUENT_ID && number > INT32_MAX)
        return zd_fail(err,
                       "its schema id, %" PRIu64 ", is past those that a schema registry gives, so "
                       "it is not Avro in Confluent's framing",
                       number);
    if (is_apicurio_id(id) && number > INT64_MAX)
        return zd_fail(err,
                       "its schema id, %" PRIu64
                       ", is past those that Apicurio gives; check the producer's serializer",
                       number);
    return !is_apicurio_id(id) || zd_registry_is_apicurio(registry) ||
           zd_fail(err, "its schema id is from Apicurio; set kafka.schema_registry to that "
                        "registry's URL that ends in /apis/ccompat/v7");
}

static char *path_of(zd_schema_id id)
{
    const char *collection = id.kind == ZD_APICURIO_GLOBAL_ID    ? "/ids/globalIds"
                             : id.kind == ZD_APICURIO_CONTENT_ID ? "/ids/contentIds"
                             : id.kind == ZD_CONFLUENT_GUID      ? "/schemas/guids"
                                                                 : "/schemas/ids";
    return zd_format("%s/%s", collection, zd_schema_id_show(id).text);
}

zd_outcome zd_registry_fetch(zd_registry *registry, zd_schema_id id, zd_names *schemas,
                             zd_error *err)
{
    if (!check_id(registry, id, err))
        return ZD_REFUSED;
    ZD_SCOPED(zd_names_free) zd_names paths = {0};
    ZD_PUSH(paths, path_of(id));
    for (size_t i = 0; i < paths.count; i++) {
        zd_outcome outcome = (is_apicurio_id(id) ? fetch_apicurio : fetch_confluent)(
            registry, paths.items[i], &paths, schemas, err);
        if (outcome == ZD_READ && paths.count > 1 + references_max) {
            zd_fail(err, "it passes the limit of %d references", references_max);
            outcome = ZD_REFUSED;
        }
        if (outcome == ZD_READ)
            continue;
        if (i > 0)
            zd_fail_within(err, "its reference %s", paths.items[i]);
        zd_fail_within(err, "the schema registry %s schema %s%s",
                       outcome == ZD_REFUSED ? "has no" : "can't give", zd_schema_id_show(id).text,
                       outcome == ZD_REFUSED ? " that can be used" : "");
        return outcome;
    }
    return ZD_READ;
}
