#include "reading.h"

#define ENCODING_HINT "; name the file's encoding with --encoding, such as GBK, GB18030 or UTF-16"

static void expect(zd_slice file, const char *encoding, const char *want)
{
    ZD_SCOPED(transcript_free) transcript seen = {0};
    zd_reading reading = {.fd = file_of(file), .encoding = encoding};
    assert_string_equal(transcribe(&seen, reading, NULL), want);
}

static void endings_boms_and_blank_lines(void **state)
{
    (void)state;
    expect(BYTES(""), NULL, "");
    expect(BYTES("a\r\n\n \t\r\nb\rc\nlast"), NULL, "1 a\n4 b\rc\n5 last\n");
    expect(BYTES("\xef\xbb\xbf{}\n\xef\xbb\xbf[1]\n"), NULL, "1 {}\n2 [1]\n");
    expect(BYTES("\xff\xfe not text\n{}\n"), NULL, "1 \xff\xfe not text\n2 {}\n");
}

static void lines_span_reads(void **state)
{
    (void)state;
    ZD_SCOPED(zd_buf_free) zd_buf file = {0};
    ZD_SCOPED(zd_buf_free) zd_buf want = {0};
    /* Five bytes a line, so reads end at every place in one: within a character, within a CRLF. */
    put_repeated(&file, "\xb6\xa9x\r\n", 300000);
    for (int line = 1; line <= 300000; line++)
        zd_buf_printf(&want, "%d 订x\n", line);
    expect(zd_buf_slice(&file), "GBK", zd_buf_text(&want));
}

static void a_long_line_is_cut_and_measured(void **state)
{
    (void)state;
    ZD_SCOPED(zd_buf_free) zd_buf file = {0};
    put_repeated(&file, "x", 5000000);
    put_repeated(&file, "\r\nshort\n", 1);
    put_repeated(&file, "y", 2 * ZD_MIB + 1);
    put_repeated(&file, "\n", 1);
    put_repeated(&file, "z", 3000000);
    expect(zd_buf_slice(&file), NULL,
           "1 1048576 of 5000000 bytes\n2 short\n3 1048576 of 2097153 bytes\n"
           "4 1048576 of 3000000 bytes\n");
}

static void encodings(void **state)
{
    (void)state;
    expect(BYTES("\xff\xfe{\0}\0\n\0"), "UTF-16", "1 {}\n");
    expect(BYTES("\xff\xfe{\0}\0\n\0"), NULL,
           "exit 1: f:1: the text looks like UTF-16; add --encoding UTF-16");
    expect(BYTES("\0{\0}\0\n"), NULL,
           "exit 1: f:1: the text looks like UTF-16; add --encoding UTF-16BE");
    expect(BYTES("a\nb\n\xff\n"), "GBK", "exit 1: f:3: the text is not valid GBK" ENCODING_HINT);
    expect(BYTES("a\n\xb6"), "GBK", "1 a\nexit 1: f:2: the text is not valid GBK" ENCODING_HINT);
    expect(BYTES("\xf4\x8f\xbf\xbf\n\xf4\x90\x80\x80\nb\n"), "UTF-8",
           "exit 1: f:2: the text is not valid UTF-8" ENCODING_HINT);
    expect(BYTES("a\n"), "klingon",
           "exit 2: unknown --encoding \"klingon\"; `iconv --list` prints the names");
}

static void indented_messages_and_arrays(void **state)
{
    (void)state;
    expect(BYTES("{\r\n  \"a\": \"}\\\"\"\r\n}\r\n\r\n{\n\"b\": [\n{\n}\n]\n}{}\n"), NULL,
           "1 {\n  \"a\": \"}\\\"\"\n}\n5 {\n\"b\": [\n{\n}\n]\n}\n10 {}\n");
    expect(BYTES("[\n  {\n    \"a\": 1\n  },\n  null,\n  {}\n]\n"), NULL,
           "2 {\n    \"a\": 1\n  }\n5 null\n6 {}\n");
    expect(BYTES("[{\"a\":\"]\"},{}]\n[]\n[{\n}, {\n}]"), NULL,
           "1 {\"a\":\"]\"}\n1 {}\n3 {\n}\n4 {\n}\n");
}

