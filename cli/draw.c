#include "draw.h"

#include <errno.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "file.h"
#include "graph.h"
#include "json.h"

enum {
    LONGEST_LABEL = 36,
    // Past so many nodes, Graphviz takes minutes and nobody can read the result, so large parts become boxes.
    CROWDED_NODES = 800,
    LARGEST_OPEN_PART = 24,
};

static const char *const fills[] = {"#dbeafe", "#dcfce7", "#fef3c7", "#f3e8ff", "#cffafe", "#fce7f3"};

typedef struct Drawing {
    FILE *dot;
    json_t *boxes; // the box of each node and input, by its address
    json_t *edges; // those drawn
    int box_count;
} Drawing;

// The end of a long name tells more than its start.
static const char *shorten(const char *name) {
    size_t length = strlen(name);
    if (length <= LONGEST_LABEL)
        return name;
    const char *tail = name + length - LONGEST_LABEL;
    while (((unsigned char)*tail & 0xC0) == 0x80)
        tail++;
    return text_format("...%s", tail);
}

// As the text of one of Graphviz's HTML-like labels, where a backslash may also begin an escape.
static const char *escape(const char *name) {
    const char *escaped = "";
    for (const char *letter = shorten(text_printable(name)); *letter; letter++) {
        const char *form = *letter == '\\'              ? "%s&#%d;&#8203;"
                           : strchr("&<>\"[]", *letter) ? "%s&#%d;"
                                                        : "%s%c";
        escaped = text_format(form, escaped, *letter);
    }
    return *escaped ? escaped : " ";
}

static int add_box(Drawing *drawing, const char *title, const char *note, const char *style) {
    fprintf(drawing->dot,
            "  n%d [label=<<b>%s</b><br/><font point-size=\"8\" color=\"#555555\">%s</font>>%s];\n",
            drawing->box_count, escape(title), escape(note), style);
    return drawing->box_count++;
}

static void remember(Drawing *drawing, const void *thing, int box) {
    json_object_set_new(drawing->boxes, text_format("%p", thing), json_integer(box));
}

// -1 if it is not drawn.
static int box_of(const Drawing *drawing, const void *thing) {
    const json_t *box = json_object_get(drawing->boxes, text_format("%p", thing));
    return box ? (int)json_integer_value(box) : -1;
}

// Constants would double the size of the picture, and tell nothing.
static void add_node(Drawing *drawing, const rabbet_node *node, const char *style) {
    if (rabbet_node_input_count(node) > 0)
        remember(drawing, node, add_box(drawing, rabbet_node_op(node), rabbet_node_name(node), style));
}

static void add_part(Drawing *drawing, const rabbet_part *part, bool is_crowded) {
    const char *style = part->backend ? "" : ", fillcolor=\"#fee2e2\", color=\"#b91c1c\"";
    if (!is_crowded || part->node_count <= LARGEST_OPEN_PART) {
        for (int i = 0; i < part->node_count; i++)
            add_node(drawing, part->nodes[i], style);
        return;
    }
    int box = add_box(drawing, text_counted(part->node_count, "node"),
                      rabbet_node_name(part->nodes[part->node_count - 1]), style);
    for (int i = 0; i < part->node_count; i++)
        remember(drawing, part->nodes[i], box);
}

static void add_parts(Drawing *drawing, const rabbet_partition *partition) {
    const rabbet_part *part = NULL;
    int node_count = 0;
    for (int i = 0; (part = rabbet_partition_part(partition, i)) && !part->parent; i++)
        node_count += part->node_count;
    for (int i = 0, engines = 0; (part = rabbet_partition_part(partition, i)) && !part->parent; i++) {
        if (part->backend) {
            engines++;
            fprintf(drawing->dot, "  subgraph cluster_%d {\n  label=<engine_%d: %s>; fillcolor=\"%s\";\n",
                    engines, engines, escape(part->backend), fills[(engines - 1) % COUNT_OF(fills)]);
        }
        add_part(drawing, part, node_count > CROWDED_NODES);
        if (part->backend)
            fputs("  }\n", drawing->dot);
    }
}

