#include "graph/selection.h"

#include <ctype.h>

void selection_add(Arena *arena, Selection *selection, SelectionRule rule) {
    rule.pattern = arena_string(arena, rule.pattern);
    rule.backend = rule.backend ? arena_string(arena, rule.backend) : NULL;
    VECTOR_PUSH(arena, selection, rule);
}

static bool same_letter(char a, char b, bool ignores_case) {
    return a == b || (ignores_case && tolower((unsigned char)a) == tolower((unsigned char)b));
}

// Not fnmatch, because brackets, question marks and backslashes are common in names. On a mismatch, the
// latest star takes one more letter.
static bool matches_pattern(const char *pattern, const char *text, bool ignores_case) {
    const char *after_star = NULL;
    const char *star_end = NULL;
    while (*text) {
        if (*pattern == '*') {
            after_star = ++pattern;
            star_end = text;
        } else if (same_letter(*pattern, *text, ignores_case)) {
            pattern++;
            text++;
        } else if (after_star) {
            pattern = after_star;
            text = ++star_end;
        } else {
            return false;
        }
    }
    return pattern[strspn(pattern, "*")] == '\0';
}

// An op may be named with its domain, as in com.microsoft.Gelu.
static bool matches_op(const char *pattern, const Node *node) {
    size_t length = strlen(node->domain);
    if (length > 0 && strncmp(pattern, node->domain, length) == 0 && pattern[length] == '.')
        pattern += length + 1;
    return matches_pattern(pattern, node->op_name, true);
}

bool selection_rule_matches(const SelectionRule *rule, const Node *node) {
    if (rule->match == RABBET_MATCH_OP)
        return matches_op(rule->pattern, node);
    return matches_pattern(rule->pattern, node_label(node), false);
}

typedef struct Judge {
    const Selection *selection;
    NatureOf nature_of;
} Judge;

typedef struct Ruling {
    Verdict verdict;
    bool is_by_name; // and not by a rule for everything
} Ruling;

static Ruling rule_on(const Judge *judge, const Node *node) {
    for (int i = judge->selection->count - 1; i >= 0; i--) {
        const SelectionRule *rule = &judge->selection->items[i];
        if (!selection_rule_matches(rule, node))
            continue;
        Ruling ruling = {{rule->backend}, !text_equal(rule->pattern, "*")};
        if (rule->backend && text_equal(rule->backend, NO_ENGINE))
            ruling.verdict.reason = !ruling.is_by_name               ? "it is not among those selected"
                                    : rule->match == RABBET_MATCH_OP ? "its op is excluded"
                                                                     : "it is excluded by name";
        return ruling;
    }
    return (Ruling){0};
}

static bool is_named_out(const Judge *judge, const Node *node, Nature nature) {
    if (!node || judge->nature_of(node) != nature)
        return false;
    Ruling ruling = rule_on(judge, node);
    return ruling.is_by_name && ruling.verdict.reason;
}

static const Verdict group_is_out = {NO_ENGINE, "its quantized group is left out"};

static Verdict judge_op(const Judge *judge, const Node *node) {
    Verdict verdict = rule_on(judge, node).verdict;
    bool is_bound = false;
    for (int slot = 0; slot < node->input_count; slot++)
        is_bound |=
            node->inputs[slot] && is_named_out(judge, node->inputs[slot]->producer, NATURE_DEQUANTIZE);
    for (int port = 0; port < node->output_count; port++)
        is_bound |= node->outputs[port] &&
                    is_named_out(judge, value_sole_reader(node->outputs[port]), NATURE_QUANTIZE);
    return is_bound && !verdict.reason ? group_is_out : verdict;
}

static Verdict follow(const Judge *judge, const Node *op) {
    Verdict verdict = judge_op(judge, op);
    return verdict.reason ? group_is_out : verdict;
}

// It is copied to its other readers, so one that is in an engine is enough.
static Verdict follow_readers(const Judge *judge, const Value *value, Verdict fallback) {
    Verdict verdict = fallback;
    for (const Use *use = value ? value->uses : NULL; use; use = use->next) {
        if (!use->node)
            continue;
        verdict = follow(judge, use->node);
        if (!verdict.reason)
            break;
    }
    return verdict;
}

Verdict selection_judge(const Selection *selection, NatureOf nature_of, const Node *node) {
    if (node->op)
        node = node->sources.count > 0 ? node->sources.items[0] : NULL;
    if (!node || selection->count == 0)
        return (Verdict){0};
    Judge judge = {selection, nature_of};
    Nature nature = nature_of(node);
    if (nature == NATURE_ORDINARY || nature == NATURE_FREE)
        return judge_op(&judge, node);
    Ruling own = rule_on(&judge, node);
    if (own.is_by_name && own.verdict.reason)
        return own.verdict;
    if (nature == NATURE_CONSTANT)
        return (Verdict){0};
    if (nature == NATURE_DEQUANTIZE)
        return follow_readers(&judge, node->output_count > 0 ? node->outputs[0] : NULL, own.verdict);
    const Node *op = node_input(node, 0) ? node->inputs[0]->producer : NULL;
    return op && nature_of(op) != NATURE_DEQUANTIZE ? follow(&judge, op) : own.verdict;
}
