#include "mutate.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "formats/engine/schema.h"
#include "wire/protobuf_fields.h"

// NOLINTNEXTLINE(readability-identifier-naming)
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);

static void mutate_blindly(Mutant *mutant) {
    if (mutant->capacity > 0)
        mutant->size = LLVMFuzzerMutate(mutant->data, mutant->size, mutant->capacity);
}

// Does nothing if there is no room. `part` lies in the mutant, and so may `replacement`.
static void replace(Mutant *mutant, Bytes part, Bytes replacement) {
    size_t start = part.data - mutant->data;
    size_t size = mutant->size - part.size + replacement.size;
    uint8_t *copy = size <= mutant->capacity ? malloc(replacement.size + 1) : NULL;
    if (!copy)
        return;
    if (replacement.size > 0)
        memcpy(copy, replacement.data, replacement.size);
    memmove(mutant->data + start + replacement.size, part.data + part.size, mutant->size - start - part.size);
    memcpy(mutant->data + start, copy, replacement.size);
    mutant->size = size;
    free(copy);
}

static float roll_real(Dice *dice) {
    static const float reals[] = {0,      -0.0F, -1,    0.5F,     3,         1e-40F,
                                  1e-20F, 3e9F,  3e38F, INFINITY, -INFINITY, NAN};
    return reals[roll(dice, COUNT_OF(reals))];
}

void mutate_words(Mutant *mutant, Dice *dice) {
    static const size_t widths[] = {1, 2, 4, 4, 4, 4, 8};
    size_t width = widths[roll(dice, COUNT_OF(widths))];
    if (mutant->size < width)
        return;
    uint8_t *word = mutant->data + width * roll(dice, mutant->size / width);
    // The codes of ops and options fill a byte.
    int64_t integer = roll(dice, 6) == 0 ? (int64_t)roll(dice, UINT8_MAX) : roll_integer(dice);
    if (roll(dice, 8) == 0)
        memmove(word, mutant->data + width * roll(dice, mutant->size / width), width);
    else if (width == sizeof(float) && roll(dice, 8) == 0)
        memcpy(word, &(float){roll_real(dice)}, width);
    else
        memcpy(word, &integer, width);
}

// ---- Protocol buffers ----

// False unless the bytes are a message with fields. If `favours_large`, each byte is as likely as another.
static bool pick_record(Bytes message, Dice *dice, bool favours_large, Record *out_record) {
    size_t total = 0;
    for (Bytes rest = message; rest.size > 0;) {
        Record record;
        if (scan_record(&rest, &record) != SCAN_DONE)
            return false;
        size_t weight = favours_large ? record.whole.size : 1;
        total += weight;
        if (roll(dice, total) < weight)
            *out_record = record;
    }
    return total > 0;
}

static Bytes encode_field(int number, WireType type, uint64_t integer, uint8_t buffer[2 * MAX_VARINT_BYTES]) {
    size_t size = varint_encode(tag_of(number, type), buffer);
    return (Bytes){buffer, size + varint_encode(integer, buffer + size)};
}

// Trades a field for one that was met at the same place in some earlier file: an op's name, an attribute or a
// whole node. The result may be empty, and lasts until the next call.
static Bytes trade(Bytes field, size_t place, Dice *dice) {
    enum { PLACES = 1021, CHOICES = 32, MOST_BYTES = 255 };
    static struct Kept {
        uint8_t size;
        uint8_t data[MOST_BYTES];
    } kept[PLACES][CHOICES], former;
    struct Kept *slot = &kept[place % PLACES][roll(dice, CHOICES)];
    former = *slot;
    if (field.size <= MOST_BYTES) {
        slot->size = (uint8_t)field.size;
        memcpy(slot->data, field.data, field.size);
    }
    return (Bytes){former.data, former.size};
}

static void mutate_message(Mutant *mutant, size_t place, Dice *dice);

static void mutate_payload(Mutant *message, Record record, size_t place, Dice *dice) {
    size_t capacity = record.payload.size + MIN(message->capacity - message->size, record.payload.size + 16);
    uint8_t *field = malloc(2 * MAX_VARINT_BYTES + capacity);
    if (!field)
        return;
    Mutant payload = {field + 2 * MAX_VARINT_BYTES, record.payload.size, capacity};
    memcpy(payload.data, record.payload.data, payload.size);
    mutate_message(&payload, place, dice);
    size_t head = encode_field(record.number, WIRE_SIZED, payload.size, field).size;
    memmove(field + head, payload.data, payload.size);
    replace(message, record.whole, (Bytes){field, head + payload.size});
    free(field);
}