static void add_edge(Drawing *drawing, const rabbet_value *value, int to) {
    const rabbet_node *producer = value ? rabbet_value_producer(value) : NULL;
    int from = box_of(drawing, producer ? (const void *)producer : value);
    const char *edge = text_format("n%d -> n%d", from, to);
    if (from < 0 || to < 0 || from == to || json_object_get(drawing->edges, edge))
        return;
    json_object_set_new(drawing->edges, edge, json_true());
    fprintf(drawing->dot, "  %s;\n", edge);
}

static void write_dot(FILE *dot, const rabbet_graph *graph, const rabbet_partition *partition) {
    static const char end_style[] = ", shape=ellipse, fillcolor=\"#e5e7eb\"";
    Drawing drawing = {dot, json_object(), json_object()};
    fputs("digraph model {\n"
          "  graph [fontname=Helvetica, fontsize=10, labeljust=l, style=\"filled,rounded\", "
          "pencolor=\"#94a3b8\",\n"
          "         ranksep=0.22, nodesep=0.25, nslimit=20, fillcolor=white];\n"
          "  node [fontname=Helvetica, fontsize=10, shape=box, style=\"filled,rounded\", fillcolor=white,\n"
          "        height=0.3, margin=\"0.08,0.03\"];\n"
          "  edge [arrowsize=0.6, color=\"#475569\"];\n",
          dot);
    for (int i = 0; i < rabbet_graph_input_count(graph); i++) {
        const rabbet_value *input = rabbet_graph_input(graph, i);
        remember(&drawing, input,
                 add_box(&drawing, rabbet_value_name(input), value_describe(input), end_style));
    }
    if (partition)
        add_parts(&drawing, partition);
    for (const rabbet_node *node = rabbet_graph_first_node(graph); node; node = rabbet_node_next(node)) {
        if (!partition)
            add_node(&drawing, node, "");
        for (int slot = 0; slot < rabbet_node_input_count(node); slot++)
            add_edge(&drawing, rabbet_node_input(node, slot), box_of(&drawing, node));
    }
    for (int i = 0; i < rabbet_graph_output_count(graph); i++) {
        const rabbet_value *output = rabbet_graph_output(graph, i);
        add_edge(&drawing, output,
                 add_box(&drawing, rabbet_graph_output_name(graph, i), value_describe(output), end_style));
    }
    fputs("}\n", dot);
    json_decref(drawing.boxes);
    json_decref(drawing.edges);
}

static FILE *render_svg(FILE *dot) {
    FILE *svg = check_memory(tmpfile());
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fileno(dot), STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, fileno(svg), STDOUT_FILENO);
    pid_t child = 0;
    int trouble = posix_spawnp(&child, "dot", &actions, NULL, (char *[]){"dot", "-Tsvg", NULL}, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (trouble)
        fail("cannot run Graphviz's dot: %s; install graphviz, or draw to a .dot file", strerror(trouble));
    int status = 0;
    if (waitpid(child, &status, 0) < 0 || status != 0)
        fail("Graphviz's dot failed; draw to a .dot file to see why");
    fclose(dot);
    return svg;
}

const char *draw_check_destination(const char *path, const char *model) {
    if (!text_ends_with(path, ".svg") && !text_ends_with(path, ".dot"))
        fail_usage("--draw takes a file that ends in .svg or .dot, not '%s'", path);
    return file_check_destination(path, model);
}

void draw_graph(const rabbet_graph *graph, const rabbet_partition *partition, const char *path) {
    FILE *picture = check_memory(tmpfile());
    write_dot(picture, graph, partition);
    if (fflush(picture) != 0)
        fail("cannot draw %s: %s", path, strerror(errno));
    rewind(picture);
    if (text_ends_with(path, ".svg"))
        picture = render_svg(picture);
    rewind(picture);
    char *text = NULL;
    if (getdelim(&text, &(size_t){0}, '\0', picture) < 0)
        fail("cannot draw %s: %s", path, strerror(errno));
    file_write_text(path, text);
    free(text);
    fclose(picture);
}
