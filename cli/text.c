#include "text.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <wchar.h>
#include <wctype.h>

bool text_ends_with(const char *text, const char *end) {
    return strlen(text) >= strlen(end) && text_equal(text + strlen(text) - strlen(end), end);
}

const char *text_vformat(const char *format, va_list arguments) {
    char *temporary = NULL;
    int length = vasprintf(&temporary, format, arguments);
    check_memory(length < 0 ? NULL : temporary);
    const char *text = text_between(temporary, temporary + length);
    free(temporary);
    return text;
}

const char *text_format(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *text = text_vformat(format, arguments);
    va_end(arguments);
    return text;
}

const char *text_between(const char *start, const char *end) {
    return memcpy(allocate(end - start + 1, 1), start, end - start);
}

const char *text_printable(const char *text) {
    size_t left = strlen(text);
    char *printable = allocate(left + 1, strlen("\\xNN"));
    char *end = printable;
    while (left > 0) {
        wchar_t character = 0;
        size_t length = mbrtowc(&character, text, left, &(mbstate_t){0});
        if (length <= left && iswprint(character)) {
            end = mempcpy(end, text, length);
        } else {
            end += sprintf(end, "\\x%02x", (unsigned char)*text);
            length = 1;
        }
        text += length;
        left -= length;
    }
    return printable;
}

bool text_to_integer(const char *text, int64_t *out_integer) {
    char *end = NULL;
    errno = 0;
    *out_integer = strtoll(text, &end, 10);
    return end != text && *end == '\0' && errno == 0;
}

const char *text_counted(int64_t count, const char *noun) {
    return text_format("%" PRId64 " %s%s", count, noun, count == 1 ? "" : "s");
}

void texts_add(Texts *texts, const char *text) {
    APPEND(texts->items, texts->count) = text;
}

bool texts_contain(Texts texts, const char *text) {
    for (int i = 0; i < texts.count; i++)
        if (text_equal(texts.items[i], text))
            return true;
    return false;
}

Texts texts_split(const char *text, const char *separators) {
    Texts pieces = {0};
    do {
        const char *end = text + strcspn(text, separators);
        texts_add(&pieces, text_between(text, end));
        text = end;
    } while (*text++);
    return pieces;
}

const char *texts_join(Texts texts, const char *separator) {
    size_t size = 1;
    for (int i = 0; i < texts.count; i++)
        size += strlen(separator) + strlen(texts.items[i]);
    char *joined = allocate(size, 1);
    char *end = joined;
    for (int i = 0; i < texts.count; i++)
        end = stpcpy(stpcpy(end, i > 0 ? separator : ""), texts.items[i]);
    return joined;
}

// Levenshtein's distance, one row of its table at a time.
static int edit_distance(const char *a, const char *b) {
    int length = (int)strlen(b);
    int *row = allocate(length + 1, sizeof(int));
    for (int j = 0; j <= length; j++)
        row[j] = j;
    for (; *a; a++) {
        int diagonal = row[0]++;
        for (int j = 1; j <= length; j++) {
            int replaced = diagonal + (*a != b[j - 1]);
            diagonal = row[j];
            row[j] = MIN(replaced, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

const char *texts_suggest(Texts candidates, const char *typed) {
    const char *nearest = NULL;
    int limit = 3; // two swapped letters are two edits
    for (int i = 0; i < candidates.count; i++) {
        const char *candidate = candidates.items[i];
        bool starts_alike = strncmp(typed, candidate, MIN(strlen(typed), strlen(candidate))) == 0;
        int distance = MIN(edit_distance(typed, candidate), starts_alike ? 2 : limit);
        if (distance < limit) {
            nearest = candidate;
            limit = distance;
        }
    }
    return nearest ? text_format("; did you mean '%s'?", nearest) : "";
}

const char *text_trim(const char *text) {
    text += strspn(text, " \t");
    const char *end = text + strlen(text);
    while (end > text && strchr(" \t", end[-1]))
        end--;
    return text_between(text, end);
}
