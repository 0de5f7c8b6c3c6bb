/* A reply in XML, a shared file of profiles, a time and percent-encoded text. */
#include "fuzzing.h"

#include "../../src/aws/profiles.h"

#include "zipperd/aws/xml.h"
#include "zipperd/http/url.h"

static void read_as_xml(zd_slice input)
{
    ZD_SCOPED(zd_xml_free) zd_xml xml = {0}, again = {0};
    zd_xml_parse(input, &xml);
    ZD_EACH (element, xml.elements) {
        assert(*element->path != '\0');
        ZD_SCOPED(zd_buf_free) zd_buf printed = {0};
        zd_put_xml_element(&printed, "Key", element->text);
        zd_xml_parse(zd_buf_slice(&printed), &again);
        assert(strcmp(zd_xml_find(&again, "Key"), element->text) == 0);
    }
}

static void read_as_url(const char *text)
{
    ZD_SCOPED(zd_buf_free) zd_buf encoded = {0}, decoded = {0};
    zd_put_url_path(&encoded, text);
    zd_put_url_decoded(&decoded, zd_buf_slice(&encoded));
    assert(zd_slice_is(zd_buf_slice(&decoded), text));
    zd_slice host = zd_url_host(text);
    assert(memchr(host.data, '@', host.len) == NULL);
}

void fuzz(zd_slice input)
{
    read_as_xml(input);
    ZD_SCOPED(zd_document_free) json_t *sections = json_object();
    zd_aws_parse_sections(input, true, sections);
    zd_aws_parse_sections(input, false, sections);

    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    zd_put_url_decoded(&text, input);
    read_as_url(zd_buf_text(&text));
    zd_aws_time_parse(zd_buf_text(&text), &(int64_t){0});
}
