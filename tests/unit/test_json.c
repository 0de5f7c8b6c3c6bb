#include "decoding.h"

#include "zipperd/json/json.h"

typedef struct {
    zd_json_parser *parser;
    zd_buf text, printed;
    zd_error err;
} reader;

static int open_reader(void **state)
{
    reader *made = *state = zd_alloc(1, sizeof *made);
    made->parser = zd_json_parser_new(1000);
    return 0;
}

static int close_reader(void **state)
{
    reader *made = *state;
    zd_json_parser_free(made->parser);
    zd_buf_free(&made->text);
    zd_buf_free(&made->printed);
    free(made);
    return 0;
}

static const zd_json *parse(reader *with, const char *text, char padding)
{
    zd_slice json = requote(&with->text, text);
    memset(with->text.data + json.len, padding, ZD_JSON_PADDING);
    return zd_json_parse(with->parser, json, &with->err);
}

static void prints_what_it_read_compactly(void **state)
{
    static const char *const cases[][2] = {
        {" { 'a' : [ 1 , true , null , { } , [ ] ] }\r\n", "{'a':[1,true,null,{},[]]}"},
        {"[19.90,-0,1E+400,18446744073709551616]", "[19.90,-0,1E+400,18446744073709551616]"},
        {"['\\u00e9\\/\\ud83d\\ude00']", "['é/😀']"},
        {"{'\\u0000\\n':'\\\\\\'\\u001f\\t'}", "{'\\u0000\\n':'\\\\\\'\\u001f\\t'}"},
    };
    reader *with = *state;
    for (size_t i = 0; i < ZD_COUNT(cases); i++) {
        const zd_json *root = parse(with, cases[i][0], 0);
        assert_non_null(root);
        with->printed.len = 0;
        zd_json_print(&with->printed, root);
        assert_string_equal(zd_buf_text(&with->printed), requote(&with->text, cases[i][1]).data);
    }
}

static void finds_members_and_elements(void **state)
{
    const zd_json *root = parse(*state, "{'a':{'b':1},'b':[{'c':2},'x'],'n':null}", 0);
    assert_int_equal(zd_json_count(root), 3);
    assert_true(zd_slice_is(zd_json_text(zd_json_element(zd_json_get(root, "b"), 1)), "x"));
    assert_int_equal(zd_json_text(zd_json_get(root, "n")).len, 0);
    assert_null(zd_json_get(root, "c"));
    assert_null(zd_json_get(zd_json_get(root, "none"), "b"));
    assert_null(zd_json_get_as(root, "a", ZD_JSON_ARRAY));
    assert_null(zd_json_element(zd_json_get(root, "b"), 2));
}

/* In a batch, the padding is the next message. */
static void refuses_broken_text_whatever_follows_it(void **state)
{
    static const char *const broken[] = {
        "",        "12",       "'a'",      "{",        "{'a':1",   "{'a':{'b':1}", "[[1]",
        "[1,]",    "[,1]",     "{'a':1,}", "{'a'}",    "{'a':}",   "{a:1}",        "{'a':'b':1}",
        "[1 2]",   "[1]]",     "[1] x",    "{} {}",    "[1}",      "[12abc]",      "[01]",
        "[1.]",    "[.5]",     "[-]",      "[+1]",     "[1e]",     "[1e+]",        "[tru]",
        "[nulll]", "[NaN]",    "['\\x']",  "['a\nb']", "['\xff']", "['\\ud800']",  "['a",
        "[1'a']",  "{'a':[{}",
    };
    reader *with = *state;
    for (size_t i = 0; i < ZD_COUNT(broken); i++)
        for (const char *padding = " }],\":1"; *padding; padding++) {
            if (parse(with, broken[i], *padding) != NULL)
                fail_msg("took %s ahead of %c", broken[i], *padding);
            assert_mentions(with->err.text, "broken JSON: ");
            assert_false(zd_json_passed_limit(with->parser));
        }
}

static const zd_json *parse_repeated(reader *with, const char *opening, const char *closing,
                                     int times)
{
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    zd_put_byte(&text, '[');
    for (int i = 0; i < times; i++)
        zd_put(&text, zd_slice_of(opening));
    zd_put_byte(&text, '0');
    for (int i = 0; i < times; i++)
        zd_put(&text, zd_slice_of(closing));
    zd_put_byte(&text, ']');
    return parse(with, zd_buf_text(&text), 0);
}

static void keeps_to_its_limits(void **state)
{
    reader *with = *state;
    assert_non_null(parse_repeated(with, "[", "]", ZD_JSON_DEPTH_MAX - 1));
    assert_null(parse_repeated(with, "[", "]", ZD_JSON_DEPTH_MAX));
    assert_true(zd_json_passed_limit(with->parser));
    assert_mentions(with->err.text, "100 levels");

    assert_non_null(parse_repeated(with, "0,", "", 998));
    assert_null(parse_repeated(with, "0,", "", 999));
    assert_true(zd_json_passed_limit(with->parser));
    assert_mentions(with->err.text, "1000 values");
}

static void a_template_gives_each_text_its_own_values(void **state)
{
    static const char *const texts[] = {
        "{'a':1,'b':{'c':'x'}}",
        "{'a':null,'b':{'c':-2.5e3}}",
        "{'a':'é\\n','b':{'c':'é\\n'}}",
        "{'a':'\\u0001','b':{'c':true}}",
        "{'a':'longer than one vector of bytes','b':{'c':''}}",
    };
    static const char *const broken[] = {
        "{'a':01,'b':{'c':1}}",   "{'a':nul,'b':{'c':1}}",   "{'a':'\xff','b':{'c':1}}",
        "{'a':'\n','b':{'c':1}}", "{'a':'\\x','b':{'c':1}}", "{'a':1,'b':{'c':'}}",
        "{'a':1,'b':{'c':1}}}",   "{'a':1,'b':{'c':1}",
    };
    reader *with = *state;
    for (int turn = 0; turn < 2; turn++)
        assert_non_null(parse(with, texts[0], 0));
    for (size_t i = 0; i < ZD_COUNT(texts); i++) {
        const zd_json *root = parse(with, texts[i], '}');
        assert_non_null(root);
        assert_int_not_equal(root->names, 0); /* only a template knows this */
        with->printed.len = 0;
        zd_json_print(&with->printed, root);
        assert_string_equal(zd_buf_text(&with->printed), requote(&with->text, texts[i]).data);
    }
    for (size_t i = 0; i < ZD_COUNT(broken); i++)
        assert_null(parse(with, broken[i], '}'));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(prints_what_it_read_compactly),
        cmocka_unit_test(finds_members_and_elements),
        cmocka_unit_test(refuses_broken_text_whatever_follows_it),
        cmocka_unit_test(keeps_to_its_limits),
        cmocka_unit_test(a_template_gives_each_text_its_own_values),
    };
    return cmocka_run_group_tests(tests, open_reader, close_reader);
}
