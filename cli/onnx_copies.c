#include "onnx_copies.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "file.h"

// The names of ONNX's optimizer, which onnx2trt takes, and the passes that do their work.
static const struct {
    const char *theirs;
    const char *ours;
} synonyms[] = {
    {"eliminate_deadend", "dead-code"},
    {"eliminate_identity", "no-ops"},
    {"eliminate_nop_dropout", "no-ops"},
    {"eliminate_nop_pad", "no-ops"},
    {"eliminate_nop_transpose", "transposes"},
    {"eliminate_unused_initializer", "dead-code"},
    {"extract_constant_to_initializer", "fold"},
    {"fuse_add_bias_into_conv", "affine"},
    {"fuse_bn_into_conv", "affine"},
    {"fuse_consecutive_squeezes", "views"},
    {"fuse_consecutive_transposes", "transposes"},
    {"fuse_pad_into_conv", "padding"},
    {"fuse_transpose_into_gemm", "gemm"},
};

void onnx_copy_list_passes(void) {
    static const char lead[] = "the passes are ";
    rabbet_options *options = NULL;
    check(rabbet_options_create(&options));
    rabbet_error *refusal = rabbet_options_add_pass(options, "");
    const char *list = strstr(rabbet_error_message(refusal), lead);
    if (!list)
        check(refusal);
    Texts words = texts_split(list + strlen(lead), ", ");
    puts("Passes:\n all");
    for (int i = 0; i < words.count; i++) {
        if (*words.items[i] && !text_equal(words.items[i], "and"))
            printf(" %s\n", words.items[i]);
    }
    for (int i = 0; i < COUNT_OF(synonyms); i++)
        printf(" %s (as %s)\n", synonyms[i].theirs, synonyms[i].ours);
    rabbet_error_free(refusal);
    rabbet_options_free(options);
}

// onnx2trt passes over a name that it does not know, so scripts have such names.
static void add_pass(rabbet_options *options, const char *name, bool warns) {
    for (int i = 0; i < COUNT_OF(synonyms); i++)
        name = text_equal(name, synonyms[i].theirs) ? synonyms[i].ours : name;
    rabbet_error *error = *name ? rabbet_options_add_pass(options, name) : NULL;
    if (error && warns)
        warn("warning: there is no pass '%s', so it is left out; -p lists them", name);
    rabbet_error_free(error);
}

static bool holds_weights(const char *line) {
    static const char *const fields[] = {
        "raw_data:", "float_data:", "int32_data:", "int64_data:", "double_data:", "uint64_data:"};
    line += strspn(line, " ");
    for (int i = 0; i < COUNT_OF(fields); i++) {
        if (strncmp(line, fields[i], strlen(fields[i])) == 0)
            return true;
    }
    return false;
}

static void copy_without_weights(FILE *full, const char *path) {
    char *outline = NULL;
    size_t size = 0;
    FILE *stream = check_memory(open_memstream(&outline, &size));
    char *line = NULL;
    for (size_t room = 0; getline(&line, &room, full) > 0;) {
        if (!holds_weights(line))
            fputs(line, stream);
    }
    free(line);
    check_memory(fclose(stream) == 0 ? outline : NULL);
    file_write_text(path, outline);
    free(outline);
}

static void write_outline(const rabbet_model *model, const rabbet_options *options, const char *path) {
    char *folder = (char *)text_format("%s.XXXXXX", path);
    if (!mkdtemp(folder))
        fail("cannot write %s: %s", path, strerror(errno));
    const char *full_path = text_format("%s/model", folder);
    rabbet_error *error = rabbet_model_save(model, full_path, options);
    FILE *full = fopen(full_path, "r");
    unlink(full_path);
    unlink(text_format("%s.data", full_path));
    rmdir(folder);
    check(error);
    copy_without_weights(check_memory(full), path);
    fclose(full);
}

void onnx_copy_write(const Call *call, const rabbet_model *model, OnnxCopy kind, const char *path) {
    const char *destination = file_check_destination(path, call->model);
    rabbet_options *options = NULL;
    check(rabbet_options_create(&options));
    check(rabbet_options_set_extension(options, kind == ONNX_BINARY ? ".onnx" : ".textproto"));
    // Without -m, onnx2trt runs no pass.
    Texts passes = texts_split(call->onnx_copy ? texts_join(call->onnx_passes, ";") : "", ",; ");
    for (int i = 0; i < passes.count; i++)
        add_pass(options, passes.items[i], kind == ONNX_BINARY && call->quiet <= call->verbose);
    if (kind == ONNX_OUTLINE)
        write_outline(model, options, destination);
    else
        check(rabbet_model_save(model, path, options));
    rabbet_options_free(options);
}
