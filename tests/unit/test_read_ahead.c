/* Reading ahead must give the records that plain reads give. */
#include "reading.h"

#include "../../src/ingest/read_ahead.h"

#include <fcntl.h>

enum { file_parts = 3 * ZD_PARTS_AHEAD };

typedef struct {
    transcript seen; /* first, since the callbacks of reading.h take it as their context */
    zd_read_ahead ahead;
    size_t parts;
} rig;

static bool take_part(void *context, zd_buf *part, zd_error *err)
{
    rig *test = context;
    bool ok = zd_read_ahead_take(&test->ahead, part, err);
    test->parts += part->len > 0;
    return ok;
}

static void rig_free(rig *test)
{
    zd_read_ahead_stop(&test->ahead);
    transcript_free(&test->seen);
}

/* The file had `size` bytes when it was measured. */
static const char *read_ahead_of(rig *test, zd_pipeline *pipeline, int fd, size_t size)
{
    test->ahead = (zd_read_ahead){pipeline, "f", fd, .end = (off_t)size};
    return transcribe(
        &test->seen,
        (zd_reading){.fd = dup(fd), .record_bytes_max = ZD_PART_BYTES, .read_ahead = take_part},
        NULL);
}

/* Parts end within short lines, indented messages, lines that are longer than the headroom, and
 * lines that are longer than the limit. */
static zd_buf varied_lines(void)
{
    zd_buf file = {0};
    for (size_t i = 1; file.len < file_parts * (size_t)ZD_PART_BYTES; i++) {
        zd_buf_printf(&file, "\xef\xbb\xbf{\"n\":%zu}\r\n\n{\n  \"n\": 1\n}\n{\"open\":\n", i);
        put_repeated(&file, "x",
                     i % 9000 == 0   ? 2 * (size_t)ZD_PART_BYTES
                     : i % 2000 == 0 ? 4 * (size_t)ZD_PART_HEADROOM
                                     : i % 7);
        zd_put(&file, BYTES("\"\n"));
    }
    return file;
}

/* Returns the number of parts that were read ahead. */
static size_t expect_as_plain(zd_pipeline *pipeline, zd_slice file, off_t start, size_t size)
{
    int fd = file_of(file);
    ZD_SCOPED(transcript_free) transcript plain = {0};
    ZD_SCOPED(rig_free) rig test = {0};
    assert_int_equal(lseek(fd, start, SEEK_SET), start);
    transcribe(&plain, (zd_reading){.fd = dup(fd), .record_bytes_max = ZD_PART_BYTES}, NULL);
    assert_int_equal(lseek(fd, start, SEEK_SET), start);
    assert_true(strcmp(read_ahead_of(&test, pipeline, fd, size), zd_buf_text(&plain.text)) == 0);
    assert_int_equal(test.seen.bytes, plain.bytes);
    close(fd);
    return test.parts;
}

static void every_whole_part_after_the_first_is_read_ahead(void **state)
{
    ZD_SCOPED(zd_buf_free) zd_buf file = varied_lines();
    const size_t whole = file_parts * (size_t)ZD_PART_BYTES;
    assert_int_equal(expect_as_plain(*state, (zd_slice){file.data, whole}, 0, whole),
                     file_parts - 1);
    assert_int_equal(expect_as_plain(*state, (zd_slice){file.data, whole}, 1, whole),
                     file_parts - 2);
    assert_int_equal(expect_as_plain(*state, (zd_slice){file.data, 100}, 0, 100), 0);
}

static void a_file_that_has_grown_or_shrunk_is_read_to_its_end(void **state)
{
    ZD_SCOPED(zd_buf_free) zd_buf file = varied_lines();
    const size_t less = 5 * (size_t)ZD_PART_BYTES + 9;
    assert_int_equal(expect_as_plain(*state, zd_buf_slice(&file), 0, less), 4);
    assert_int_equal(expect_as_plain(*state, (zd_slice){file.data, less}, 0, file.len), 4);
}

static void a_failed_read_is_reported(void **state)
{
    int folder = open(".", O_RDONLY | O_CLOEXEC);
    zd_read_ahead ahead = {*state, "f", folder, .end = ZD_PART_BYTES};
    ZD_SCOPED(zd_buf_free) zd_buf part = {0};
    zd_error err;
    assert_false(zd_read_ahead_take(&ahead, &part, &err));
    assert_non_null(strstr(err.text, "cannot read f: Is a directory"));
    zd_read_ahead_stop(&ahead);
    close(folder);
}

int main(void)
{
    zd_error err;
    zd_config *config = zd_config_parse(
        "test.conf",
        BYTES(
            "state_dir=\"s\"; output_dir=\"o\"; timezone=\"UTC\"; tables=({name=\"t\"; key=[\"id\"]; columns=({name=\"id\"; type=\"long\";});});"),
        &err);
    assert_non_null(config);
    zd_pipeline *pipeline = zd_pipeline_new(config, NULL);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(every_whole_part_after_the_first_is_read_ahead, pipeline),
        cmocka_unit_test_prestate(a_file_that_has_grown_or_shrunk_is_read_to_its_end, pipeline),
        cmocka_unit_test_prestate(a_failed_read_is_reported, pipeline),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    zd_pipeline_free(pipeline);
    zd_config_free(config);
    return failed;
}
