/* The XML of AWS's replies, as a flat list of elements. */
#pragma once

#include "zipperd/base/bytes.h"

typedef struct {
    const char *path; /* from the root, such as "Error/Code" */
    const char *text;
} zd_xml_element;

/* The elements are in the order in which they end, so each comes after its children. */
typedef struct {
    ZD_LIST(zd_xml_element) elements;
    zd_arena arena;
} zd_xml;

/* Replaces the contents of *out. If the text is not a whole document, it has no elements. */
void zd_xml_parse(zd_slice text, zd_xml *out);
void zd_xml_free(zd_xml *xml);
/* The text of the first element with this path, or NULL. */
const char *zd_xml_find(const zd_xml *xml, const char *path);

/* Appends <name>text</name>, with the text escaped. */
void zd_put_xml_element(zd_buf *out, const char *name, const char *text);

/* Reads a time such as 2024-10-04T12:00:00Z, as an instant. */
bool zd_aws_time_parse(const char *text, int64_t *out);
