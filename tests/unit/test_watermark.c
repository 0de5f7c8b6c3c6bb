/* A flush raises a watermark only as far as the end offsets of that moment allow. */
#include "../support/published_rows.h"

#include "zipperd/engine/standalone.h"

typedef struct {
    char folder[40];
    zd_embedded_broker *broker;
    zd_config *config;
    zd_storage *storage;
    zd_standalone *standalone;
    zd_kafka *kafka;
    zd_error err;
} rig;

/* The engine starts with the end offsets of two empty partitions, and is told no newer ones. */
static int open_rig(void **state)
{
    rig *test = *state = zd_alloc(1, sizeof *test);
    *test = (rig){.folder = "/tmp/zipperd-watermark-XXXXXX", .storage = zd_memory_storage_new()};
    assert_non_null(mkdtemp(test->folder));
    zd_error *err = &test->err;
    assert_succeeds((test->broker = zd_embedded_broker_start("binlog", 2, err)) != NULL, err);
    ZD_SCOPED(zd_text_free)
    char *text = zd_format("state_dir = \"%s\"; output_dir = \"" OUTPUT_DIR "\";"
                           "kafka = { brokers = \"%s\"; };"
                           "tables = ({ name = \"t\"; key = [\"id\"]; topics = [\"binlog\"];"
                           "  columns = ({ name = \"id\"; type = \"long\"; }); });",
                           test->folder, zd_embedded_broker_address(test->broker));
    test->config = zd_config_parse("test.conf", zd_slice_of(text), err);
    assert_succeeds(test->config != NULL, err);
    test->standalone =
        zd_standalone_open(test->config, test->storage, (zd_open_mode){.writer = true}, err);
    assert_succeeds(test->standalone != NULL, err);
    assert_succeeds((test->kafka = zd_kafka_open(test->config, err)) != NULL, err);

    zd_watermarks *watermarks = zd_engine_watermarks(test->standalone->engine);
    zd_partition_offset ends[] = {{"binlog", 0, 0}, {"binlog", 1, 0}};
    zd_watermarks_note_ends(watermarks, NULL, &(zd_partition_offsets){ends, 2, 2});
    zd_watermarks_start_live(watermarks, test->kafka);
    return 0;
}

static int close_rig(void **state)
{
    rig *test = *state;
    zd_standalone_close(test->standalone);
    zd_kafka_close(test->kafka);
    zd_embedded_broker_stop(test->broker);
    zd_storage_free(test->storage);
    zd_config_free(test->config);
    bool ok = zd_folder_remove(test->folder, &test->err);
    free(test);
    return ok ? 0 : -1;
}

static void send_to(rig *test, int32_t partition)
{
    assert_succeeds(
        zd_embedded_broker_send(test->broker, partition, zd_slice_of("{}"), &test->err) &&
            zd_embedded_broker_drain(test->broker, &test->err),
        &test->err);
}

/* Reads the partition up to `next`, flushes, and returns the watermark. All times are seconds into
 * one day, so that the watermark's rise completes none. */
static int64_t read_up_to(rig *test, int32_t partition, int64_t next, int64_t logged)
{
    const int64_t noon = 20000 * ZD_DAY + 12 * 3600 * ZD_SECOND;
    zd_engine *engine = test->standalone->engine;
    const zd_schema *schema =
        zd_catalog_schema(zd_engine_catalog(engine), test->config->tables.items);
    zd_writes *writes = zd_writes_new();
    zd_writes_set_cursor(writes, &(zd_cursor){schema->id, partition, "binlog", .next = next,
                                              .last = -1, .logged = noon + logged * ZD_SECOND});
    assert_succeeds(zd_engine_apply(engine, writes, false, &test->err) &&
                        zd_engine_flush(engine, NULL, &test->err),
                    &test->err);
    zd_writes_free(writes);
    const zd_manifest *newest = zd_commit_log_newest(test->standalone->setup.publisher.log);
    return (zd_manifest_table(newest, "t")->watermark - noon) / ZD_SECOND;
}

static void a_partition_that_was_idle_until_just_now_holds_the_watermark_back(void **state)
{
    rig *test = *state;
    send_to(test, 0);
    assert_int_equal(read_up_to(test, 0, 1, 10), 10);

    send_to(test, 0);
    send_to(test, 1);
    assert_int_equal(read_up_to(test, 1, 1, 30), 10);
    assert_int_equal(read_up_to(test, 0, 2, 20), 30);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(
            a_partition_that_was_idle_until_just_now_holds_the_watermark_back, open_rig, close_rig),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
