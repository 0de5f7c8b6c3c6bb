/* What a good config means. test_config_faults.c has the bad ones. */
#include "../support/checks.h"

#include "zipperd/base/clock.h"
#include "zipperd/config/config.h"

#include <stdlib.h>

#define TABLE(settings, columns)                          \
    "tables = ({ name = \"t\"; key = [\"id\"]; " settings \
    " columns = ({ name = \"id\"; type = \"long\"; }" columns "); });"

static void release(zd_config **config)
{
    zd_config_free(*config);
}

#define CONFIG(text) ZD_SCOPED(release) zd_config *config = parsed(text)

static zd_config *parsed(const char *text)
{
    zd_error err;
    zd_config *config = zd_config_parse("/usr/z.conf", zd_slice_of(text), &err);
    if (config == NULL) {
        fail_msg("%s", err.text);
        abort();
    }
    return config;
}

TEST(the_service_has_its_documented_defaults)
{
    CONFIG(TABLE("", ""));
    assert_string_equal(config->state_dir, "/usr/var/state");
    assert_string_equal(config->output_dir, "/usr/var/out");
    assert_string_equal(zd_zone_name(config->zone), "UTC");
    assert_int_equal(config->memory_bytes, 512 * ZD_MIB);
    assert_int_equal(config->message_bytes_max, 32 * ZD_MIB);
    assert_false(config->stop_on_error);
    assert_int_equal(config->flush.interval_s, 60);
    assert_int_equal(config->tables.items[0].flush.codec, ZD_CODEC_SNAPPY);
    assert_int_equal(config->flush.file_bytes, 64 * ZD_MIB);
    assert_int_equal(config->flush.retain_s, 900);
    assert_string_equal(config->http.host, "127.0.0.1");
    assert_string_equal(config->http.port, "9464");
    assert_string_equal(config->kafka.brokers, "localhost:9092");
    assert_string_equal(config->kafka.group, "zipperd");
    assert_false(config->kafka.continue_on_gap);
}

TEST(a_table_has_its_documented_defaults)
{
    CONFIG("timezone = \"Asia/Shanghai\";" TABLE("", ""));
    const zd_table *table = config->tables.items;
    assert_true(table->format == ZD_AUTO && table->decimals == ZD_DECIMALS_AUTO);
    assert_true(table->deletes == ZD_DELETES_CLOSE && table->partitioning == ZD_BY_DAY);
    assert_false(table->truncates_close || table->backdate_first || table->daily_grain);
    assert_true(table->outputs[ZD_ZIPPER] && !table->outputs[ZD_LATEST] &&
                !table->outputs[ZD_CHANGES]);
    assert_true(table->time == ZD_NO_COLUMN && table->created == ZD_NO_COLUMN);
    assert_string_equal(zd_wall_text(table->open_end).text, "2098-12-31 16:00:00");
    assert_int_equal(table->complete_after_s, 300);

    const zd_column *id = table->columns.items;
    assert_string_equal(id->from.items[0], "id");
    assert_true(id->track && id->in_key && id->merge == ZD_MERGE_LAST);
    assert_ptr_equal(id->zone, config->zone);
}

TEST(a_bom_crlf_and_a_last_comment_are_fine)
{
    CONFIG(
        "\xef\xbb\xbfmemory_mb = 256;\r\n/* 订单 \" [ */\r\n" TABLE("", "") "\r\n# it's the end");
    assert_int_equal(config->memory_bytes, 256 * ZD_MIB);
}

TEST(text_may_hold_what_would_be_a_fault_outside_it)
{
    CONFIG(TABLE(
        "",
        ", { name = \"v\"; type = \"string\"; doc = \"/* \\\" 8589934592 @ ，],\" \" more\"; }"));
    assert_string_equal(config->tables.items->columns.items[1].doc, "/* \" 8589934592 @ ，], more");
}

