/* Writes Parquet files and reads them back. tests/integration/test_parquet.py has other readers. */
#include "../support/checks.h"
#include "../support/dice.h"

#include "zipperd/format/file_fields.h"
#include "zipperd/format/parquet_file.h"
#include "zipperd/schema/cell.h"
#include "zipperd/schema/source_type.h"
#include "zipperd/storage/in_memory.h"

#include <math.h>

static const char path[] = "/out/file.parquet";

static zd_field every_type[] = {
    {.name = "string", .type.kind = ZD_STRING, .id = 1},
    {.name = "int", .type.kind = ZD_INT, .id = 2},
    {.name = "long", .type.kind = ZD_LONG, .id = 3},
    {.name = "double", .type.kind = ZD_DOUBLE, .id = 4},
    {.name = "boolean", .type.kind = ZD_BOOLEAN, .id = 5},
    {.name = "bytes", .type.kind = ZD_BYTES, .id = 6},
    {.name = "decimal9", .type = {ZD_DECIMAL, 9, 2}, .id = 7},
    {.name = "decimal18", .type = {ZD_DECIMAL, 18, 0}, .id = 8},
    {.name = "decimal19", .type = {ZD_DECIMAL, 19, 4}, .id = 9},
    {.name = "decimal38", .type = {ZD_DECIMAL, 38, 38}, .id = 10},
    {.name = "date", .type.kind = ZD_DATE, .id = 11},
    {.name = "timestamp", .type.kind = ZD_TIMESTAMP, .id = 12},
    {.name = "datetime", .type.kind = ZD_DATETIME, .id = 13},
    {.name = "required", .type.kind = ZD_LONG, .id = 14, .required = true},
};

static zd_field position_deletes[] = {
    {.name = "file_path", .type.kind = ZD_STRING, .id = 2147483546, .required = true},
    {.name = "pos", .type.kind = ZD_LONG, .id = 2147483545, .required = true},
};

#define FIELDS(array) ((zd_fields){.items = (array), .count = ZD_COUNT(array)})

static zd_fields only(zd_kind kind)
{
    zd_field *field = every_type;
    while (field->type.kind != kind)
        field++;
    return (zd_fields){.items = field, .count = 1};
}

static zd_storage *storage;
static zd_error err;

static int make_storage(void **state __attribute__((unused)))
{
    storage = zd_memory_storage_new();
    return 0;
}

static int free_storage(void **state __attribute__((unused)))
{
    zd_storage_free(storage);
    return 0;
}

static zd_parquet_writer *writer_of(zd_fields fields, zd_codec codec, size_t memory_bytes,
                                    const zd_buf *rows)
{
    zd_parquet_writer *writer = zd_parquet_create(storage, path, fields, codec, memory_bytes, &err);
    assert_non_null(writer);
    assert_true(zd_parquet_append(writer, zd_buf_slice(rows), &err));
    return writer;
}

static zd_data_file finish(zd_parquet_writer *writer)
{
    zd_data_file file = {0};
    assert_true(zd_parquet_finish(writer, &file, &err));
    return file;
}

static bool read_all(const zd_data_file *file, zd_fields fields, zd_buf *out)
{
    out->len = 0;
    zd_parquet_reader *reader = zd_parquet_open(storage, path, file, fields, &err);
    zd_slice rows = zd_slice_of("");
    bool ok = reader != NULL;
    while (ok && (ok = zd_parquet_next_rows(reader, &rows, &err)) && rows.len > 0)
        zd_put(out, rows);
    zd_parquet_close(reader);
    return ok;
}

static void assert_holds(const zd_data_file *file, zd_fields fields, const zd_buf *rows)
{
    ZD_SCOPED(zd_buf_free) zd_buf read = {0};
    assert_true(read_all(file, fields, &read));
    assert_true(zd_slice_equal(zd_buf_slice(&read), zd_buf_slice(rows)));
}

static void assert_corrupt(const zd_data_file *file, zd_fields fields)
{
    ZD_SCOPED(zd_buf_free) zd_buf read = {0};
    assert_false(read_all(file, fields, &read));
    assert_int_equal(err.kind, ZD_ERROR_CORRUPT);
}

