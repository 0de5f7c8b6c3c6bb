/* Each fault in a config gets one message, with its file and line. */
#include "../support/checks.h"

#include "zipperd/config/config.h"

#include <stdlib.h>

#define ID "{ name = \"id\"; type = \"long\"; }"

/* Takes over the text. */
static void assert_fault(char *text, const char *want)
{
    zd_error err;
    zd_config *config = zd_config_parse("z.conf", zd_slice_of(text), &err);
    if (config != NULL)
        fail_msg("accepted, though it should give: %s", want);
    assert_string_equal(err.text, want);
    assert_int_equal(err.kind, ZD_ERROR_INVALID);
    free(text);
}

/* These put the given text on line 2, 3 and 4 of a config that is otherwise sound. */
static char *at_top(const char *text)
{
    return zd_format(
        "# a shop\n%s\ntables = ({ name = \"t\"; key = [\"id\"]; columns = (" ID "); });\n", text);
}

static char *in_table(const char *text)
{
    return zd_format(
        "# a shop\ntables = ({ name = \"t\"; key = [\"id\"];\n%s\ncolumns = (" ID "); });\n", text);
}

static char *in_column(const char *text)
{
    return zd_format("# a shop\ntables = ({ name = \"t\"; key = [\"id\"]; partition = \"ymd\";\n"
                     "columns = (" ID ",\n{ %s }); });\n",
                     text);
}

TEST(a_number_that_libconfig_would_wrap)
{
    assert_fault(at_top("memory_mb = 8589935104;"),
                 "z.conf:2: this number needs more than 32 bits; put it in quotes");
    assert_fault(in_table("closed_when = { column = \"id\"; in = [-2147483649]; };"),
                 "z.conf:3: this number needs more than 32 bits; put it in quotes");
    assert_fault(at_top("memory_mb = 8589935104L;"),
                 "z.conf:2: 'memory_mb' takes a whole number from 128 to 1048576, without quotes");
}

TEST(a_hexadecimal_number_that_libconfig_would_wrap)
{
    assert_fault(at_top("memory_mb = 0x200000200;"),
                 "z.conf:2: this number needs more than 32 bits; put it in quotes");
}

TEST(a_comma_too_many_or_too_few)
{
    assert_fault(in_table("topics = [\"a\",\n];"),
                 "z.conf:3: a list can't end with a comma; remove it");
    assert_fault(in_table("topics = [\"a\"\n\"b\"];"),
                 "z.conf:4: a comma is missing between two strings");
}

TEST(something_left_open_is_reported_where_it_was_opened)
{
    assert_fault(at_top("/* off for now"), "z.conf:2: this comment is never closed");
    assert_fault(at_top("timezone = \"UTC;"), "z.conf:2: this quote is not closed on its line");
    assert_fault(at_top("flush = { interval_s = 5;"),
                 "z.conf:2: a bracket opened on this line, or one inside it, is never closed");
}

TEST(syntax_from_other_languages)
{
    assert_fault(at_top("@include \"more.conf\""),
                 "z.conf:2: @include is not supported; keep the config in one file");
    assert_fault(at_top("timezone = 'UTC';"),
                 "z.conf:2: text belongs in plain double quotes, and punctuation must be ASCII");
    assert_fault(at_top("memory_mb = 256；"),
                 "z.conf:2: text belongs in plain double quotes, and punctuation must be ASCII");
    assert_fault(at_top("timezone = UTC;"),
                 "z.conf:2: syntax error; a setting is written name = \"text\";");
    assert_fault(at_top("flush.codec = \"null\";"),
                 "z.conf:2: syntax error; a setting is written name = \"text\";");
    assert_fault(in_table("closed_when = { column = \"id\"; in = [1, \"2\"]; };"),
                 "z.conf:3: mismatched element type in array; a list of mixed types goes in ( )");
    assert_fault(at_top("memory_mb = 256; memory_mb = 512;"), "z.conf:2: duplicate setting name");
    assert_fault(at_top("# \xb6\xa9\xb5\xa5"), "z.conf is not UTF-8 text; save it as UTF-8");
}

