/* Reads the s3 section. Its messages leave the endpoint out, since it may hold a password. */
#include "settings.h"

bool zd_is_endpoint(const char *url)
{
    size_t scheme_len = strncmp(url, "https://", strlen("https://")) == 0 ? strlen("https://")
                        : strncmp(url, "http://", strlen("http://")) == 0 ? strlen("http://")
                                                                          : 0;
    return scheme_len > 0 && strcspn(url + scheme_len, "/") > 0 && strpbrk(url, "@?# ") == NULL;
}

void zd_read_s3(zd_group top, zd_config *config)
{
    zd_group s3 = zd_group_child(top, "s3", ZD_NAMES("endpoint", "region", "path_style"));
    config->s3 = (zd_s3_settings){.endpoint = zd_group_text(s3, "endpoint", NULL),
                                  .region = zd_group_text(s3, "region", NULL),
                                  .sets_path_style = zd_group_has(s3, "path_style"),
                                  .path_style = zd_group_bool(s3, "path_style", false)};
    if (config->s3.endpoint != NULL && !zd_is_endpoint(config->s3.endpoint))
        zd_settings_fault(top.file, zd_group_location(s3, "endpoint"),
                          "'endpoint' takes an http:// or https:// URL with no user or password, "
                          "such as \"http://127.0.0.1:9000\"");
}
