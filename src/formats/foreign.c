#include "formats/foreign.h"

#include <ctype.h>
#include <dirent.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <strings.h>
#include <unistd.h>

#define READABLE_FORMATS "ONNX, TensorFlow, TFLite or Circle"
#define AS_IN_A_DOWNLOAD "as an unfinished download may"
#define EXPORT_WEIGHTS "it holds weights but no graph, so export the model to ONNX"
#define EXPORT_KERAS "load it in Keras, and write a SavedModel with model.export(FOLDER)"
#define UNPACK "unpack it first"
#define PICKLE "a Python pickle, such as a PyTorch checkpoint", "export the model to ONNX"
#define CHECKPOINT \
    "part of a TensorFlow checkpoint", "it holds weights but no graph, so give a SavedModel's folder"
#define WEB_PAGE "an HTML page", "download the file itself, not the page that shows it"
#define UTF16 "UTF-16 text", "save it as UTF-8"

enum {
    IN_TEXT = -1,      // an offset: after any byte order mark and white space, and in either case
    AT_END = -2,       // another
    MARKER_SPAN = 256, // how far into a file a marker is sought
    QUOTED_BYTES = 40,
    FEW_BYTES = 32,     // too few to tell a format by
    TELLING_ZEROS = 256 // more than any writer pads a file with
};

// ---- Files ----

typedef enum Role {
    OTHER_FILE,
    OTHER_MODEL, // so it is unsupported rather than invalid
    STAND_IN,    // left by a failed download, in the place of a file of any kind
} Role;

typedef struct Foreign {
    int offset;
    const char *signature;
    size_t signature_size;
    const char *name;
    const char *advice; // on getting a model from it; may be NULL
    Role role;
    const char *marker; // text that must also be there
} Foreign;

#define SIGNATURE(text) text, sizeof(text) - 1

// The first that matches counts.
static const Foreign foreigners[] = {
    {IN_TEXT, SIGNATURE("version https://git-lfs"), "a Git LFS pointer, not the file that it stands for",
     "fetch that with 'git lfs pull'", STAND_IN},
    {IN_TEXT, SIGNATURE("<!doctype html"), WEB_PAGE, STAND_IN},
    {IN_TEXT, SIGNATURE("<html"), WEB_PAGE, STAND_IN},
    {IN_TEXT, SIGNATURE("<?xml"), "a server's error page, in XML", "download the file again", STAND_IN,
     "<Error>"},
    {4, SIGNATURE("ORTM"), "in ONNX Runtime's own .ort format", "use the .onnx file that it came from",
     OTHER_MODEL},
    {0, SIGNATURE("GGUF"), "a GGUF file", EXPORT_WEIGHTS},
    {4, SIGNATURE("\0\0\0\0{"), "a safetensors file", EXPORT_WEIGHTS},
    {0, SIGNATURE("PK\3\4"), "a PyTorch checkpoint (a zip archive)", "export it with torch.onnx.export",
     .marker = "data.pkl"},
    {0, SIGNATURE("PK\3\4"), "a .keras file (a zip archive)", EXPORT_KERAS, .marker = "metadata.json"},
    {0, SIGNATURE("PK\3\4"), "a NumPy .npz file (a zip archive of arrays)", .marker = ".npy"},
    {0, SIGNATURE("PK\3\4"), "a zip archive, such as a PyTorch or Keras checkpoint",
     "unpack it, or export the model to ONNX"},
    {0, SIGNATURE("\x80\2"), PICKLE},
    {0, SIGNATURE("\x80\3"), PICKLE},
    {0, SIGNATURE("\x80\4"), PICKLE},
    {0, SIGNATURE("\x80\5"), PICKLE},
    {0, SIGNATURE("\x89HDF"), "an HDF5 file, such as a Keras checkpoint", EXPORT_KERAS},
    {0, SIGNATURE("\x1f\x8b"), "a gzip archive", UNPACK},
    {0, SIGNATURE("BZh"), "a bzip2 archive", UNPACK},
    {0, SIGNATURE("\3757zXZ"), "an xz archive", UNPACK},
    {0, SIGNATURE("\x28\xb5\x2f\xfd"), "a Zstandard archive", UNPACK},
    {257, SIGNATURE("ustar"), "a tar archive", UNPACK},
    {0, SIGNATURE("\x93NUMPY"), "a NumPy array"},
    {0, SIGNATURE("\x89PNG"), "a PNG image"},
    {0, SIGNATURE("\xff\xd8\xff"), "a JPEG image"},
    {0, SIGNATURE("GIF8"), "a GIF image"},
    {0, SIGNATURE("RIFF"), "a WAV recording", .marker = "WAVE"},
    {0, SIGNATURE("RIFF"), "a WebP image", .marker = "WEBP"},
    {IN_TEXT, SIGNATURE("model_checkpoint_path"), CHECKPOINT},
    {AT_END, SIGNATURE("\x57\xfb\x80\x8b\x24\x75\x47\xdb"), CHECKPOINT},
    {IN_TEXT, SIGNATURE("<"), "in ONNX's other text syntax (.onnxtxt), which Rabbet does not read",
     "save it as .onnx or .textproto with the onnx package", OTHER_MODEL, "ir_version"},
    {IN_TEXT, SIGNATURE("<"), "XML or HTML, perhaps a server's error page"},
    {IN_TEXT, SIGNATURE("{"), "JSON, such as a partition's .conn.json",
     "only the command opens those; 'rabbet convert' makes one model of the parts", .marker = "\"source\""},
    {IN_TEXT, SIGNATURE("{"), "JSON"},
    {0, SIGNATURE("\xff\xfe"), UTF16},
    {0, SIGNATURE("\xfe\xff"), UTF16},
};

