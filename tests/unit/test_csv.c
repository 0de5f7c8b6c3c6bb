#include "reading.h"

/* What the row 1,t,a becomes, and others like it. */
#define ROW(line, v) #line " {\"id\":\"1\",\"at\":\"t\",\"v\":\"" v "\"}\n"
#define STRAY_QUOTE " ! a quote is not closed, or one within quotes is not doubled\n"

static const char *fields[] = {"id", "at", "v"};
static const zd_texts wanted[] = {{fields, 1}, {fields + 1, 1}, {fields + 2, 1}};

static void expect_with(zd_reading reading, const char *const *columns, size_t count,
                        const char *want)
{
    ZD_SCOPED(transcript_free) transcript seen = {0};
    zd_csv_options options = {columns, count, wanted, ZD_COUNT(wanted), .required_count = 2};
    assert_string_equal(transcribe(&seen, reading, &options), want);
}

static zd_reading of(const char *file)
{
    return (zd_reading){.fd = file_of(zd_slice_of(file))};
}

static void expect(const char *file, const char *want)
{
    expect_with(of(file), NULL, 0, want);
}

static void expect_headerless(const char *file, const char *want)
{
    expect_with(of(file), fields, ZD_COUNT(fields), want);
}

static void as_people_save_it(void **state)
{
    (void)state;
    expect("", "");
    expect("id,at,v\n", "");
    expect("\xef\xbb\xbfid,at,v\r\n1,t,a\r\n", ROW(2, "a"));
    expect("id,at,v\r1,t,a\r1,t,b", ROW(2, "a") ROW(3, "b"));
    expect("id;at;v\n1;t;a,b\n", ROW(2, "a,b"));
    expect("id\tat\tv\n1\tt\t\n", ROW(2, ""));
    expect("sep=|\nid|at|v\n1|t|a\n", ROW(3, "a"));
    expect("\nid,at,v\n\n,,\n \n1,t,a\n", ROW(6, "a"));
    expect(" ID ,\"At\",v\n1,t,a\n", "2 {\"ID\":\"1\",\"At\":\"t\",\"v\":\"a\"}\n");
    expect(",id,at,v\n0,1,t,a\n", ROW(2, "a"));
    expect("\"Orders; id, at\n\nid,at,v\n1,t,a\n",
           "note: f:3: this is the header, so the text above it is skipped\n" ROW(4, "a"));
}

static void values_arrive_as_written(void **state)
{
    (void)state;
    expect("id,at,v\n1,t,\"a,\"\"b\"\"\r\n\r\nc\"\n1,t,d\n",
           ROW(2, "a,\\\"b\\\"\\r\\n\\r\\nc") ROW(5, "d"));
    expect("id,at,v\n1,t, a \n", ROW(2, " a "));
    expect("id, at, v\n1, t, \"a, b\" \n", ROW(2, "a, b"));
    expect("id\tat\tv\n1\tt\t{\"k\":\"x\"}\n", ROW(2, "{\\\"k\\\":\\\"x\\\"}"));
    expect("id,at,v\n\\N,\"\\N\",\\Nx\n\"\\N\",,\\N\n",
           "2 {\"id\":null,\"at\":\"\\\\N\",\"v\":\"\\\\Nx\"}\n"
           "3 {\"id\":\"\\\\N\",\"at\":\"\",\"v\":null}\n");
}

static void trailing_delimiters(void **state)
{
    (void)state;
    expect("id,at,v,,\n1,t,a,,\n1,t,b\n", ROW(2, "a") ROW(3, "b"));
    expect("id,at,v\n1,t,a,\n1,t,b,\n", ROW(2, "a") ROW(3, "b"));
    expect_headerless("1,t,a,\n1,t,b,\n", ROW(1, "a") ROW(2, "b"));
    expect("id,at,v\n1,May 4, 2021,\n1,t,b\n",
           "2 1,May 4, 2021, ! the row has 4 fields, but the header names 3\n" ROW(3, "b"));
}

