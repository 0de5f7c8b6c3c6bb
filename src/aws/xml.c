/* Reads XML with expat. */
#include "zipperd/aws/xml.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/text.h"

#include <expat.h>
#include <limits.h>
#include <stdlib.h>

/* No reply nests this deep. Each element keeps its path, so the limit bounds the memory. */
enum { path_bytes_max = 256 };

typedef struct {
    XML_Parser parser;
    zd_xml *xml;
    zd_buf path, text;
} parsing;

static void start_element(void *context, const char *name, const char **attributes)
{
    (void)attributes;
    parsing *work = context;
    zd_buf_printf(&work->path, "/%s", name);
    work->text.len = 0;
    if (work->path.len > path_bytes_max)
        XML_StopParser(work->parser, XML_FALSE);
}

static void add_text(void *context, const char *text, int len)
{
    zd_put(&((parsing *)context)->text, (zd_slice){text, (size_t)len});
}

static void end_element(void *context, const char *name)
{
    parsing *work = context;
    zd_arena *arena = &work->xml->arena;
    ZD_PUSH(work->xml->elements,
            (zd_xml_element){zd_arena_text(arena, zd_buf_text(&work->path) + 1),
                             zd_arena_text(arena, zd_buf_text(&work->text))});
    work->path.len -= strlen(name) + 1;
    work->text.len = 0;
}

void zd_xml_parse(zd_slice text, zd_xml *out)
{
    /* During a long operation, S3 sends blanks ahead of the declaration, which XML forbids. */
    text = zd_trim(text);
    zd_xml_free(out);
    parsing work = {.parser = XML_ParserCreate(NULL), .xml = out};
    if (work.parser == NULL)
        return;
    XML_SetUserData(work.parser, &work);
    XML_SetElementHandler(work.parser, start_element, end_element);
    XML_SetCharacterDataHandler(work.parser, add_text);
    if (text.len > INT_MAX ||
        XML_Parse(work.parser, text.data, (int)text.len, XML_TRUE) != XML_STATUS_OK)
        zd_xml_free(out);
    XML_ParserFree(work.parser);
    zd_buf_free(&work.path);
    zd_buf_free(&work.text);
}

void zd_xml_free(zd_xml *xml)
{
    free(xml->elements.items);
    zd_arena_free(&xml->arena);
    *xml = (zd_xml){0};
}

const char *zd_xml_find(const zd_xml *xml, const char *path)
{
    ZD_EACH (element, xml->elements)
        if (strcmp(element->path, path) == 0)
            return element->text;
    return NULL;
}

void zd_put_xml_element(zd_buf *out, const char *name, const char *text)
{
    zd_buf_printf(out, "<%s>", name);
    for (; *text != '\0'; text++)
        if (strchr("<>&\t\r\n", *text) != NULL)
            zd_buf_printf(out, "&#%d;", *text);
        else
            zd_put_byte(out, *text);
    zd_buf_printf(out, "</%s>", name);
}

bool zd_aws_time_parse(const char *text, int64_t *out)
{
    zd_written_time time;
    if (!zd_time_parse_cutting(zd_slice_of(text), &time, &(zd_error){0}))
        return false;
    *out = time.wall - (time.zoned ? time.offset : 0);
    return true;
}
