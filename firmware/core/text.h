/* Lines of numbers, in and out, in bounded time and without a heap. */
#ifndef TEXT_H
#define TEXT_H

#include <stdbool.h>
#include <stdint.h>

#define TEXT_LINE_BYTES 511u
#define TEXT_NUMBER_BYTES 48u

enum text_line {
    TEXT_PARTIAL, /* also a remark, which starts with # */
    TEXT_NUMBERS,
    TEXT_BLANK,
    TEXT_BAD,
    TEXT_BINARY, /* a zero byte, as every frame of the protocol has */
};

struct text_reader {
    uint32_t lines; /* that have ended */
    uint32_t filled;
    bool fed; /* this line has had its carriage return, and is still to have its line feed */
    char line[TEXT_LINE_BYTES + 1];
};

/* Take one byte. A good line has `count` finite numbers, parted by commas, semicolons or spaces. */
enum text_line text_feed(struct text_reader *reader, char byte, double *numbers, uint32_t count);

/* Each of these writes at `at`, and returns where it stopped. */

char *text_words(char *at, const char *words);
char *text_whole(char *at, uint64_t value);
/* Rounded to so many decimals, from -24 to 24. */
char *text_number(char *at, double value, int32_t decimals);

#endif