static Bytes skip_blanks(Bytes text) {
    while (text.size > 0 && text.data[0] && strchr(" \t\r\n\xef\xbb\xbf", text.data[0]))
        text = (Bytes){text.data + 1, text.size - 1};
    return text;
}

static bool matches(const Foreign *foreign, Bytes bytes) {
    size_t start = foreign->offset == IN_TEXT  ? bytes.size - skip_blanks(bytes).size
                   : foreign->offset == AT_END ? bytes.size - MIN(bytes.size, foreign->signature_size)
                                               : (size_t)foreign->offset;
    if (start + foreign->signature_size > bytes.size)
        return false;
    const char *found = (const char *)bytes.data + start;
    int difference = foreign->offset == IN_TEXT
                         ? strncasecmp(found, foreign->signature, foreign->signature_size)
                         : memcmp(found, foreign->signature, foreign->signature_size);
    return difference == 0 && (!foreign->marker || memmem(bytes.data, MIN(bytes.size, MARKER_SPAN),
                                                          foreign->marker, strlen(foreign->marker)));
}

static const Foreign *identify(Bytes bytes) {
    for (int i = 0; i < COUNT_OF(foreigners); i++) {
        if (matches(&foreigners[i], bytes))
            return &foreigners[i];
    }
    return NULL;
}

static Error *advise(const Foreign *foreign) {
    return error_create(foreign->role == OTHER_MODEL ? RABBET_UNSUPPORTED : RABBET_INVALID, "this is %s; %s",
                        foreign->name, foreign->advice);
}

Error *foreign_check_weights(Bytes bytes) {
    const Foreign *foreign = identify((Bytes){bytes.data, MIN(bytes.size, MARKER_SPAN)});
    return foreign && foreign->role == STAND_IN ? advise(foreign) : NULL;
}

// The start of the first line, which says more than we could of a server's reply, a link or a table. It is
// empty unless the file begins as text.
static Bytes first_words(Bytes bytes) {
    Bytes text = skip_blanks(bytes);
    for (size_t i = 0; i < MIN(text.size, MARKER_SPAN); i++) {
        if (text.data[i] < ' ' && !isspace(text.data[i]))
            return (Bytes){0};
    }
    size_t length = 0;
    while (length < MIN(text.size, QUOTED_BYTES) && text.data[length] >= ' ' && text.data[length] <= '~')
        length++;
    return (Bytes){text.data, length};
}

