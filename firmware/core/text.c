#include "text.h"

#include <float.h>
#include <string.h>

#include "board.h"

#if BOARD_WIDE

#define MOST_DIGITS 100000000000000000u /* further digits are below a double's last */
#define MOST_EXPONENT 999

static double times_ten_to(double value, int32_t exponent)
{
    static const double exact[] = {1,    1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                   1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                   1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    for (; exponent > 22; exponent -= 22)
        value *= exact[22];
    for (; exponent < -22; exponent += 22)
        value /= exact[22];
    return exponent < 0 ? value / exact[-exponent] : value * exact[exponent];
}

static bool is_digit(char letter)
{
    return letter >= '0' && letter <= '9';
}

static const char *past_sign(const char *at, bool *negative)
{
    *negative = *at == '-';
    return at + (*at == '-' || *at == '+');
}

/* Returns where the number ends, or NULL if there is none. */
static const char *read_number(const char *at, double *value)
{
    bool negative, any = false, fraction = false;
    uint64_t digits = 0;
    int32_t exponent = 0;
    for (at = past_sign(at, &negative); is_digit(*at) || (*at == '.' && !fraction); at++) {
        if (*at == '.') {
            fraction = true;
            continue;
        }
        any = true;
        if (digits < MOST_DIGITS)
            digits = 10 * digits + (uint32_t)(*at - '0');
        else
            exponent++;
        exponent -= fraction;
    }
    if (*at == 'e' || *at == 'E') {
        bool small;
        int32_t stated = 0;
        at = past_sign(at + 1, &small);
        for (any &= is_digit(*at); is_digit(*at); at++)
            stated = stated > MOST_EXPONENT ? stated : 10 * stated + (*at - '0');
        exponent += small ? -stated : stated;
    }
    double size = digits ? times_ten_to((double)digits, exponent) : 0;
    *value = negative ? -size : size;
    return any && size <= DBL_MAX ? at : NULL;
}

static enum text_line read_line(const char *at, double *numbers, uint32_t count)
{
    if (!strncmp(at, "\xEF\xBB\xBF", 3)) /* how a spreadsheet starts a file */
        at += 3;
    at += strspn(at, " \t");
    if (!*at || *at == '#')
        return *at ? TEXT_PARTIAL : TEXT_BLANK;
    for (uint32_t k = 0; k < count; k++) {
        const char *end = read_number(at, numbers + k);
        if (!end)
            return TEXT_BAD;
        at = end + strspn(end, " \t");
        if (*at == ',' || *at == ';')
            at += 1 + strspn(at + 1, " \t");
        if (at == end && *at)
            return TEXT_BAD;
    }
    return *at ? TEXT_BAD : TEXT_NUMBERS;
}

enum text_line text_feed(struct text_reader *reader, char byte, double *numbers, uint32_t count)
{
    uint32_t filled = reader->filled;
    bool fed = reader->fed;
    if (!byte) {
        reader->filled = 0;
        return TEXT_BINARY;
    }
    if (byte != '\r' && byte != '\n') {
        if (filled <= TEXT_LINE_BYTES)
            reader->line[reader->filled++] = byte;
        reader->fed = false;
        return TEXT_PARTIAL;
    }
    /* A terminal ends a line with CR alone, and a port that is not raw makes CR LF into CR CR LF. */
    reader->fed = byte == '\r';
    if (fed)
        return TEXT_PARTIAL;
    reader->lines++;
    reader->filled = 0;
    if (filled > TEXT_LINE_BYTES)
        return reader->line[0] == '#' ? TEXT_PARTIAL : TEXT_BAD;
    reader->line[filled] = 0;
    return read_line(reader->line, numbers, count);
}

char *text_words(char *at, const char *words)
{
    while (*words)
        *at++ = *words++;
    return at;
}

static char *with_point(char *at, uint64_t value, int32_t decimals)
{
    char backwards[TEXT_NUMBER_BYTES];
    int32_t count = 0;
    for (; value >> 32; value /= 10)
        backwards[count++] = (char)('0' + value % 10);
    for (uint32_t rest = (uint32_t)value, tenth; rest; rest = tenth) {
        tenth = (uint32_t)((uint64_t)rest * 0xCCCCCCCDu >> 35); /* a Cortex-M0+ cannot divide */
        backwards[count++] = (char)('0' + rest - 10 * tenth);
    }
    while (count <= decimals)
        backwards[count++] = '0';
    while (count) {
        if (count == decimals)
            *at++ = '.';
        *at++ = backwards[--count];
    }
    return at;
}

char *text_whole(char *at, uint64_t value)
{
    return with_point(at, value, 0);
}

char *text_number(char *at, double value, int32_t decimals)
{
    double size = times_ten_to(value < 0 ? -value : value, decimals) + 0.5;
    if (!(size < 1e19))
        return text_words(at, "nan");
    uint64_t digits = size < 2e9 ? (uint64_t)(int32_t)size : (uint64_t)size; /* the first is quicker */
    if (value < 0 && digits)
        *at++ = '-';
    at = with_point(at, digits, decimals < 0 ? 0 : decimals);
    for (; decimals < 0 && digits; decimals++)
        *at++ = '0';
    return at;
}

#endif