// What is no message is a name, a tensor's elements or a packed list.
static void mutate_leaf(Mutant *leaf, Dice *dice) {
    uint8_t varint[MAX_VARINT_BYTES];
    size_t choice = roll(dice, 5);
    if (choice == 0 && leaf->size > 0)
        replace(leaf, (Bytes){leaf->data + roll(dice, leaf->size), roll(dice, 2)},
                (Bytes){varint, varint_encode(roll_integer(dice), varint)});
    else if (choice == 1)
        mutate_blindly(leaf);
    else if (choice == 2)
        leaf->size = roll(dice, 2) * roll(dice, leaf->size);
    else
        mutate_words(leaf, dice);
}

// `place` is a hash of the numbers of the fields that lead to the message.
static void mutate_message(Mutant *mutant, size_t place, Dice *dice) {
    Bytes message = {mutant->data, mutant->size};
    Record record = {0};
    Record other = {0};
    if (!pick_record(message, dice, roll(dice, 4) > 0, &record) ||
        !pick_record(message, dice, false, &other)) {
        mutate_leaf(mutant, dice);
        return;
    }
    uint8_t field[2 * MAX_VARINT_BYTES];
    place = place * 31 + record.number;
    Bytes stranger = trade(record.whole, place, dice);
    size_t choice = roll(dice, 24);
    if (choice == 0)
        replace(mutant, record.whole, (Bytes){0});
    else if (choice == 1)
        replace(mutant, (Bytes){record.whole.data, 0}, other.whole);
    else if (choice == 2)
        replace(mutant, record.whole, other.whole);
    else if (choice == 3)
        replace(mutant, (Bytes){record.whole.data, 0},
                encode_field(1 + (int)roll(dice, 10), WIRE_VARINT, roll_integer(dice), field));
    else if (choice < 8 && stranger.size > 0)
        replace(mutant, (Bytes){record.whole.data, choice == 4 ? 0 : record.whole.size}, stranger);
    else if (record.wire_type == WIRE_VARINT)
        replace(mutant, record.whole, encode_field(record.number, WIRE_VARINT, roll_integer(dice), field));
    else if (record.wire_type == WIRE_SIZED)
        mutate_payload(mutant, record, place, dice);
    else
        replace(mutant, (Bytes){record.payload.data, sizeof(float)},
                (Bytes){(const uint8_t *)&(float){roll_real(dice)}, sizeof(float)});
}

void mutate_protobuf(Mutant *mutant, Dice *dice) {
    mutate_message(mutant, 0, dice);
}

void mutate_engine_file(Mutant *mutant, Dice *dice) {
    EngineHeader header = {0};
    memcpy(&header, mutant->data, MIN(mutant->size, sizeof header));
    size_t start = header.manifest_offset;
    if (start < sizeof header || start > mutant->size || roll(dice, 8) == 0) {
        mutate_words(mutant, dice);
        return;
    }
    Mutant manifest = {mutant->data + start, mutant->size - start, mutant->capacity - start};
    mutate_protobuf(&manifest, dice);
    header.manifest_size = manifest.size;
    header.file_size = mutant->size = start + manifest.size;
    memcpy(mutant->data, &header, sizeof header);
}

// ---- Text ----

// The next run of such characters from a random place on. It may be empty.
static Bytes pick_run(const Mutant *text, Dice *dice, int (*belongs)(int character)) {
    size_t start = roll(dice, text->size);
    while (start < text->size && !belongs(text->data[start]))
        start++;
    while (start > 0 && belongs(text->data[start - 1]))
        start--;
    size_t end = start;
    while (end < text->size && belongs(text->data[end]))
        end++;
    return (Bytes){text->data + start, end - start};
}

static int is_in_line(int character) {
    return character != '\n';
}

void mutate_text(Mutant *mutant, Dice *dice) {
    char number[24];
    size_t length = snprintf(number, sizeof number, "%" PRId64, roll_integer(dice));
    size_t choice = roll(dice, 4);
    if (choice < 2) {
        replace(mutant, pick_run(mutant, dice, isdigit), (Bytes){(const uint8_t *)number, length});
        return;
    }
    int (*belongs)(int character) = choice == 2 ? isalnum : is_in_line;
    Bytes part = pick_run(mutant, dice, belongs);
    replace(mutant, part, pick_run(mutant, dice, belongs));
}

size_t mutate(Mutator mutator, Mutant mutant, unsigned seed) {
    Dice dice = {seed};
    if (roll(&dice, 6) == 0)
        mutate_blindly(&mutant);
    else
        mutator(&mutant, &dice);
    return mutant.size;
}
