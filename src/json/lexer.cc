// A C face on simdjson's first stage. Of its own second stages, DOM drops a number's text, and On
// Demand checks only what is visited, and is slower than json.c at visiting everything.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmissing-field-initializers" // C's {0}
extern "C" {
#include "lexer.h"
}
#pragma GCC diagnostic pop

#include <simdjson.h>

static_assert(ZD_JSON_PADDING >= simdjson::SIMDJSON_PADDING);

struct zd_lexer {
    simdjson::dom::parser parser{};
};

namespace
{

const char *describe(simdjson::error_code fault)
{
    switch (fault) {
    case simdjson::UTF8_ERROR:
        return "it is not UTF-8";
    case simdjson::UNCLOSED_STRING:
        return "it ends before a string does";
    case simdjson::UNESCAPED_CHARS:
        return "a string has a raw control character";
    case simdjson::EMPTY:
        return "it is not an object or array";
    default:
        return simdjson::error_message(fault);
    }
}

} // namespace

zd_lexer *zd_lexer_new(void)
{
    return new zd_lexer;
}

void zd_lexer_free(zd_lexer *lexer)
{
    delete lexer;
}

const uint32_t *zd_lexer_scan(zd_lexer *lexer, zd_slice text, size_t *count, const char **fault)
{
    simdjson::dom::parser &parser = lexer->parser;
    simdjson::error_code code =
        text.len < parser.capacity() ? simdjson::SUCCESS : parser.allocate(text.len + 1024);
    if (code == simdjson::SUCCESS)
        code = parser.implementation->stage1(reinterpret_cast<const uint8_t *>(text.data), text.len,
                                             simdjson::stage1_mode::regular);
    if (code != simdjson::SUCCESS) {
        *fault = describe(code);
        return nullptr;
    }
    *count = parser.implementation->n_structural_indexes;
    return parser.implementation->structural_indexes.get();
}

char *zd_lexer_unescape(const zd_lexer *lexer, const char *string, char *out)
{
    return reinterpret_cast<char *>(lexer->parser.implementation->parse_string(
        reinterpret_cast<const uint8_t *>(string), reinterpret_cast<uint8_t *>(out)));
}

bool zd_json_is_utf8(zd_slice text)
{
    return simdjson::validate_utf8(text.data, text.len);
}
