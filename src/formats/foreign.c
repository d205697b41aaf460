#include "formats/foreign.h"

#include <strings.h>

#define LFS_SIGNATURE "version https://git-lfs"
#define LFS_MESSAGE \
    "this is a Git LFS pointer, not the file that it stands for; fetch that with 'git lfs pull'"
#define HTML_MESSAGE "this is an HTML page, not a model; download the file itself, not the page that shows it"
#define PICKLE_MESSAGE "this is a Python pickle, such as a PyTorch checkpoint; export the model to ONNX"
#define KERAS_ADVICE "load it in Keras, and write a SavedModel with model.export(FOLDER)"
#define CHECKPOINT_MESSAGE \
    "this is part of a TensorFlow checkpoint, which holds weights but no graph; give a SavedModel's folder"
#define UTF16_MESSAGE "this is UTF-16 text; save it as UTF-8"
#define PACKED_MESSAGE(kind) "this is " kind " archive; unpack the model first"

enum {
    IN_TEXT = -1,     // an offset: after any byte order mark and white space, and in either case
    AT_END = -2,      // another
    MARKER_SPAN = 256 // how far into a file a marker is sought
};

typedef struct Foreign {
    int offset;
    const char *signature;
    size_t signature_size;
    const char *message;
    const char *marker; // text that must also be there
    bool is_model;      // so it is unsupported rather than invalid
} Foreign;

#define SIGNATURE(text) text, sizeof(text) - 1

// The first that matches counts.
static const Foreign foreigners[] = {
    {4, SIGNATURE("ORTM"), "this is in ONNX Runtime's own .ort format; use the .onnx file that it came from",
     .is_model = true},
    {0, SIGNATURE("GGUF"), "this is a GGUF file, which holds weights but no graph; export the model to ONNX"},
    {4, SIGNATURE("\0\0\0\0{"),
     "this is a safetensors file, which holds weights but no graph; export the model to ONNX"},
    {0, SIGNATURE("PK\3\4"), "this is a PyTorch checkpoint (a zip archive); export it with torch.onnx.export",
     .marker = "data.pkl"},
    {0, SIGNATURE("PK\3\4"), "this is a .keras file (a zip archive); " KERAS_ADVICE,
     .marker = "metadata.json"},
    {0, SIGNATURE("PK\3\4"), "this is a NumPy .npz file (a zip archive of arrays), not a model",
     .marker = ".npy"},
    {0, SIGNATURE("PK\3\4"),
     "this is a zip archive, such as a PyTorch or Keras checkpoint; unpack it, or export the model to ONNX"},
    {0, SIGNATURE("\x80\2"), PICKLE_MESSAGE},
    {0, SIGNATURE("\x80\3"), PICKLE_MESSAGE},
    {0, SIGNATURE("\x80\4"), PICKLE_MESSAGE},
    {0, SIGNATURE("\x80\5"), PICKLE_MESSAGE},
    {0, SIGNATURE("\x89HDF"), "this is an HDF5 file, such as a Keras checkpoint; " KERAS_ADVICE},
    {0, SIGNATURE("\x1f\x8b"), PACKED_MESSAGE("a gzip")},
    {0, SIGNATURE("BZh"), PACKED_MESSAGE("a bzip2")},
    {0, SIGNATURE("\3757zXZ"), PACKED_MESSAGE("an xz")},
    {0, SIGNATURE("\x28\xb5\x2f\xfd"), PACKED_MESSAGE("a Zstandard")},
    {257, SIGNATURE("ustar"), PACKED_MESSAGE("a tar")},
    {0, SIGNATURE("\x93NUMPY"), "this is a NumPy array, not a model"},
    {0, SIGNATURE("\x89PNG"), "this is a PNG image, not a model"},
    {0, SIGNATURE("\xff\xd8\xff"), "this is a JPEG image, not a model"},
    {0, SIGNATURE("\0\0\0\0\0\0\0\0"), "the file begins with zeros, as an unfinished download may"},
    {IN_TEXT, SIGNATURE("model_checkpoint_path"), CHECKPOINT_MESSAGE},
    {AT_END, SIGNATURE("\x57\xfb\x80\x8b\x24\x75\x47\xdb"), CHECKPOINT_MESSAGE},
    {IN_TEXT, SIGNATURE(LFS_SIGNATURE), LFS_MESSAGE},
    {IN_TEXT, SIGNATURE("<!doctype html"), HTML_MESSAGE},
    {IN_TEXT, SIGNATURE("<html"), HTML_MESSAGE},
    {IN_TEXT, SIGNATURE("<"),
     "this is in ONNX's other text syntax (.onnxtxt), which Rabbet does not read; save it as .onnx or "
     ".textproto with the onnx package",
     .marker = "ir_version", .is_model = true},
    {IN_TEXT, SIGNATURE("<"), "this is XML or HTML, perhaps a server's error page, not a model"},
    {IN_TEXT, SIGNATURE("{"), "this is JSON, not a model"},
    {0, SIGNATURE("\xff\xfe"), UTF16_MESSAGE},
    {0, SIGNATURE("\xfe\xff"), UTF16_MESSAGE},
};

static bool matches(const Foreign *foreign, Bytes bytes) {
    size_t start = foreign->offset == IN_TEXT ? 0 : (size_t)foreign->offset;
    if (foreign->offset == AT_END)
        start = bytes.size - MIN(bytes.size, foreign->signature_size);
    while (foreign->offset == IN_TEXT && start < bytes.size && bytes.data[start] &&
           strchr(" \t\r\n\xef\xbb\xbf", bytes.data[start]))
        start++;
    if (start + foreign->signature_size > bytes.size)
        return false;
    const char *found = (const char *)bytes.data + start;
    int difference = foreign->offset == IN_TEXT
                         ? strncasecmp(found, foreign->signature, foreign->signature_size)
                         : memcmp(found, foreign->signature, foreign->signature_size);
    return difference == 0 && (!foreign->marker || memmem(bytes.data, MIN(bytes.size, MARKER_SPAN),
                                                          foreign->marker, strlen(foreign->marker)));
}

Error *foreign_explain(Bytes bytes) {
    REQUIRE(bytes.size > 0, "the file is empty");
    for (int i = 0; i < COUNT_OF(foreigners); i++) {
        const Foreign *foreign = &foreigners[i];
        if (matches(foreign, bytes))
            return error_create(foreign->is_model ? RABBET_UNSUPPORTED : RABBET_INVALID, "%s",
                                foreign->message);
    }
    return error_invalid(
        "this is not a model in a format that Rabbet reads (ONNX, TensorFlow, TFLite or Circle)");
}

Error *foreign_check_weights(Bytes bytes) {
    REQUIRE(!matches(&(Foreign){0, SIGNATURE(LFS_SIGNATURE)}, bytes), LFS_MESSAGE);
    return NULL;
}