/* The same bits always give the same cell. */
static void put_cell(zd_buf *out, zd_type type, uint64_t bits)
{
    zd_int128 limit = 1;
    char text[100];
    double real;
    switch (type.kind) {
    case ZD_STRING:
    case ZD_BYTES:
    case ZD_DATETIME:
        for (size_t i = 0; i < sizeof text; i++)
            text[i] = (char)(bits >> i % 57 & (type.kind == ZD_BYTES ? 0xff : 0x7f));
        zd_cell_put_bytes(out, (zd_slice){text, bits % sizeof text});
        break;
    case ZD_INT:
    case ZD_DATE:
        zd_cell_put_long(out, (int32_t)bits);
        break;
    case ZD_DOUBLE:
        memcpy(&real, &bits, sizeof real);
        zd_cell_put_double(out, real);
        break;
    case ZD_BOOLEAN:
        zd_cell_put_boolean(out, bits & 1);
        break;
    case ZD_DECIMAL:
        for (int digit = 0; digit < type.precision; digit++)
            limit *= 10;
        zd_cell_put_decimal(out, (zd_int128)(int64_t)bits * (bits >> 1) % limit);
        break;
    default:
        zd_cell_put_long(out, (int64_t)bits);
    }
}

/* Each column has its own share of nulls, number of distinct values, and length of runs. */
static zd_buf random_rows(dice *random, size_t count)
{
    static const size_t odds[] = {1, 2, 5, 300, 40000, 1000000};
    struct {
        size_t null_odds, distinct, change_odds;
        uint64_t bits;
    } columns[ZD_COUNT(every_type)];
    for (size_t i = 0; i < ZD_COUNT(columns); i++) {
        columns[i].null_odds = PICK(random, odds);
        columns[i].distinct = PICK(random, odds);
        columns[i].change_odds = odds[roll(random, 4)];
        columns[i].bits = 1;
    }
    zd_buf rows = {0};
    for (; count > 0; count--)
        for (size_t i = 0; i < ZD_COUNT(columns); i++) {
            if (one_in(random, columns[i].change_odds))
                columns[i].bits = one_in(random, columns[i].null_odds)
                                      ? 0
                                      : zd_hash(zd_slice_of(""), roll(random, columns[i].distinct));
            if (columns[i].bits == 0 && !every_type[i].required)
                zd_put_byte(&rows, ZD_CELL_NULL);
            else
                put_cell(&rows, every_type[i].type, columns[i].bits);
        }
    return rows;
}

static void assert_within_bounds(const zd_parquet_writer *writer, const zd_buf *rows)
{
    zd_buf lower[ZD_COUNT(every_type)] = {0}, upper[ZD_COUNT(every_type)] = {0};
    bool bounded[ZD_COUNT(every_type)];
    for (size_t i = 0; i < ZD_COUNT(every_type); i++)
        bounded[i] = zd_parquet_bounds(writer, i, &lower[i], &upper[i]);
    for (zd_scan scan = zd_scan_of(zd_buf_slice(rows)); !zd_scan_done(&scan);)
        for (size_t i = 0; i < ZD_COUNT(every_type); i++) {
            zd_kind kind = every_type[i].type.kind;
            zd_slice cell = zd_cell_take(&scan, kind);
            if (!zd_cell_has_value(cell) || (kind == ZD_DOUBLE && !bounded[i]))
                continue;
            assert_true(bounded[i]);
            assert_true(zd_cell_compare(zd_buf_slice(&lower[i]), cell, kind) <= 0);
            assert_true(zd_cell_compare(zd_buf_slice(&upper[i]), cell, kind) >= 0);
        }
    for (size_t i = 0; i < ZD_COUNT(every_type); i++) {
        zd_buf_free(&lower[i]);
        zd_buf_free(&upper[i]);
    }
}

TEST(random_rows_come_back_and_lie_within_the_bounds)
{
    static const size_t counts[] = {0, 1, 7, 9, 100, 3000, 45000};
    static const size_t memories[] = {0, ZD_MIB, 64 * ZD_MIB};
    for (int round = 0; round < 4 * (int)ZD_COUNT(counts); round++) {
        dice random = dice_for(round);
        size_t count = counts[round / 4];
        ZD_SCOPED(zd_buf_free) zd_buf rows = random_rows(&random, count);
        zd_parquet_writer *writer =
            writer_of(FIELDS(every_type), round % 4, memories[round % 3], &rows);
        assert_within_bounds(writer, &rows);
        zd_data_file file = finish(writer);
        assert_int_equal(file.rows, count);
        assert_holds(&file, FIELDS(every_type), &rows);

        zd_file_condition condition;
        assert_true(zd_data_file_examine(storage, path, &file, &condition, &err));
        assert_int_equal(condition, ZD_INTACT);
    }
}