static void a_broken_message_costs_no_other(void **state)
{
    (void)state;
    expect(BYTES("{\"a\":\n{}\n{}\n"), NULL, "1 {\"a\":\n2 {}\n3 {}\n");
    expect(BYTES("{\"a\":[1,\n{}\n"), NULL, "1 {\"a\":[1,\n2 {}\n");
    expect(BYTES("{\"a\":\"b\n{}\n{\n{}\n"), NULL, "1 {\"a\":\"b\n2 {}\n3 {\n4 {}\n");
    expect(BYTES("{\n  \"a\n  {\n  }\n}\n{\n  \"b\": {\n{\n}\n"), NULL,
           "1 {\n  \"a\n  {\n  }\n}\n6 {\n  \"b\": {\n8 {\n}\n");
    expect(BYTES("[\n{},\n{}\n"), NULL,
           "2 {}\n3 {}\n1 [ ! this array is never closed, so the file may have been cut short\n");
}

static void an_indented_message_keeps_to_the_limit(void **state)
{
    (void)state;
    ZD_SCOPED(zd_buf_free) zd_buf file = {0};
    put_repeated(&file, "{\n", 1);
    put_repeated(&file, "  \"a\": 1,\n", 300000);
    put_repeated(&file, "}\n{}\n", 1);
    expect(zd_buf_slice(&file), NULL, "1 1048576 of 3000003 bytes\n300003 {}\n");

    file.len = 0;
    put_repeated(&file, "[", 1);
    put_repeated(&file, "{},", 1000000);
    put_repeated(&file, "{}]\n", 1);
    expect(zd_buf_slice(&file), NULL,
           "exit 1: f:1: this array is on one line, which is longer than a sixteenth of memory_mb; "
           "`jq -c '.[]'` puts a message on each line");
}

/* One of the three indents puts the cut just after a comma, where no message shows it. */
static void a_cut_line_of_an_array_loses_no_element_silently(void **state)
{
    (void)state;
    for (size_t indent = 0; indent < 3; indent++) {
        ZD_SCOPED(zd_buf_free) zd_buf file = {0};
        put_repeated(&file, "[\n", 1);
        put_repeated(&file, " ", indent);
        put_repeated(&file, "{},", 1000000);
        put_repeated(&file, "{}\n]\n", 1);
        expect(zd_buf_slice(&file), NULL,
               "2 {}\nexit 1: f:2: this array is on one line, which is longer than a sixteenth of "
               "memory_mb; `jq -c '.[]'` puts a message on each line");
    }
}

static void a_quiet_pipe_is_drained_and_can_be_interrupted(void **state)
{
    (void)state;
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_true(zd_write_all(ends[1], BYTES("a\nunfinished")));
    ZD_SCOPED(transcript_free) transcript seen = {0};
    assert_string_equal(transcribe(&seen, (zd_reading){.fd = ends[0]}, NULL),
                        "1 a\nexit 1: interrupted while reading f");
    assert_int_equal(seen.bytes, 12);
    close(ends[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(endings_boms_and_blank_lines),
        cmocka_unit_test(lines_span_reads),
        cmocka_unit_test(a_long_line_is_cut_and_measured),
        cmocka_unit_test(encodings),
        cmocka_unit_test(indented_messages_and_arrays),
        cmocka_unit_test(a_broken_message_costs_no_other),
        cmocka_unit_test(an_indented_message_keeps_to_the_limit),
        cmocka_unit_test(a_cut_line_of_an_array_loses_no_element_silently),
        cmocka_unit_test(a_quiet_pipe_is_drained_and_can_be_interrupted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
