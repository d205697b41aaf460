#include "wire/protobuf_tokens.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum { LAST_CODE_POINT = 0x10ffff, HIGH_SURROGATE = 0xd800, LOW_SURROGATE = 0xdc00, SURROGATE_SPAN = 0x400 };

static bool is_one_of(int byte, const char *set) {
    return byte > 0 && strchr(set, byte);
}

static bool comes_next(const Tokens *tokens, const char *text) {
    return (size_t)(tokens->end - tokens->next) >= strlen(text) &&
           memcmp(tokens->next, text, strlen(text)) == 0;
}

Tokens tokens_begin(Bytes text) {
    Tokens tokens = {text.data, text.data + text.size, 1};
    if (comes_next(&tokens, BYTE_ORDER_MARK))
        tokens.next += strlen(BYTE_ORDER_MARK);
    return tokens;
}

int tokens_peek(Tokens *tokens) {
    for (bool in_comment = false; tokens->next < tokens->end; tokens->next++) {
        int byte = *tokens->next;
        in_comment = (in_comment || byte == '#') && byte != '\n' && byte != '\r';
        if (!in_comment && !is_one_of(byte, " \t\r\n\v\f"))
            return byte;
        tokens->line += byte == '\n' || (byte == '\r' && !comes_next(tokens, "\r\n"));
    }
    return END_OF_TEXT;
}

bool tokens_accept(Tokens *tokens, char symbol) {
    bool is_next = tokens_peek(tokens) == symbol;
    tokens->next += is_next;
    return is_next;
}

// Past the last digit or letter if it is neither.
static int digit_value(int byte) {
    int lower = byte | 0x20;
    if (lower >= 'a' && lower <= 'z')
        return lower - 'a' + 10;
    return byte >= '0' && byte <= '9' ? byte - '0' : 36;
}

Word tokens_word(Tokens *tokens) {
    Word word;
    int length = 0;
    if (tokens_accept(tokens, '-'))
        word.text[length++] = '-';
    tokens_peek(tokens);
    while (tokens->next < tokens->end && length < MAX_WORD_LENGTH &&
           (digit_value(*tokens->next) < 36 || is_one_of(*tokens->next, "_.+-")))
        word.text[length++] = (char)*tokens->next++;
    word.text[length] = '\0';
    return word;
}

Error *tokens_expected(Tokens *tokens, const char *expected, const char *word) {
    Word next = *word ? (Word){0} : tokens_word(tokens);
    if (*word || *next.text)
        return error_invalid("expected %s, but found '%s%s'", expected, word, next.text);
    int byte = tokens_peek(tokens);
    if (byte == END_OF_TEXT)
        return error_invalid("expected %s, but the file ends; it may be truncated", expected);
    if (byte > ' ' && byte <= '~')
        return error_invalid("expected %s, but found '%c'", expected, byte);
    return error_invalid("expected %s, but found the byte 0x%02x%s", expected, byte,
                         byte > '~' ? ", as in a curly quote or a no-break space" : "");
}

// ---- Strings ----

// Counts the bytes, and stores them if there is somewhere to.
typedef struct Unescaped {
    uint8_t *data;
    size_t size;
} Unescaped;

static void emit(Unescaped *string, uint32_t byte) {
    if (string->data)
        string->data[string->size] = (uint8_t)byte;
    string->size++;
}

// Returns how many there were.
static int read_digits(Tokens *tokens, int base, int limit, uint32_t *out_number) {
    int count = 0;
    for (*out_number = 0; count < limit && tokens->next < tokens->end && digit_value(*tokens->next) < base;
         count++)
        *out_number = *out_number * base + digit_value(*tokens->next++);
    return count;
}

static Error *read_code_point(Tokens *tokens, int digits, Unescaped *string) {
    uint32_t code = 0;
    REQUIRE(read_digits(tokens, 16, digits, &code) == digits && code <= LAST_CODE_POINT,
            "a Unicode escape needs a code point of %d hexadecimal digits", digits);
    if (code - HIGH_SURROGATE < SURROGATE_SPAN && comes_next(tokens, "\\u")) {
        uint32_t low = 0;
        tokens->next += 2;
        if (read_digits(tokens, 16, 4, &low) == 4 && low - LOW_SURROGATE < SURROGATE_SPAN)
            code = 0x10000 + (code - HIGH_SURROGATE) * SURROGATE_SPAN + (low - LOW_SURROGATE);
    }
    REQUIRE(code - HIGH_SURROGATE >= 2 * SURROGATE_SPAN, "a Unicode escape is half of a surrogate pair");
    static const uint8_t first_bytes[] = {0x00, 0xc0, 0xe0, 0xf0};
    int trailing = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    emit(string, first_bytes[trailing] | code >> 6 * trailing);
    while (trailing-- > 0)
        emit(string, 0x80 | (code >> 6 * trailing & 0x3f));
    return NULL;
}

// What follows a backslash.
static Error *read_escape(Tokens *tokens, Unescaped *string) {
    static const char letters[] = "abfnrtv?\\'\"";
    static const char meanings[] = "\a\b\f\n\r\t\v?\\'\"";
    uint32_t byte = 0;
    if (read_digits(tokens, 8, 3, &byte) == 0) {
        int letter = *tokens->next++;
        if (is_one_of(letter, "uU"))
            return read_code_point(tokens, letter == 'u' ? 4 : 8, string);
        if (is_one_of(letter, letters))
            byte = (uint8_t)meanings[strchr(letters, letter) - letters];
        else
            REQUIRE(is_one_of(letter, "xX") && read_digits(tokens, 16, 2, &byte) > 0,
                    "a string has an unknown escape; a backslash itself is written \\\\");
    }
    REQUIRE(byte <= UINT8_MAX, "the escape \\%o does not fit in a byte", byte);
    emit(string, byte);
    return NULL;
}

static Error *read_quoted(Tokens *tokens, Unescaped *string) {
    int quote = *tokens->next++;
    while (tokens->next < tokens->end && *tokens->next != '\n') {
        int byte = *tokens->next++;
        if (byte == quote)
            return NULL;
        if (byte == '\\' && tokens->next < tokens->end)
            TRY(read_escape(tokens, string));
        else
            emit(string, byte);
    }
    return error_invalid("a string has no closing quote%s",
                         tokens->next == tokens->end ? "; the file may be truncated" : "");
}

static Error *read_strings(Tokens *tokens, Unescaped *string) {
    // It stops right after the last quote, so that an error about the string names the string's line.
    for (Tokens ahead = *tokens; is_one_of(tokens_peek(&ahead), "\"'"); ahead = *tokens) {
        *tokens = ahead;
        TRY(read_quoted(tokens, string));
    }
    return NULL;
}

Error *tokens_string(Tokens *tokens, Arena *arena, Bytes *out_string) {
    if (!is_one_of(tokens_peek(tokens), "\"'"))
        return tokens_expected(tokens, "a string in quotes", "");
    Tokens start = *tokens;
    Unescaped measured = {0};
    TRY(read_strings(tokens, &measured));
    Unescaped string = {arena_allocate(arena, measured.size + 1, 1)};
    *out_string = (Bytes){string.data, measured.size};
    return read_strings(&start, &string);
}
