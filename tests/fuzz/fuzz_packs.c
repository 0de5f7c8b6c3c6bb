/* Any bytes may be read as a pack. Lines that are packed as records come back the same. */
#include "fuzzing.h"

#include "../../src/store/pack.h"

static void read_as_pack(zd_slice input)
{
    ZD_SCOPED(zd_pack_reader_free) zd_pack_reader reader = {0};
    zd_tag suffix = zd_pack_suffix(1);
    /* Each delta may multiply the size of the record before it. */
    for (zd_pack_open(&reader, (zd_pair){zd_tag_slice(&suffix), input});
         reader.record.len < 64 * ZD_KIB && zd_pack_next(&reader);)
        (void)zd_hash(reader.record, 0);
}

/* Each line keeps its line feed, so none is empty. */
static zd_slice take_line(zd_scan *text)
{
    const char *end = memchr(text->at, '\n', zd_scan_rest(text).len);
    return zd_take(text, (size_t)((end ? end + 1 : text->end) - text->at));
}

static zd_tag tag_of(zd_slice line)
{
    zd_tag tag = {0};
    memcpy(tag.bytes, line.data, ZD_MIN(line.len, sizeof tag.bytes));
    return tag;
}

void fuzz(zd_slice input)
{
    read_as_pack(input);

    ZD_SCOPED(zd_packer_free) zd_packer packer = {0};
    for (zd_scan text = zd_scan_of(input); !zd_scan_done(&text);) {
        zd_slice line = take_line(&text);
        zd_tag tag = tag_of(line);
        zd_packer_add(&packer, zd_tag_slice(&tag), line);
    }
    if (packer.count == 0)
        return;
    ZD_SCOPED(zd_pack_reader_free) zd_pack_reader reader = {0};
    zd_pack_open(&reader, zd_packer_finish(&packer, zd_slice_of("key"), 1));
    for (zd_scan text = zd_scan_of(input); !zd_scan_done(&text);) {
        zd_slice line = take_line(&text);
        zd_tag tag = tag_of(line);
        assert(zd_pack_next(&reader) && zd_slice_equal(reader.record, line));
        assert(zd_slice_equal(zd_tag_slice(&reader.tag), zd_tag_slice(&tag)));
    }
    assert(!zd_pack_next(&reader) && !reader.tags.broken);
}