TEST(variables_come_from_the_environment_and_are_not_expanded_again)
{
    setenv("ZIPPERD_TEST_SECRET", "a=${b}", 1);
    CONFIG("kafka = { properties = [\"sasl.password=<${ZIPPERD_TEST_SECRET}>\"]; };" TABLE("", ""));
    assert_int_equal(config->kafka.properties.count, 1);
    assert_string_equal(config->kafka.properties.items->name, "sasl.password");
    assert_string_equal(config->kafka.properties.items->value, "<a=${b}>");
}

TEST(a_path_is_split_into_steps)
{
    CONFIG(TABLE("", ", { name = \"v\"; type = \"int\"; path = \"$.a[12]['b.c']\"; }"));
    const zd_column *column = &config->tables.items->columns.items[1];
    assert_int_equal(column->steps.count, 3);
    assert_string_equal(column->steps.items[0].member.data, "a");
    assert_null(column->steps.items[1].member.data);
    assert_int_equal(column->steps.items[1].index, 12);
    assert_string_equal(column->steps.items[2].member.data, "b.c");
}

TEST(a_topic_is_a_name_unless_it_starts_with_a_caret)
{
    CONFIG(TABLE("topics = [\"shop.a\", \"^.*order_[0-9]+$\"];", ""));
    const zd_table *table = config->tables.items;
    assert_true(zd_table_reads_topic(table, "shop.a"));
    assert_false(zd_table_reads_topic(table, "shop-a"));
    assert_true(zd_table_reads_topic(table, "trade.order_12"));
    assert_false(zd_table_reads_topic(table, "trade.order_items"));
    assert_false(zd_table_reads_topic(table, "__order_12"));
}

TEST(a_listed_value_matches_however_it_is_spelled)
{
    CONFIG(TABLE("deleted_when = { field = \"gone\"; in = (1, \"Y\", 20); };", ""));
    static const char *const matching[] = {"1", "true", "1.0", "Y", "20", "20.00"};
    static const char *const others[] = {"0", "false", "10", "y", "2", ""};
    zd_texts listed = config->tables.items->deleted_values;
    for (size_t i = 0; i < ZD_COUNT(matching); i++) {
        assert_true(zd_values_include(listed, zd_slice_of(matching[i])));
        assert_false(zd_values_include(listed, zd_slice_of(others[i])));
    }
}

TEST(year_is_a_fine_name_unless_it_is_a_partition_column)
{
    CONFIG(TABLE("partition = \"month\";", ", { name = \"year\"; type = \"decimal(38,38)\"; }"));
    assert_string_equal(zd_type_name(config->tables.items->columns.items[1].type).text,
                        "decimal(38,38)");
}

TEST(an_unknown_table_is_met_with_the_nearest)
{
    CONFIG(TABLE("", ""));
    zd_error err;
    zd_table found;
    assert_true(zd_config_settings(config, "t", &found, &err));
    assert_ptr_equal(found.reader, config->tables.items);
    assert_false(zd_config_settings(config, "tt", &found, &err));
    assert_string_equal(err.text, "/usr/z.conf has no table \"tt\"; did you mean \"t\"?");
    assert_false(zd_config_settings(config, "orders", &found, &err));
    assert_string_equal(err.text,
                        "/usr/z.conf has no table \"orders\"; use a name from its 'tables'");
    assert_int_equal(err.kind, ZD_ERROR_INVALID);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_service_has_its_documented_defaults),
        cmocka_unit_test(a_table_has_its_documented_defaults),
        cmocka_unit_test(a_bom_crlf_and_a_last_comment_are_fine),
        cmocka_unit_test(text_may_hold_what_would_be_a_fault_outside_it),
        cmocka_unit_test(variables_come_from_the_environment_and_are_not_expanded_again),
        cmocka_unit_test(a_path_is_split_into_steps),
        cmocka_unit_test(a_topic_is_a_name_unless_it_starts_with_a_caret),
        cmocka_unit_test(a_listed_value_matches_however_it_is_spelled),
        cmocka_unit_test(year_is_a_fine_name_unless_it_is_a_partition_column),
        cmocka_unit_test(an_unknown_table_is_met_with_the_nearest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