TEST(an_unknown_name_is_met_with_the_nearest)
{
    assert_fault(at_top("statedir = \"s\";"),
                 "z.conf:2: unknown setting 'statedir'; did you mean 'state_dir'?");
    assert_fault(at_top("flush = { interval = 5; };"),
                 "z.conf:2: unknown setting 'interval'; did you mean 'interval_s'?");
    assert_fault(in_table("topic = [\"a\"];"),
                 "z.conf:3: unknown setting 'topic'; did you mean 'topics'?");
    assert_fault(in_table("time = \"ID\";"),
                 "z.conf:3: 'time' names \"ID\", which is not a column; did you mean \"id\"?");
    assert_fault(in_column("name = \"v\"; typ = \"int\";"),
                 "z.conf:4: unknown setting 'typ'; did you mean 'type'?");
    assert_fault(in_column("name = \"v\"; type = \"bool\";"),
                 "z.conf:4: unknown type \"bool\"; did you mean \"boolean\"?");
}

TEST(a_name_that_is_like_none_is_met_with_them_all)
{
    assert_fault(in_table("deleted_when = { column = \"gone\"; in = [1]; };"),
                 "z.conf:3: unknown setting 'column'; choose from field and in");
    assert_fault(
        in_table("time = \"modified\";"),
        "z.conf:3: 'time' names \"modified\", which is not a column; use a name from 'columns'");
    assert_fault(
        in_column("name = \"v\"; type = \"varchar\";"),
        "z.conf:4: unknown type \"varchar\"; choose from string, int, long, double, boolean, bytes, decimal(p,s), date, timestamp and datetime");
}

TEST(backups_may_not_lie_inside_the_state)
{
    assert_fault(
        at_top("backup = { dir = \"var/state/copies\"; };"),
        "z.conf:2: backups inside 'state_dir' would be lost with it; choose another 'dir'");
}

TEST(a_value_of_the_wrong_type)
{
    assert_fault(at_top("memory_mb = \"512\";"),
                 "z.conf:2: 'memory_mb' takes a whole number from 128 to 1048576, without quotes");
    assert_fault(at_top("flush = { file_mb = 1.5; };"),
                 "z.conf:2: 'file_mb' takes a whole number from 1 to 65536, without quotes");
    assert_fault(at_top("timezone = 8;"), "z.conf:2: 'timezone' takes text in double quotes");
    assert_fault(at_top("flush = 60;"), "z.conf:2: 'flush' takes settings in { }");
    assert_fault(in_table("topics = \"a\";"),
                 "z.conf:3: 'topics' takes a list: [ ] around values, or ( ) around groups");
    assert_fault(in_table("topics = [1];"), "z.conf:3: 'topics' takes text in double quotes");
    assert_fault(in_table("backdate_first = 1;"),
                 "z.conf:3: 'backdate_first' takes true or false, without quotes");
}

TEST(a_service_setting_out_of_range)
{
    assert_fault(at_top("memory_mb = 127;"),
                 "z.conf:2: 'memory_mb' takes a whole number from 128 to 1048576, without quotes");
    assert_fault(
        at_top("flush = { codec = \"lz4\"; };"),
        "z.conf:2: 'codec' can't be \"lz4\"; it takes \"null\", \"deflate\", \"snappy\" or \"zstd\"");
    assert_fault(
        at_top("timezone = \"Asia/Beijing\";"),
        "z.conf:2: unknown timezone \"Asia/Beijing\"; use a tzdata name such as \"Asia/Shanghai\", or an offset such as \"+08:00\"");
    assert_fault(at_top("http = { listen = \"9464\"; };"),
                 "z.conf:2: 'listen' takes HOST:PORT, such as \"127.0.0.1:9464\", not \"9464\"");
    assert_fault(
        at_top("output_dir = \"gs://lake/x\";"),
        "z.conf:2: 'output_dir' must be a path, or a URL that starts with s3:// or hdfs://; write s3:// for s3a:// too");
    assert_fault(at_top("output_dir = \"var/state/\";"),
                 "z.conf:2: 'state_dir' and 'output_dir' must differ");
}

