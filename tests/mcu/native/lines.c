/* With a count, read stdin as lines of so many numbers, and print what each was. Without one,
 * print each pair of a value and its decimals. */
#include <stdio.h>
#include <stdlib.h>

#include "text.h"

int main(int count, char **arguments)
{
    static struct text_reader reader;
    double numbers[16];
    char text[TEXT_NUMBER_BYTES];
    for (int decimals; count == 1 && scanf("%la %d", numbers, &decimals) == 2;)
        printf("%.*s\n", (int)(text_number(text, numbers[0], decimals) - text), text);
    for (int byte; count > 1 && (byte = getchar()) != EOF;) {
        uint32_t wanted = (uint32_t)atoi(arguments[1]);
        enum text_line line = text_feed(&reader, (char)byte, numbers, wanted);
        for (uint32_t k = 0; line == TEXT_NUMBERS && k < wanted; k++)
            printf("%.17g%c", numbers[k], k + 1 < wanted ? ' ' : '\n');
        if (line == TEXT_BAD)
            printf("bad %u\n", reader.lines);
        if (line == TEXT_BLANK || line == TEXT_BINARY)
            puts(line == TEXT_BLANK ? "blank" : "binary");
    }
    return 0;
}