static void a_broken_row_costs_only_itself(void **state)
{
    (void)state;
    expect("id,at,v\n1,t\n1,t,a,b\n1,t,c\n",
           "2 1,t ! the row has 2 fields, but the header names 3\n"
           "3 1,t,a,b ! the row has 4 fields, but the header names 3\n" ROW(4, "c"));
    expect("id,at,v\n1,t,\"a\"b\n1,t,c\n", "2 1,t,\"a\"b" STRAY_QUOTE ROW(3, "c"));
    expect("id,at,v\n1,t,\"a\n1,t,b\n1,t,\"c\"\n", "2 1,t,\"a" STRAY_QUOTE ROW(3, "b") ROW(4, "c"));
    expect("id,at,v\n1,t,\"a\n1,t,b\n",
           "2 1,t,\"a ! a quote is opened and never closed\n" ROW(3, "b"));
    expect_headerless("oops\n1,t,a\n",
                      "1 oops ! the row has 1 field, but --columns names 3\n" ROW(2, "a"));
}

static void limits(void **state)
{
    (void)state;
    ZD_SCOPED(zd_buf_free) zd_buf file = {0};
    put_repeated(&file, "id,at,v\n1,t,\"a\n", 1);
    put_repeated(&file, "x", 1000000);
    put_repeated(&file, "\n1,t,b\n", 1);
    zd_reading reading = {.fd = file_of(zd_buf_slice(&file)), .record_bytes_max = 100};
    expect_with(
        reading, NULL, 0,
        "2 1,t,\"a ! a quote is not closed within the limit, a sixteenth of memory_mb\n"
        "3 100 of 1000000 bytes ! the row is longer than the limit, a sixteenth of memory_mb\n" ROW(
            4, "b"));
}

static void headers_that_come_again_or_beside_columns(void **state)
{
    (void)state;
    expect("id,at,v\n1,t,a\n\xef\xbb\xbfv,id,at\nb,1,t\n",
           ROW(2, "a") "4 {\"v\":\"b\",\"id\":\"1\",\"at\":\"t\"}\n");
    expect_headerless("ID;AT;value\n1;t;a\nid;at;v\n", ROW(2, "a"));
    expect_headerless("1;t;a,b,c\n1;t;d\n", ROW(1, "a,b,c") ROW(2, "d"));
}

static void what_is_ambiguous_fails_once(void **state)
{
    (void)state;
    expect("Orders\nident;at;v\n1;t;a\n",
           "exit 1: f:2: found no header with the field \"id\"; the nearest is \"ident\". "
           "If the file has no header, name its fields with --columns");
    expect("id,at,v,v\n1,t,a,b\n", "exit 1: f:1: the header has \"v\" twice; rename or remove one");
    expect("id,at,v\r1,t,a\r1,t,\xb6\xa9\r",
           "exit 1: f:3: the text is not valid UTF-8; "
           "name the file's encoding with --encoding, such as GBK, GB18030 or UTF-16");
    expect_headerless("at,id,v\nt,1,a\n",
                      "exit 1: f:1: this header has \"id\" in another place than --columns; "
                      "leave out --columns to go by the header");
    expect_headerless("1,t\n", "exit 1: f:1: --columns names 3 fields, but this row has 2, "
                               "and no row near it has 3 between commas, semicolons or tabs");
    expect_headerless("1,5;2,5;3\n",
                      "exit 1: f:1: more than one delimiter gives the 3 fields of --columns; "
                      "name it in a first line such as sep=;");
    expect_with(of("1,t\n"), (const char *[]){"id", "att"}, 2,
                "exit 2: --columns lacks \"at\", which the table needs; the nearest is \"att\"");
    expect_with(of("1,t,t\n"), (const char *[]){"id", "at", "at"}, 3,
                "exit 2: --columns has \"at\" twice");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(as_people_save_it),
        cmocka_unit_test(values_arrive_as_written),
        cmocka_unit_test(trailing_delimiters),
        cmocka_unit_test(a_broken_row_costs_only_itself),
        cmocka_unit_test(limits),
        cmocka_unit_test(headers_that_come_again_or_beside_columns),
        cmocka_unit_test(what_is_ambiguous_fails_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
