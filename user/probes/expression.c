#include "probes/expression.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "binary/usdt.h"

enum {
    MAX_NESTING = 16
};

struct parser {
    const char *text, *next;
    struct expression *result;
};

static int reject(const struct parser *parser, const char *expected)
{
    return fail(-EINVAL,
                "expected %s at column %td of '%s'; expressions look like arg1, (int32)arg1, str(arg0), "
                "str(arg1+256) or str(*(arg0+0xc0))",
                expected, parser->next - parser->text + 1, parser->text);
}

static void skip_spaces(struct parser *parser)
{
    while (*parser->next == ' ')
        parser->next++;
}

static bool accept(struct parser *parser, const char *token)
{
    skip_spaces(parser);
    if (!text_starts_with(parser->next, token))
        return false;
    parser->next += strlen(token);
    return true;
}

static int expect_closing(struct parser *parser)
{
    return accept(parser, ")") ? 0 : reject(parser, "')'");
}

static int parse_number(struct parser *parser, int64_t most, const char *expected, int64_t *number)
{
    skip_spaces(parser);
    if (!isdigit((unsigned char)*parser->next))
        return reject(parser, expected);
    char *end;
    unsigned long long value = strtoull(parser->next, &end, strncasecmp(parser->next, "0x", 2) ? 10 : 16);
    if (value > (uint64_t)most)
        return reject(parser, expected);
    parser->next = end;
    *number = (int64_t)value;
    return 0;
}

static int parse_sum(struct parser *parser, unsigned depth);

static int add_load(struct parser *parser)
{
    struct operand *path = &parser->result->path;
    if (path->load_count == OPERAND_MAX_LOADS)
        return fail(-EINVAL, "'%s' follows more than %d pointers", parser->text, OPERAND_MAX_LOADS);
    path->load_offsets[path->load_count++] = (int32_t)path->addend;
    path->addend = 0;
    return 0;
}

static int parse_term(struct parser *parser, unsigned depth)
{
    struct expression *result = parser->result;
    int64_t number = 0;
    if (depth > MAX_NESTING)
        return reject(parser, "less nesting");
    if (accept(parser, "*")) {
        TRY(parse_term(parser, depth + 1));
        return add_load(parser);
    }
    if (accept(parser, "(")) {
        TRY(parse_sum(parser, depth + 1));
        return expect_closing(parser);
    }
    if (accept(parser, "arg")) {
        TRY(parse_number(parser, USDT_MAX_ARGUMENTS - 1, "an argument number from 0 to 11", &number));
        result->argument = (unsigned)number;
        result->path.source = OPERAND_REGISTER;
        return 0;
    }
    TRY(parse_number(parser, INT32_MAX, "argN, a number, '*' or '('", &number));
    result->path.source = OPERAND_CONSTANT;
    result->path.addend = number;
    return 0;
}

static int parse_sum(struct parser *parser, unsigned depth)
{
    TRY(parse_term(parser, depth));
    for (;;) {
        int sign = accept(parser, "+") ? 1 : 0;
        if (!sign && accept(parser, "-"))
            sign = -1;
        if (!sign)
            return 0;
        int64_t offset = 0;
        TRY(parse_number(parser, INT32_MAX, "an offset below 2^31", &offset));
        parser->result->path.addend += sign * offset;
        if (llabs(parser->result->path.addend) > INT32_MAX)
            return reject(parser, "offsets that add up to less than 2^31");
    }
}

static void parse_cast(struct parser *parser)
{
    static const struct {
        const char *text;
        uint8_t size, is_signed;
    } casts[] = {
        {"(int8)", 1, true},   {"(int16)", 2, true},   {"(int32)", 4, true},   {"(int64)", 0, true},
        {"(uint8)", 1, false}, {"(uint16)", 2, false}, {"(uint32)", 4, false}, {"(uint64)", 0, false},
    };
    for (size_t i = 0; i < ARRAY_SIZE(casts); i++) {
        if (accept(parser, casts[i].text)) {
            parser->result->path.size = casts[i].size;
            parser->result->path.is_signed = casts[i].is_signed;
            return;
        }
    }
}

int expression_parse(const char *text, struct expression *expression)
{
    struct expression result = {0};
    struct parser parser = {text, text, &result};
    result.path.is_string = accept(&parser, "str(");
    if (!result.path.is_string)
        parse_cast(&parser);
    TRY(parse_sum(&parser, 0));
    if (result.path.is_string)
        TRY(expect_closing(&parser));
    skip_spaces(&parser);
    if (*parser.next)
        return reject(&parser, "'+', '-' or the end");
    *expression = result;
    return 0;
}

bool expression_is_set(const struct expression *expression)
{
    return expression->path.source != OPERAND_NONE;
}

unsigned expression_argument_mask(const struct expression *expression)
{
    return expression->path.source == OPERAND_REGISTER ? 1U << expression->argument : 0;
}

bool expression_bind(const struct expression *expression, const struct operand *arguments, unsigned count,
                     struct operand *operand)
{
    const struct operand *path = &expression->path;
    if (path->source != OPERAND_REGISTER) {
        *operand = *path;
        return true;
    }
    if (expression->argument >= count || arguments[expression->argument].source == OPERAND_NONE)
        return false;

    struct operand bound = arguments[expression->argument];
    for (unsigned i = 0; i < path->load_count; i++) {
        if (bound.load_count == OPERAND_MAX_LOADS ||
            __builtin_add_overflow(bound.addend, path->load_offsets[i],
                                   &bound.load_offsets[bound.load_count]))
            return false;
        bound.load_count++;
        bound.addend = 0;
    }
    /* Without a cast or a load, a USDT argument keeps the type that its note declares. */
    if (path->load_count || path->size || path->is_signed) {
        bound.size = path->size;
        bound.is_signed = path->is_signed;
    }
    bound.is_string = path->is_string;
    if (__builtin_add_overflow(bound.addend, path->addend, &bound.addend))
        return false;
    *operand = bound;
    return true;
}
