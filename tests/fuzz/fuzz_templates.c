/* Lines of JSON. A parser that has learned the earlier lines must read each as a new parser does.
 */
#include "fuzzing.h"

#include "zipperd/json/json.h"

#include <stdlib.h>

enum { nodes_max = 300 };

static void check_same_tree(const zd_json *got, const zd_json *wanted)
{
    assert(got->span == wanted->span);
    for (const zd_json *end = got + got->span; got < end; got++, wanted++) {
        assert(got->type == wanted->type && got->span == wanted->span);
        assert(zd_slice_equal(got->key, wanted->key) && zd_slice_equal(got->text, wanted->text));
        uint64_t names = 0;
        ZD_JSON_EACH (member, wanted)
            names = zd_json_add_name(names, member->key);
        assert(got->names == 0 || (got->type == ZD_JSON_OBJECT && got->names == names));
    }
}

/* What follows a message may be anything, such as the rest of a message that fits a template. */
static void compare_parsers(zd_json_parser *learned, zd_slice line, zd_slice following)
{
    char *padded = zd_alloc(line.len + ZD_JSON_PADDING, 1);
    memset(mempcpy(padded, line.data, line.len), '1', ZD_JSON_PADDING);
    memcpy(padded + line.len, following.data, ZD_MIN(following.len, ZD_JSON_PADDING));

    zd_json_parser *fresh = zd_json_parser_new(nodes_max);
    zd_error fault, wanted_fault;
    const zd_json *got = zd_json_parse(learned, (zd_slice){padded, line.len}, &fault);
    const zd_json *wanted = zd_json_parse(fresh, (zd_slice){padded, line.len}, &wanted_fault);
    assert((got == NULL) == (wanted == NULL));
    if (got != NULL)
        check_same_tree(got, wanted);
    else
        assert(strcmp(fault.text, wanted_fault.text) == 0);
    zd_json_parser_free(fresh);
    free(padded);
}

void fuzz(zd_slice input)
{
    zd_json_parser *learned = zd_json_parser_new(nodes_max);
    while (input.len > 0) {
        zd_slice line = take_until(&input, '\n');
        /* The first parse of all teaches nothing, the next makes a template, and the last uses it.
         */
        for (int turn = 0; turn < 3; turn++)
            compare_parsers(learned, line, input.len > 0 ? input : line);
        size_t cut = zd_hash(line, 0) % (line.len + 1);
        compare_parsers(learned, (zd_slice){line.data, cut}, zd_slice_from(line, cut));
    }
    zd_json_parser_free(learned);
}
