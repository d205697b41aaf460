#include "part_file.h"

#include <ini.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "file.h"

enum { LONGEST_LINE = 1 << 16 };

typedef struct Entry {
    const char *section;
    const char *key;
    const char *value;
    int line;
} Entry;

typedef struct Reader {
    const char *path;
    FILE *stream;
    int line;
    Entry *entries;
    int count;
} Reader;

static bool same_word(const char *a, const char *b) {
    return strcasecmp(a, b) == 0;
}

static noreturn void refuse(const Reader *reader, int line, const char *complaint) {
    fail("%s, line %d: %s", reader->path, line, complaint);
}

static char *read_line(char *line, int size, void *context) {
    Reader *reader = context;
    reader->line++;
    return fgets(line, size, reader->stream);
}

// inih also ends a key at a colon, which many node names have.
static int keep_entry(void *context, const char *section, const char *key, const char *value) {
    Reader *reader = context;
    const char *equals = strrchr(value, '=');
    if (equals) {
        key = text_format("%s:%s", key, text_between(value, equals));
        value = equals + 1;
    }
    APPEND(reader->entries, reader->count) =
        (Entry){text_trim(section), text_trim(key), text_trim(value), reader->line};
    return true;
}

static void read_entries(Reader *reader) {
    Bytes bytes = file_read(reader->path);
    if (bytes.size == 0 || memchr(bytes.data, '\0', bytes.size))
        fail("%s is %s", reader->path, bytes.size ? "binary or in UTF-16; save it as UTF-8" : "empty");
    for (size_t i = 0; i + 1 < bytes.size; i++) {
        if (bytes.data[i] == '\r' && bytes.data[i + 1] != '\n')
            bytes.data[i] = '\n';
    }
    reader->stream = check_memory(fmemopen(bytes.data, bytes.size, "r"));
    ini_allow_multiline = false; // so that lines may be indented
    ini_max_line = LONGEST_LINE;
    int bad_line = ini_parse_stream(read_line, reader, keep_entry, reader);
    if (bad_line != 0)
        refuse(reader, bad_line, "expected a [section] or NAME=VALUE");
    fclose(reader->stream);
    free(bytes.data);
}

static void check_entry(const Reader *reader, const Entry *entry) {
    bool is_setting = same_word(entry->section, "partition");
    if (!is_setting && !same_word(entry->section, "OPCODE") && !same_word(entry->section, "OPNAME"))
        refuse(reader, entry->line, "it is in none of the sections [partition], [OPCODE] and [OPNAME]");
    if (is_setting && !same_word(entry->key, "backends") && !same_word(entry->key, "default") &&
        !same_word(entry->key, "comply"))
        refuse(reader, entry->line, text_format("'%s' is not backends, default or comply", entry->key));
    for (const Entry *earlier = reader->entries; earlier < entry; earlier++) {
        if (same_word(earlier->section, entry->section) && text_equal(earlier->key, entry->key) &&
            !same_word(earlier->value, entry->value))
            refuse(reader, entry->line,
                   text_format("'%s' has another value on line %d", entry->key, earlier->line));
    }
}

static const Entry *find_setting(const Reader *reader, const char *key) {
    for (int i = 0; i < reader->count; i++) {
        if (same_word(reader->entries[i].section, "partition") && same_word(reader->entries[i].key, key))
            return &reader->entries[i];
    }
    fail("%s: [partition] has no '%s'", reader->path, key);
}

// Rabbet's own back ends go by their own spelling.
static Texts read_backends(const Reader *reader) {
    static const char *const own[] = {"cpu", "cuda", "portable"};
    Texts typed = texts_split(find_setting(reader, "backends")->value, ",");
    Texts backends = {0};
    for (int i = 0; i < typed.count; i++) {
        const char *name = text_trim(typed.items[i]);
        for (int j = 0; j < COUNT_OF(own); j++)
            name = same_word(name, own[j]) ? own[j] : name;
        if (*name)
            texts_add(&backends, name);
    }
    return backends;
}

static const char *chosen_backend(const Reader *reader, Texts backends, const Entry *entry) {
    for (int i = 0; i < backends.count; i++) {
        if (same_word(backends.items[i], entry->value))
            return backends.items[i];
    }
    refuse(reader, entry->line,
           text_format("'%s' is not among the backends (%s)", entry->value, texts_join(backends, ", ")));
}

PartFile part_file_read(const char *path) {
    Reader reader = {path};
    read_entries(&reader);
    for (int i = 0; i < reader.count; i++)
        check_entry(&reader, &reader.entries[i]);
    PartFile file = {read_backends(&reader)};
    file.fallback = chosen_backend(&reader, file.backends, find_setting(&reader, "default"));
    const Entry *comply = find_setting(&reader, "comply");
    if (!same_word(comply->value, "opcode") && !same_word(comply->value, "opname"))
        refuse(&reader, comply->line, text_format("comply is opcode or opname, not '%s'", comply->value));
    file.match = same_word(comply->value, "opcode") ? RABBET_MATCH_OP : RABBET_MATCH_NODE;
    for (const Entry *entry = reader.entries; entry < reader.entries + reader.count; entry++) {
        if (!same_word(entry->section, comply->value))
            continue;
        const char *backend = chosen_backend(&reader, file.backends, entry);
        if (text_equal(entry->key, "_")) {
            file.fallback = backend;
        } else {
            texts_add(&file.names, entry->key);
            texts_add(&file.choices, backend);
        }
    }
    return file;
}
