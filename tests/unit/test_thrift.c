/* Thrift's binary protocol, against bytes that are spelled out from its specification. */
#include "../support/checks.h"

#include "../../src/metastore/hive_api.h"

/* Each string literal below is one field, which clang-format would put on a line of its own. */
/* clang-format off */
#define LOCK_REPLY "\x80\1\0\2" "\0\0\0\4lock" "\0\0\0\7"
#define NAMES_REPLY "\x80\1\0\2" "\0\0\0\x13get_partition_names" "\0\0\0\7"

enum { sequence = 7 };

static void assert_result(zd_hive_method method, zd_slice reply, const char *want)
{
    ZD_SCOPED(zd_document_free) json_t *result;
    zd_error err;
    for (size_t len = 0; len < reply.len; len++) {
        assert_true(zd_thrift_read_reply((zd_slice){reply.data, len}, zd_hive_methods[method],
                                         sequence, &result, &err));
        assert_null(result);
    }
    assert_true(zd_thrift_read_reply(reply, zd_hive_methods[method], sequence, &result, &err));
    ZD_SCOPED(zd_text_free) char *text = json_dumps(result, JSON_COMPACT);
    assert_string_equal(text, want);
}

static void assert_refused(zd_hive_method method, zd_slice reply, const char *fault)
{
    json_t *result;
    zd_error err;
    assert_false(zd_thrift_read_reply(reply, zd_hive_methods[method], sequence, &result, &err));
    assert_null(result);
    ZD_SCOPED(zd_text_free) char *want = zd_format("its reply is not valid: %s", fault);
    assert_string_equal(err.text, want);
}

static void put_zeros(zd_buf *out, size_t count)
{
    memset(zd_buf_reserve(out, count), 0, count);
    out->len += count;
}

TEST(a_call_has_its_fields_in_the_declared_order)
{
    ZD_SCOPED(zd_buf_free) zd_buf call = {0};
    ZD_SCOPED(zd_document_free)
    json_t *arguments = json_pack("{si ss ss}", "max_parts", -1, "tbl_name", "t", "db_name", "dw");
    zd_thrift_put_call(&call, zd_hive_methods[ZD_HIVE_GET_PARTITION_NAMES], sequence, arguments);
    zd_slice want = BYTES("\x80\1\0\1" "\0\0\0\x13get_partition_names" "\0\0\0\7"
                          "\x0b\0\1\0\0\0\2dw" "\x0b\0\2\0\0\0\1t" "\6\0\3\xff\xff" "\0");
    assert_int_equal(call.len, want.len);
    assert_memory_equal(call.data, want.data, want.len);
}

TEST(integers_keep_their_sign_and_all_their_bits)
{
    assert_result(ZD_HIVE_LOCK,
                  BYTES(LOCK_REPLY "\x0c\0\0" "\x0a\0\1\x80\0\0\0\0\0\0\0" "\x08\0\2\xff\xff\xff\xfe"
                                   "\0\0"),
                  "{\"success\":{\"lockid\":-9223372036854775808,\"state\":-2}}");
}

TEST(fields_of_a_newer_version_are_skipped)
{
    assert_result(ZD_HIVE_LOCK,
                  BYTES(LOCK_REPLY "\x0c\0\0"
                                   "\2\0\x10\1"                            /* a bool */
                                   "\4\0\x11\0\0\0\0\0\0\0\0"              /* a double */
                                   "\x0e\0\x12\3\0\0\0\2\5\6"              /* a set of bytes */
                                   "\x0d\0\x13\6\x0c\0\0\0\1\0\1\2\0\1\0\0" /* a map to structs */
                                   "\x08\0\2\0\0\0\1"
                                   "\0\0"),
                  "{\"success\":{\"state\":1}}");
}

TEST(text_that_is_not_utf8_is_still_read)
{
    assert_result(ZD_HIVE_GET_PARTITION_NAMES,
                  BYTES(NAMES_REPLY "\x0f\0\0\x0b\0\0\0\2" "\0\0\0\2x\xff" "\0\0\0\0" "\0"),
                  "{\"success\":[\"x?\",\"\"]}");
}

TEST(an_exception_has_the_name_of_its_type)
{
    assert_result(ZD_HIVE_LOCK, BYTES(LOCK_REPLY "\x0c\0\2" "\x0b\0\1\0\0\0\2no" "\0\0"),
                  "{\"TxnAbortedException\":{\"message\":\"no\"}}");
    assert_result(ZD_HIVE_LOCK,
                  BYTES("\x80\1\0\3" "\0\0\0\4lock" "\0\0\0\7" "\x0b\0\1\0\0\0\2no"
                        "\x08\0\2\0\0\0\6" "\0"),
                  "{\"TApplicationException\":{\"message\":\"no\"}}");
}

TEST(a_malformed_reply_is_refused)
{
    assert_refused(ZD_HIVE_LOCK, BYTES("SSH-2.0"), "it is not in Thrift's binary protocol");
    assert_refused(ZD_HIVE_UNLOCK, BYTES(LOCK_REPLY "\0"), "it answers another call");
    assert_refused(ZD_HIVE_LOCK, BYTES("\x80\1\0\2" "\0\0\0\4lock" "\0\0\0\6" "\0"),
                   "it answers another call");
    assert_refused(ZD_HIVE_LOCK, BYTES(LOCK_REPLY "\0\0"), "more bytes follow it");
    assert_refused(ZD_HIVE_LOCK, BYTES(LOCK_REPLY "\5\0\1"), "a value has an unknown type");
    assert_refused(ZD_HIVE_LOCK, BYTES(LOCK_REPLY "\2\0\0\1\0"),
                   "a value has another type than the call declares");
    assert_refused(ZD_HIVE_LOCK, BYTES(LOCK_REPLY "\x0b\0\x09\xff\xff\xff\xff"),
                   "a size is out of range");
}

TEST(a_reply_cannot_exhaust_the_stack_or_the_memory)
{
    ZD_SCOPED(zd_buf_free) zd_buf reply = {0};
    zd_buf_set(&reply, BYTES(LOCK_REPLY));
    for (int i = 0; i < 100000; i++)
        zd_put(&reply, BYTES("\x0c\0\x09"));
    assert_refused(ZD_HIVE_LOCK, zd_buf_slice(&reply), "it is nested too deeply");

    zd_buf_set(&reply, BYTES(NAMES_REPLY "\x0f\0\0\x0b"));
    zd_put_u32(&reply, ZD_THRIFT_REPLY_VALUES_MAX);
    put_zeros(&reply, sizeof(uint32_t) * ZD_THRIFT_REPLY_VALUES_MAX + 1);
    assert_refused(ZD_HIVE_GET_PARTITION_NAMES, zd_buf_slice(&reply), "it has too many values");

    put_zeros(&reply, ZD_THRIFT_REPLY_BYTES_MAX);
    assert_refused(ZD_HIVE_GET_PARTITION_NAMES, zd_buf_slice(&reply), "it is too large");
}

/* clang-format on */

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_call_has_its_fields_in_the_declared_order),
        cmocka_unit_test(integers_keep_their_sign_and_all_their_bits),
        cmocka_unit_test(fields_of_a_newer_version_are_skipped),
        cmocka_unit_test(text_that_is_not_utf8_is_still_read),
        cmocka_unit_test(an_exception_has_the_name_of_its_type),
        cmocka_unit_test(a_malformed_reply_is_refused),
        cmocka_unit_test(a_reply_cannot_exhaust_the_stack_or_the_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
