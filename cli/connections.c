#include "connections.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "file.h"
#include "graph.h"
#include "interrupt.h"

// ---- Reading ----

// NULL unless the file begins like a JSON object and has parts. Any other file is the library's to explain.
static json_t *read_connections(const char *path) {
    struct stat status;
    FILE *file = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "re") : NULL;
    if (!file)
        return NULL;
    int first = 0;
    while ((first = getc(file)) != EOF && (isspace(first) || (first && strchr("\xEF\xBB\xBF", first))))
        continue;
    json_error_t error = {0};
    json_t *connections = first == '{' && ungetc(first, file) != EOF ? json_loadf(file, 0, &error) : NULL;
    fclose(file);
    if (json_object_get(connections, "parts"))
        return connections;
    json_decref(connections);
    if (first == '{' && text_ends_with(path, ".conn.json"))
        fail("%s: %s", path,
             *error.text ? text_format("line %d: %s", error.line, error.text) : "it lists no parts");
    return NULL;
}

static rabbet_model *open_part(const char *path, const json_t *part, int index) {
    const char *file = json_string_value(json_object_get(part, "file"));
    if (!file)
        fail("%s: part %d names no file", path, index + 1);
    rabbet_model *model = NULL;
    const char *folder = *file == '/' ? "" : text_between(path, basename(path));
    check(rabbet_model_open(text_format("%s%s", folder, file), NULL, &model));
    return model;
}

rabbet_model *connections_open(const char *path, rabbet_options *options, bool outputs_are_chosen) {
    rabbet_model *model = NULL;
    json_t *connections = read_connections(path);
    if (!connections) {
        check(rabbet_model_open(path, options, &model));
        return model;
    }
    const json_t *outputs = json_object_get(json_object_get(connections, "source"), "outputs");
    for (size_t i = 0; i < json_array_size(outputs) && options && !outputs_are_chosen; i++) {
        if (!json_is_string(json_array_get(outputs, i)))
            fail("%s: the source's outputs must be names", path);
        check(rabbet_options_add_output(options, json_string_value(json_array_get(outputs, i))));
    }
    const json_t *list = json_object_get(connections, "parts");
    int count = (int)json_array_size(list);
    rabbet_model **parts = allocate(count, sizeof(rabbet_model *));
    for (int i = 0; i < count; i++)
        parts[i] = open_part(path, json_array_get(list, i), i);
    check_for(path, rabbet_model_join(parts, count, options, &model));
    for (int i = 0; i < count; i++)
        rabbet_model_free(parts[i]);
    json_decref(connections);
    return model;
}

// ---- Writing ----

// The files are made in a folder of their own, and moved into place once they are all there.
typedef struct Staging {
    const char *folder;
    const char *drafts;
} Staging;

static Staging begin_staging(const char *folder) {
    char *drafts = (char *)text_format("%s/.rabbet-XXXXXX", folder);
    if ((mkdir(folder, 0777) != 0 && errno != EEXIST) || !mkdtemp(drafts))
        fail("cannot write to %s: %s", folder, strerror(errno));
    return (Staging){folder, drafts};
}

// Returns errno for the first file that could not be moved, or 0.
static int end_staging(const Staging *staging, bool keeps) {
    int trouble = 0;
    DIR *drafts = check_memory(opendir(staging->drafts));
    for (const struct dirent *entry; (entry = readdir(drafts));) {
        if (text_equal(entry->d_name, ".") || text_equal(entry->d_name, ".."))
            continue;
        const char *draft = text_format("%s/%s", staging->drafts, entry->d_name);
        if (keeps && !trouble && rename(draft, text_format("%s/%s", staging->folder, entry->d_name)) != 0)
            trouble = errno;
        unlink(draft);
    }
    closedir(drafts);
    rmdir(staging->drafts);
    return trouble;
}

static json_t *describe(const char *file, const rabbet_graph *graph) {
    return json_pack("{sssoso}", "file", json_safe(file), "inputs", json_names(graph_input_names(graph)),
                     "outputs", json_names(graph_output_names(graph)));
}

// A SavedModel is a folder, whose path may end with a slash.
static const char *name_of(const char *path) {
    const char *end = path + strlen(path);
    while (end > path && end[-1] == '/')
        end--;
    return basename(text_between(path, end));
}

static const char *extension_of(const rabbet_model *model) {
    const char *format = rabbet_model_format(model);
    return text_equal(format, "tensorflow") ? "pb" : format;
}

static const char *stem_of(const char *path) {
    const char *name = name_of(path);
    const char *dot = text_ends_with(name, ".conn.json") ? strstr(name, ".conn.json") : strrchr(name, '.');
    return json_safe(dot && dot > name ? text_between(name, dot) : name);
}

// A back end's name may be a path, or anything that a .part file says.
static const char *as_file_name(const char *backend) {
    char *name = (char *)text_format("%s", backend ? stem_of(backend) : "portable");
    for (char *letter = name; *letter; letter++)
        *letter = isalnum((unsigned char)*letter) || *letter == '-' ? *letter : '_';
    return name;
}

static rabbet_error *write_parts(const rabbet_partition *partition, const char *stem, const char *folder,
                                 json_t *parts) {
    rabbet_error *error = NULL;
    const rabbet_part *part = NULL;
    for (int i = 0; !error && (part = rabbet_partition_part(partition, i)) && !part->parent; i++) {
        rabbet_model *model = NULL;
        if (part->output_count == 0 || (error = rabbet_partition_model(partition, i, &model)))
            continue;
        const char *file = text_format("%s.%05zu_%s.%s", stem, json_array_size(parts) + 1,
                                       as_file_name(part->backend), extension_of(model));
        error = rabbet_model_save(model, text_format("%s/%s", folder, file), NULL);
        json_array_append_new(parts, describe(file, rabbet_model_graph(model)));
        rabbet_model_free(model);
    }
    return error;
}

json_t *connections_write(const rabbet_partition *partition, const char *model_path, const char *folder,
                          const char **out_path) {
    const char *stem = stem_of(model_path);
    json_t *parts = json_array();
    json_t *connections = json_pack(
        "{soso}", "source", describe(name_of(model_path), rabbet_partition_graph(partition)), "parts", parts);
    interrupt_hold(true);
    Staging staging = begin_staging(folder);
    rabbet_error *error = write_parts(partition, stem, staging.drafts, parts);
    const char *draft = text_format("%s/%s.conn.json", staging.drafts, stem);
    bool is_whole =
        !error && json_array_size(parts) > 0 && json_dump_file(connections, draft, JSON_INDENT(2)) == 0;
    int write_trouble = errno;
    int trouble = end_staging(&staging, is_whole && !interrupt_is_waiting());
    interrupt_hold(false);
    check(error);
    if (json_array_size(parts) == 0)
        fail("%s has no nodes to put in parts", model_path);
    if (!is_whole || trouble)
        fail("cannot write to %s: %s", folder, strerror(trouble ? trouble : write_trouble));
    *out_path = text_format("%s/%s.conn.json", folder, stem);
    return connections;
}