TEST(a_full_dictionary_is_followed_by_plain_pages)
{
    ZD_SCOPED(zd_buf_free) zd_buf rows = {0};
    char text[1000] = {0};
    for (int i = 0; i < 3 * 1500; i++) {
        snprintf(text, sizeof text, "%d", i / 3);
        zd_cell_put_bytes(&rows, (zd_slice){text, sizeof text});
    }
    zd_data_file file = finish(writer_of(only(ZD_STRING), ZD_CODEC_NULL, 64 * ZD_MIB, &rows));
    /* About 1,050 values are stored once, and the other 450 three times. */
    assert_in_range(file.bytes, 2300 * sizeof text, 2500 * sizeof text);
    assert_holds(&file, only(ZD_STRING), &rows);
}

static void assert_bounds(zd_fields fields, zd_buf *rows, zd_slice least, zd_slice greatest)
{
    ZD_SCOPED(zd_buf_free) zd_buf lower = {0};
    ZD_SCOPED(zd_buf_free) zd_buf upper = {0};
    zd_parquet_writer *writer = writer_of(fields, ZD_CODEC_NULL, ZD_MIB, rows);
    assert_int_equal(zd_parquet_bounds(writer, 0, &lower, &upper), least.data != NULL);
    if (least.data != NULL) {
        assert_true(zd_slice_equal(zd_cell_bytes(zd_buf_slice(&lower)), least));
        assert_true(zd_slice_equal(zd_cell_bytes(zd_buf_slice(&upper)), greatest));
    }
    zd_parquet_abandon(writer);
    rows->len = 0;
}

#define FORTY "0123456789012345678901234567890123456789"

TEST(long_strings_have_short_bounds)
{
    ZD_SCOPED(zd_buf_free) zd_buf rows = {0};
    zd_cell_put_bytes(&rows, BYTES(FORTY "abcdefgh"));
    assert_bounds(only(ZD_STRING), &rows, BYTES(FORTY "abcdefgh"), BYTES(FORTY "abcdefgh"));
    zd_cell_put_bytes(&rows, BYTES(FORTY "abcdefghi"));
    assert_bounds(only(ZD_STRING), &rows, BYTES(FORTY "abcdefgh"), BYTES(FORTY "abcdefgi"));
    /* The third character is cut by the limit, and the second ends with 0xbf. */
    zd_cell_put_bytes(&rows, BYTES(FORTY "一丿三"));
    assert_bounds(only(ZD_STRING), &rows, BYTES(FORTY "一丿"), BYTES(FORTY "丁"));

    char highest[60];
    memset(highest, 0xff, sizeof highest);
    zd_cell_put_bytes(&rows, (zd_slice){highest, sizeof highest});
    assert_bounds(only(ZD_BYTES), &rows, (zd_slice){0}, (zd_slice){0});

    zd_cell_put_bytes(&rows, BYTES(FORTY FORTY));
    zd_cell_put_long(&rows, 7);
    assert_bounds(FIELDS(position_deletes), &rows, BYTES(FORTY FORTY), BYTES(FORTY FORTY));
}

TEST(the_bounds_of_doubles_allow_for_zeros_and_nan)
{
    ZD_SCOPED(zd_buf_free) zd_buf rows = {0};
    ZD_SCOPED(zd_buf_free) zd_buf lower = {0};
    ZD_SCOPED(zd_buf_free) zd_buf upper = {0};
    zd_put_byte(&rows, ZD_CELL_NULL);
    zd_parquet_writer *writer = writer_of(only(ZD_DOUBLE), ZD_CODEC_NULL, ZD_MIB, &rows);
    assert_false(zd_parquet_bounds(writer, 0, &lower, &upper));

    zd_cell_put_double(&rows, 0);
    assert_true(zd_parquet_append(writer, zd_buf_slice(&rows), &err));
    assert_true(zd_parquet_bounds(writer, 0, &lower, &upper));
    assert_true(signbit(zd_cell_double(zd_buf_slice(&lower))));
    assert_false(signbit(zd_cell_double(zd_buf_slice(&upper))));

    zd_cell_put_double(&rows, NAN);
    assert_true(zd_parquet_append(writer, zd_buf_slice(&rows), &err));
    assert_false(zd_parquet_bounds(writer, 0, &lower, &upper));
    zd_parquet_abandon(writer);
}

