/* Small operations on text, and the wording of errors. */
#include "../support/checks.h"

#include "zipperd/base/text.h"

#include <errno.h>

TEST(trimming_and_clipping_keep_whole_characters)
{
    assert_slice_is(zd_trim(zd_slice_of(" \t a b\r\n")), "a b");
    assert_slice_is(zd_trim(zd_slice_of("  ")), "");
    assert_slice_is(zd_clip(zd_slice_of("浙江"), 5), "浙");
    assert_slice_is(zd_clip(zd_slice_of("浙江"), 6), "浙江");
    assert_slice_is(zd_clip(zd_slice_of("浙江"), 2), "");
}

TEST(the_nearest_name_is_the_fewest_edits_away)
{
    const char *const names[] = {"created", "closed_when", "deleted_when", "deletes", NULL};
    assert_string_equal(zd_close_name("closed_wen", names), "closed_when");
    assert_string_equal(zd_close_name("DELETE", names), "deletes");
    assert_string_equal(zd_close_name("delete_when", names), "deleted_when");
}

TEST(only_a_close_name_is_suggested)
{
    const char *const names[] = {"run", "load", "restore", "acknowledge", "t", NULL};
    assert_string_equal(zd_close_name("rnu", names), "run");
    assert_string_equal(zd_close_name("laod", names), "load");
    assert_string_equal(zd_close_name("ack", names), "acknowledge");
    const char *const unlike[] = {"erase", "list", "lost", "remove", "x", ""};
    for (size_t i = 0; i < ZD_COUNT(unlike); i++)
        assert_null(zd_close_name(unlike[i], names));
    assert_null(zd_close_name("run", (const char *const[]){NULL}));

    zd_hint hint = zd_name_hint("laod", names);
    assert_string_equal(hint.text, "did you mean \"load\"?");
    hint = zd_name_hint("erase", names);
    assert_string_equal(hint.text, "choose from run, load, restore, acknowledge and t");
}

TEST(base64_is_read_in_both_alphabets)
{
    ZD_SCOPED(zd_buf_free) zd_buf bytes = {0}, text = {0};
    assert_true(zd_put_from_base64(&bytes, zd_slice_of("+/8=")));
    assert_true(zd_put_from_base64(&bytes, zd_slice_of("-_8=")));
    assert_slice_is(zd_buf_slice(&bytes), "\xfb\xff\xfb\xff");
    zd_put_base64(&text, zd_buf_slice(&bytes));
    assert_slice_is(zd_buf_slice(&text), "+//7/w==");
}

TEST(what_is_not_base64_adds_nothing)
{
    static const char *const others[] = {"QQ", "19.9", "Q===", "QQ==QQ==", "+_8=", "浙A"};
    ZD_SCOPED(zd_buf_free) zd_buf bytes = {0};
    for (size_t i = 0; i < ZD_COUNT(others); i++)
        if (zd_put_from_base64(&bytes, zd_slice_of(others[i])))
            fail_msg("\"%s\" was read as base64", others[i]);
    assert_int_equal(bytes.len, 0);
}

TEST(hex_takes_whole_bytes_in_either_case)
{
    ZD_SCOPED(zd_buf_free) zd_buf bytes = {0}, text = {0};
    assert_true(zd_put_from_hex(&bytes, zd_slice_of("00aBff")));
    assert_false(zd_put_from_hex(&bytes, zd_slice_of("abc")));
    assert_false(zd_put_from_hex(&bytes, zd_slice_of("zz")));
    zd_put_hex(&text, zd_buf_slice(&bytes));
    assert_slice_is(zd_buf_slice(&text), "00abff");
}

TEST(an_error_gains_context_and_keeps_its_exit_code)
{
    zd_error err;
    errno = ENOENT;
    assert_false(zd_fail_errno(&err, "cannot read %s", "a"));
    assert_string_equal(err.text, "cannot read a: No such file or directory");
    assert_int_equal(err.kind, ZD_ERROR_NOT_FOUND);
    assert_int_equal(zd_exit_code(&err), ZD_EXIT_FAILED);

    zd_fail_usage(&err, "inner");
    zd_fail_within(&err, "outer %d", 1);
    assert_string_equal(err.text, "outer 1: inner");
    assert_int_equal(zd_exit_code(&err), ZD_EXIT_USAGE);
}

TEST(a_long_error_is_cut_between_characters)
{
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    for (int i = 0; i < 2000; i++)
        zd_buf_printf(&text, "é");
    zd_error err;
    zd_fail(&err, "%s", zd_buf_text(&text));
    assert_int_equal(strlen(err.text), sizeof err.text - 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(trimming_and_clipping_keep_whole_characters),
        cmocka_unit_test(the_nearest_name_is_the_fewest_edits_away),
        cmocka_unit_test(only_a_close_name_is_suggested),
        cmocka_unit_test(base64_is_read_in_both_alphabets),
        cmocka_unit_test(what_is_not_base64_adds_nothing),
        cmocka_unit_test(hex_takes_whole_bytes_in_either_case),
        cmocka_unit_test(an_error_gains_context_and_keeps_its_exit_code),
        cmocka_unit_test(a_long_error_is_cut_between_characters),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