TEST(a_fault_in_a_property_never_shows_its_value)
{
    unsetenv("ZIPPERD_TEST_UNSET");
    assert_fault(at_top("kafka = { properties = [\"a=b\", \"swordfish\"]; };"),
                 "z.conf:2: entry 2 of 'properties' is not of the form \"name=value\"");
    assert_fault(at_top("kafka = { properties = [\"a=swordfish${\"]; };"),
                 "z.conf:2: a ${ in 'properties' has no closing }");
    assert_fault(at_top("kafka = { properties = [\"a=${ZIPPERD_TEST_UNSET}\"]; };"),
                 "z.conf:2: the environment variable ZIPPERD_TEST_UNSET is not set");
}

TEST(a_table_setting_that_cannot_work)
{
    assert_fault(
        in_table("time = \"id\";"),
        "z.conf:3: 'time' must name a timestamp, datetime or date column, not one of type long");
    assert_fault(in_table("format = \"rows\";"),
                 "z.conf:3: plain rows carry no log time, so format = \"rows\" needs 'time'");
    assert_fault(
        in_table("closed_when = { column = \"id\"; in = [\"done\"]; };"),
        "z.conf:3: closed_when lists \"done\", which the long column \"id\" can never hold");
    assert_fault(in_table("deleted_when = { field = \"gone\"; in = []; };"),
                 "z.conf:3: 'in' must list at least one value");
    assert_fault(in_table("deleted_when = { in = [1]; };"), "z.conf:3: 'field' is required here");
    assert_fault(
        in_table("open_end = \"9999-02-30\";"),
        "z.conf:3: 'open_end' takes a time or \"null\", not \"9999-02-30\": there is no such date or time");
    assert_fault(
        in_table("outputs = [\"snapshot\"];"),
        "z.conf:3: 'outputs' can't hold \"snapshot\"; it takes \"zipper\", \"latest\" and \"changes\"");
    assert_fault(in_table("topics = [\"order_*\"];"),
                 "z.conf:3: Kafka allows no topic named \"order_*\"; a pattern starts with ^");
    assert_fault(
        in_table("topics = [\"^order_\\\\d+\"];"),
        "z.conf:3: \"^order_\\d+\" in 'topics' is not a POSIX extended regular expression: write [0-9] for \\d");
}

TEST(tables_and_keys_that_are_missing_or_listed_twice)
{
    assert_fault(zd_format("\n"),
                 "z.conf:1: 'tables' must list at least one table, or 'databases' a database");
    assert_fault(zd_format("tables = ({ name = \"t\"; columns = (" ID "); });"),
                 "z.conf:1: 'key' must list the columns that identify a row, such as [\"id\"]");
    assert_fault(
        zd_format("tables = ({ name = \"t\"; key = [\"id\", \"id\"]; columns = (" ID "); });"),
        "z.conf:1: 'key' lists \"id\" twice");
    assert_fault(zd_format("tables = ({ name = \"t\"; key = [\"id\"]; columns = (" ID
                           "); },\n{ name = \"T\"; key = [\"id\"]; columns = (" ID "); });"),
                 "z.conf:2: the table \"T\" is listed twice");
    assert_fault(
        zd_format("tables = ({ name = \"_rejected\"; });"),
        "z.conf:1: a table can't be named \"_rejected\": use up to 128 of A-Z, a-z, 0-9 and _, and start with a letter");
}

TEST(a_column_name_that_the_files_cannot_have)
{
    assert_fault(
        in_column("name = \"订单\"; type = \"int\";"),
        "z.conf:4: a column can't be named \"订单\": Avro allows only A-Z, a-z, 0-9 and _, and no digit first; choose another name, and add from = \"订单\"");
    assert_fault(
        in_column("name = \"Zipper_Version\"; type = \"int\";"),
        "z.conf:4: a column can't be named \"Zipper_Version\": zipperd adds a column of that name; choose another name, and add from = \"Zipper_Version\"");
    assert_fault(
        in_column("name = \"day\"; type = \"int\";"),
        "z.conf:4: a column can't be named \"day\": zipperd adds a column of that name; choose another name, and add from = \"day\"");
    assert_fault(in_column("name = \"ID\"; type = \"int\";"),
                 "z.conf:4: the column \"ID\" is listed twice");
}