TEST(position_deletes_are_small)
{
    dice random = dice_for(0);
    ZD_SCOPED(zd_buf_free) zd_buf rows = {0};
    for (int64_t i = 0, position = 0; i < 1000; i++) {
        zd_cell_put_bytes(&rows, BYTES("s3://lake/zipperd/orders/_store/zipper/1.parquet"));
        zd_cell_put_long(&rows, position += 1 + roll(&random, 4000));
    }
    zd_data_file file = finish(writer_of(FIELDS(position_deletes), ZD_CODEC_ZSTD, ZD_MIB, &rows));
    assert_in_range(file.bytes, 1500, 3000);
    assert_holds(&file, FIELDS(position_deletes), &rows);
}

TEST(the_estimate_is_close_to_the_size)
{
    for (zd_codec codec = 0; zd_codec_names[codec] != NULL; codec++) {
        dice random = dice_for(0);
        ZD_SCOPED(zd_buf_free) zd_buf rows = random_rows(&random, 20000);
        zd_parquet_writer *writer = writer_of(FIELDS(every_type), codec, ZD_MIB, &rows);
        uint64_t estimate = zd_parquet_size(writer);
        zd_data_file file = finish(writer);
        assert_in_range(estimate, file.bytes / 2, file.bytes * 3 / 2 + 64 * ZD_KIB);
    }
}

TEST(rows_that_do_not_match_the_fields_are_refused)
{
    const zd_slice rows[] = {BYTES("\0\2\2"), BYTES("\2\2a"), BYTES("\2\10a")};
    for (size_t i = 0; i < ZD_COUNT(rows); i++) {
        zd_parquet_writer *writer =
            writer_of(FIELDS(position_deletes), ZD_CODEC_NULL, ZD_MIB, &(zd_buf){0});
        assert_false(zd_parquet_append(writer, rows[i], &err));
        assert_string_equal(err.text,
                            "cannot write /out/file.parquet: a row does not match its fields");
        zd_parquet_abandon(writer);
        assert_false(zd_storage_exists(storage, path));
    }
}

static void replace_file(zd_slice contents)
{
    assert_true(zd_storage_put(storage, path, contents, ZD_PUT_REPLACE, &err));
}

TEST(every_damage_is_noticed)
{
    static const size_t counts[] = {0, 20, 1000};
    for (int round = 0; round < 4 * (int)ZD_COUNT(counts); round++) {
        dice random = dice_for(round);
        ZD_SCOPED(zd_buf_free) zd_buf rows = random_rows(&random, counts[round / 4]);
        zd_data_file file = finish(writer_of(FIELDS(every_type), round % 4, 0, &rows));
        ZD_SCOPED(zd_buf_free) zd_buf bytes = {0};
        assert_true(zd_storage_get(storage, path, &bytes, &err));
        for (size_t at = 0; at < bytes.len; at += 1 + (size_t)roll(&random, bytes.len / 100)) {
            int bit = 1 << roll(&random, 8);
            bytes.data[at] ^= (char)bit;
            replace_file(zd_buf_slice(&bytes));
            assert_corrupt(&file, FIELDS(every_type));
            bytes.data[at] ^= (char)bit;
            replace_file((zd_slice){bytes.data, at});
            assert_corrupt(&file, FIELDS(every_type));
        }
        replace_file(zd_buf_slice(&bytes));
        assert_holds(&file, FIELDS(every_type), &rows);
        assert_corrupt(&file, FIELDS(position_deletes));
        assert_true(zd_storage_remove(storage, path, &err));
        assert_corrupt(&file, FIELDS(every_type));
    }
}

typedef struct {
    int reads, failing_read;
} read_plan;

static zd_storage_fault count_reads(void *context, zd_operation operation,
                                    const char *name __attribute__((unused)))
{
    read_plan *plan = context;
    return operation == ZD_OPERATION_READ && ++plan->reads == plan->failing_read ? ZD_FAULT_FAIL
                                                                                 : ZD_NO_FAULT;
}

