#include "base/text.h"

#include <ctype.h>

enum { LONGEST_COMPARED = 256 };

const char *text_join(Arena *arena, const StringVector *items, const char *quote, int limit) {
    const char *text = items->count > 0 ? "" : "none";
    for (int i = 0; i < MIN(items->count, limit); i++) {
        const char *separator = i == 0 ? "" : i == items->count - 1 ? " and " : ", ";
        text = arena_format(arena, "%s%s%s%s%s", text, separator, quote, items->items[i], quote);
    }
    return items->count > limit ? arena_format(arena, "%s and %d more", text, items->count - limit) : text;
}

// Levenshtein's, without regard to case.
static int edit_distance(const char *a, const char *b) {
    int length = (int)strnlen(b, LONGEST_COMPARED);
    int row[LONGEST_COMPARED + 1];
    for (int j = 0; j <= length; j++)
        row[j] = j;
    for (int i = 0; i < LONGEST_COMPARED && a[i]; i++) {
        int diagonal = row[0]++;
        for (int j = 1; j <= length; j++) {
            int replace = diagonal + (tolower((unsigned char)a[i]) != tolower((unsigned char)b[j - 1]));
            diagonal = row[j];
            row[j] = MIN(replace, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

const char *text_nearest(const char *name, const StringVector *candidates) {
    const char *nearest = NULL;
    int least = (int)strnlen(name, LONGEST_COMPARED) / 3 + 2;
    for (int i = 0; i < candidates->count; i++) {
        int distance = edit_distance(name, candidates->items[i]);
        if (distance < least) {
            least = distance;
            nearest = candidates->items[i];
        }
    }
    return nearest;
}