TEST(a_column_setting_that_cannot_work)
{
    assert_fault(in_column("name = \"v\";"), "z.conf:4: 'type' is required here");
    assert_fault(
        in_column("name = \"v\"; type = \"decimal(39,2)\";"),
        "z.conf:4: the type \"decimal(39,2)\" must be decimal(p,s), with p from 1 to 38 and s at most p");
    assert_fault(
        in_column("name = \"v\"; type = \"decimal(2,3)\";"),
        "z.conf:4: the type \"decimal(2,3)\" must be decimal(p,s), with p from 1 to 38 and s at most p");
    assert_fault(in_column("name = \"v\"; type = \"int\"; path = \"$.a[*]\";"),
                 "z.conf:4: the path \"$.a[*]\" is not of the form \"$.a.b[0]\"");
    assert_fault(in_column("name = \"v\"; type = \"long\"; epoch = \"s\";"),
                 "z.conf:4: 'epoch' applies only to date, timestamp and datetime columns");
    assert_fault(in_column("name = \"v\"; type = \"timestamp\"; epoch = \"s\"; unit = \"ms\";"),
                 "z.conf:4: keep either 'epoch', for instants, or 'unit', for wall-clock numbers");
}

TEST(a_config_cut_off_anywhere_is_a_fault)
{
    ZD_SCOPED(zd_text_free)
    char *text = in_column("name = \"v\"; /* a */ type = \"int\"; doc = \"\\\"\";");
    for (size_t len = 0; len < strlen(text) - strlen(";\n"); len++) {
        zd_error err;
        assert_null(zd_config_parse("z.conf", (zd_slice){text, len}, &err));
        assert_true(zd_slice_starts(zd_slice_of(err.text), zd_slice_of("z.conf:")));
    }
}

TEST(a_hive_catalog_that_cannot_work)
{
    for (const char *const *uri =
             (const char *const[]){"http://a:1", "thrift://", "thrift://a:", "thrift://a:65536",
                                   "thrift://a:1,", "thrift://a:1,b:1", "thrift://me@a:1",
                                   "thrift://[::1", "thrift://a:1/x", NULL};
         *uri != NULL; uri++) {
        ZD_SCOPED(zd_text_free)
        char *catalog =
            zd_format("catalog = { type = \"hive\"; uri = \"%s\"; namespace = \"dw\"; };", *uri);
        assert_fault(
            at_top(catalog),
            "z.conf:2: 'uri' takes thrift://HOST:PORT, such as \"thrift://127.0.0.1:9083\", "
            "or several of those with commas between them");
    }
    assert_fault(
        at_top("catalog = { type = \"hive\"; uri = \"thrift://a\"; namespace = \"a.b\"; };"),
        "z.conf:2: the name of a Hive database takes only letters, digits and '_'");
    assert_fault(at_top("catalog = { type = \"hive\"; uri = \"thrift://[::1]:1, thrift://b/\"; "
                        "namespace = \"dw\"; }; flush = { iceberg = false; folders = false; };"),
                 "z.conf:2: without Iceberg, Hive reads the folders, and table t has none; "
                 "remove 'folders = false' or 'iceberg = false'");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_number_that_libconfig_would_wrap),
        cmocka_unit_test(a_hexadecimal_number_that_libconfig_would_wrap),
        cmocka_unit_test(a_comma_too_many_or_too_few),
        cmocka_unit_test(something_left_open_is_reported_where_it_was_opened),
        cmocka_unit_test(syntax_from_other_languages),
        cmocka_unit_test(an_unknown_name_is_met_with_the_nearest),
        cmocka_unit_test(a_name_that_is_like_none_is_met_with_them_all),
        cmocka_unit_test(backups_may_not_lie_inside_the_state),
        cmocka_unit_test(a_value_of_the_wrong_type),
        cmocka_unit_test(a_service_setting_out_of_range),
        cmocka_unit_test(a_fault_in_a_property_never_shows_its_value),
        cmocka_unit_test(a_table_setting_that_cannot_work),
        cmocka_unit_test(tables_and_keys_that_are_missing_or_listed_twice),
        cmocka_unit_test(a_column_name_that_the_files_cannot_have),
        cmocka_unit_test(a_column_setting_that_cannot_work),
        cmocka_unit_test(a_config_cut_off_anywhere_is_a_fault),
        cmocka_unit_test(a_hive_catalog_that_cannot_work),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