TEST(reads_are_few_and_a_failed_one_is_not_damage)
{
    ZD_SCOPED(zd_buf_free) zd_buf rows = {0};
    ZD_SCOPED(zd_buf_free) zd_buf read = {0};
    zd_cell_put_long(&rows, 0);
    zd_data_file file = finish(writer_of(only(ZD_LONG), ZD_CODEC_NULL, 64 * ZD_MIB, &rows));
    read_plan plan = {0};
    zd_memory_storage_set_plan(storage, count_reads, &plan);
    assert_holds(&file, only(ZD_LONG), &rows);
    assert_int_equal(plan.reads, 1);

    for (int i = 1; i < 350000; i++)
        zd_cell_put_long(&rows, i);
    file = finish(writer_of(only(ZD_LONG), ZD_CODEC_NULL, 64 * ZD_MIB, &rows));
    plan = (read_plan){0};
    assert_holds(&file, only(ZD_LONG), &rows);
    assert_int_equal(plan.reads, 1 + 3);

    for (int failing = 1; failing <= 1 + 3; failing++) {
        plan = (read_plan){.failing_read = failing};
        assert_false(read_all(&file, only(ZD_LONG), &read));
        assert_int_not_equal(err.kind, ZD_ERROR_CORRUPT);
    }
}

TEST(a_footer_may_be_longer_than_the_first_read)
{
    static zd_field wide[ZD_COLUMNS_MAX];
    ZD_SCOPED(zd_buf_free) zd_buf rows = {0};
    for (int i = 0; i < ZD_COLUMNS_MAX; i++) {
        wide[i] = (zd_field){.name = FORTY, .type.kind = ZD_INT, .id = 1 + i};
        zd_cell_put_long(&rows, i);
    }
    zd_data_file file = finish(writer_of(FIELDS(wide), ZD_CODEC_ZSTD, 0, &rows));
    assert_true(file.bytes > 512 * ZD_KIB);
    assert_holds(&file, FIELDS(wide), &rows);
}

/* The writer can't size a wider decimal, so its precision is raised in the finished footer. Thrift
 * has it as a field's header and a zigzag number. */
static void raise_precision(int precision)
{
    ZD_SCOPED(zd_buf_free) zd_buf bytes = {0};
    assert_true(zd_storage_get(storage, path, &bytes, &err));
    for (size_t at = 1; at < bytes.len; at++)
        if (bytes.data[at - 1] == 0x15 && bytes.data[at] == 2 * ZD_DECIMAL_DIGITS_MAX)
            bytes.data[at] = (char)(2 * precision);
    assert_true(zd_storage_put(storage, path, zd_buf_slice(&bytes), ZD_PUT_REPLACE, &err));
}

static bool can_read_decimal_field(int precision, int scale)
{
    zd_type type = {ZD_DECIMAL, ZD_MIN(precision, ZD_DECIMAL_DIGITS_MAX), scale};
    zd_field written[] = {{.name = "d", .type = type, .id = 1}};
    zd_data_file file = finish(writer_of(FIELDS(written), ZD_CODEC_NULL, 0, &(zd_buf){0}));
    if (precision > type.precision)
        raise_precision(precision);
    file.path = path;
    ZD_SCOPED(zd_arena_free) zd_arena arena = {0};
    zd_fields read = {0};
    bool ok = zd_read_file_fields(storage, path, &file, &arena, &read, &err);
    if (ok)
        assert_true(zd_types_equal(read.items[0].type, written[0].type));
    else
        assert_int_equal(err.kind, ZD_ERROR_CORRUPT);
    free(read.items);
    assert_true(zd_storage_remove(storage, path, &err));
    return ok;
}

TEST(a_decimal_type_that_is_out_of_bounds_is_damage)
{
    assert_true(can_read_decimal_field(1, 0));
    assert_true(can_read_decimal_field(38, 38));
    assert_false(can_read_decimal_field(39, 0));
    assert_false(can_read_decimal_field(9, 10));
    assert_false(can_read_decimal_field(9, -1));
    assert_false(can_read_decimal_field(0, 0));
}

#define WITH_STORAGE(test) cmocka_unit_test_setup_teardown(test, make_storage, free_storage)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_STORAGE(random_rows_come_back_and_lie_within_the_bounds),
        WITH_STORAGE(a_full_dictionary_is_followed_by_plain_pages),
        WITH_STORAGE(long_strings_have_short_bounds),
        WITH_STORAGE(the_bounds_of_doubles_allow_for_zeros_and_nan),
        WITH_STORAGE(position_deletes_are_small),
        WITH_STORAGE(the_estimate_is_close_to_the_size),
        WITH_STORAGE(rows_that_do_not_match_the_fields_are_refused),
        WITH_STORAGE(every_damage_is_noticed),
        WITH_STORAGE(reads_are_few_and_a_failed_one_is_not_damage),
        WITH_STORAGE(a_footer_may_be_longer_than_the_first_read),
        WITH_STORAGE(a_decimal_type_that_is_out_of_bounds_is_damage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