static Error *explain_unknown(Bytes bytes, rabbet_status status, const char *wanted) {
    static const uint8_t zeros[8];
    REQUIRE(bytes.size > 0, "the file is empty");
    REQUIRE(bytes.size < sizeof zeros || memcmp(bytes.data, zeros, sizeof zeros) != 0,
            "the file begins with zeros, " AS_IN_A_DOWNLOAD);
    Bytes words = first_words(bytes);
    if (words.size > 1)
        return error_create(status, "this is text that begins '%.*s', not %s", (int)words.size, words.data,
                            wanted);
    REQUIRE(bytes.size >= FEW_BYTES, "the file is truncated: it has only %zu byte%s", bytes.size,
            bytes.size == 1 ? "" : "s");
    return foreign_note_zeros(error_create(status, "this is not %s", wanted), bytes);
}

Error *foreign_explain_model(Bytes bytes) {
    const Foreign *foreign = identify(bytes);
    if (foreign)
        return foreign->advice ? advise(foreign) : error_invalid("this is %s, not a model", foreign->name);
    return explain_unknown(bytes, RABBET_INVALID,
                           "a model in a format that Rabbet reads (" READABLE_FORMATS ")");
}

Error *foreign_explain_tensor(Bytes bytes) {
    const Foreign *foreign = identify(bytes);
    if (foreign && foreign->role == STAND_IN)
        return advise(foreign);
    return foreign ? error_unsupported("this is %s", foreign->name)
                   : explain_unknown(bytes, RABBET_UNSUPPORTED, "a tensor that Rabbet reads");
}

Error *foreign_note_zeros(Error *error, Bytes bytes) {
    if (!error || error->status != RABBET_INVALID)
        return error;
    size_t end = bytes.size;
    while (end > 0 && bytes.data[end - 1] == 0)
        end--;
    if (bytes.size - end < TELLING_ZEROS)
        return error;
    Error *noted =
        error_invalid("%s; the file ends in %zu zeros, " AS_IN_A_DOWNLOAD, error->message, bytes.size - end);
    error_free(error);
    return noted;
}

// ---- Folders ----

typedef struct Content {
    const char *pattern;
    const char *complaint; // NULL for a model
} Content;

// The first that matches counts.
static const Content contents[] = {
    {"*.conn.json"},
    {"*.onnx"},
    {"*.tflite"},
    {"*.circle"},
    {"*.rabbet"},
    {"variables.index", "a SavedModel's variables; give the folder above it"},
    {"checkpoint", "a checkpoint, not a SavedModel; export one, or give the checkpoint's .meta file"},
    {"model.weights.h5", "a Keras model, not a SavedModel; export one with model.export(FOLDER)"},
    {"*.safetensors", "weights but no graph; export the model to ONNX"},
    {"pytorch_model*.bin", "a PyTorch checkpoint; export it with torch.onnx.export"},
};

// Its row in the table, -1 for a SavedModel, or the table's length.
static int rank_entry(DIR *folder, const char *name) {
    char inner[NAME_MAX + sizeof "/saved_model.pb"];
    snprintf(inner, sizeof inner, "%s/saved_model.pb", name);
    if (name[0] != '.' && faccessat(dirfd(folder), inner, F_OK, 0) == 0)
        return -1;
    int row = 0;
    while (row < COUNT_OF(contents) && fnmatch(contents[row].pattern, name, FNM_PERIOD) != 0)
        row++;
    return row;
}

Error *foreign_explain_folder(const char *path) {
    char best[NAME_MAX + 1] = "";
    int best_rank = COUNT_OF(contents);
    DIR *folder = opendir(path);
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        int rank = rank_entry(folder, entry->d_name);
        if (rank < best_rank || (rank == best_rank && strcmp(entry->d_name, best) < 0)) {
            snprintf(best, sizeof best, "%s", entry->d_name);
            best_rank = rank;
        }
    }
    if (folder)
        closedir(folder);
    if (best_rank == COUNT_OF(contents))
        return error_create(RABBET_IO_FAILED, "this is a folder, not a file, and holds no saved_model.pb");
    if (best_rank >= 0 && contents[best_rank].complaint)
        return error_invalid("this folder holds %s", contents[best_rank].complaint);
    return error_invalid("this folder is not a SavedModel; give a model that is in it, such as '%s'", best);
}
