#include "chart.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "file.h"
#include "text.h"

enum {
    MARGIN = 16,
    PLOT_LEFT = 400,
    PLOT_WIDTH = 480,
    PLOT_TOP = 84,
    WIDTH = PLOT_LEFT + PLOT_WIDTH + 170,
    ROW_HEIGHT = 18,
    LABEL_BYTES = 52,
    MAX_DECADES = 6,
};

#define BAR_COLOUR "#5b8fc7"
#define WORST_COLOUR "#d1495b"

// A logarithmic axis, between two powers of ten.
typedef struct Chart {
    FILE *svg;
    int row_count;
    double worst;
    int least_power;
    int most_power;
} Chart;

static void measure(Chart *chart, const rabbet_comparison *comparison) {
    double least = INFINITY;
    double most = 0;
    for (const rabbet_difference *layer; (layer = rabbet_comparison_layer(comparison, chart->row_count));
         chart->row_count++) {
        chart->worst = fmax(chart->worst, layer->local_error);
        const double errors[] = {layer->local_error, layer->relative_error};
        for (int i = 0; i < COUNT_OF(errors); i++) {
            if (errors[i] > 0 && isfinite(errors[i])) {
                least = fmin(least, errors[i]);
                most = fmax(most, errors[i]);
            }
        }
    }
    chart->most_power = most > 0 ? (int)ceil(log10(most)) : 0;
    chart->least_power = (int)fmax(ceil(log10(fmin(least, most))) - 1, chart->most_power - MAX_DECADES);
}

static double offset_of_power(const Chart *chart, double power) {
    double share = (power - chart->least_power) / (chart->most_power - chart->least_power);
    return PLOT_WIDTH * fmin(fmax(share, 0), 1);
}

// Beyond ASCII, XML forbids a few characters that a terminal would take.
static void write_text(FILE *svg, const char *text) {
    text = text_printable(text);
    for (wchar_t character; *text;) {
        int length = mbtowc(&character, text, strlen(text));
        if (length <= 0 || character == 0xFFFE || character == 0xFFFF)
            character = '?';
        if (character > '~' || strchr("<>&", character))
            fprintf(svg, "&#%d;", (int)character);
        else
            fputc(character, svg);
        text += length > 0 ? length : 1;
    }
}

// Long names differ at their ends.
static const char *shortened(const char *name) {
    if (strlen(name) <= LABEL_BYTES)
        return name;
    const char *tail = name + strlen(name) - LABEL_BYTES;
    while ((*tail & 0xC0) == 0x80) // within a UTF-8 character
        tail++;
    return text_format("...%s", tail);
}

static void write_heading(const Chart *chart, const char *title) {
    FILE *svg = chart->svg;
    int bottom = PLOT_TOP + chart->row_count * ROW_HEIGHT;
    fprintf(svg,
            "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' font-family='sans-serif' "
            "font-size='12'>\n<rect width='100%%' height='100%%' fill='white'/>\n"
            "<text x='%d' y='24' font-size='15' font-weight='bold'>",
            WIDTH, bottom + MARGIN, MARGIN);
    write_text(svg, title);
    fprintf(svg,
            "</text>\n<text x='%d' y='44'>Bars: the relative error that a layer adds itself. "
            "Dots: the error accumulated up to there.</text>\n",
            MARGIN);
    for (int power = chart->least_power; power <= chart->most_power; power++) {
        double x = PLOT_LEFT + offset_of_power(chart, power);
        fprintf(svg, "<path d='M%.1f %dV%d' stroke='#d8d8d8'/>\n", x, PLOT_TOP - 4, bottom);
        fprintf(svg, "<text x='%.1f' y='%d' text-anchor='middle'>%g</text>\n", x, PLOT_TOP - 10,
                pow(10, power));
    }
}

static void write_row(const Chart *chart, const rabbet_difference *layer, int row) {
    FILE *svg = chart->svg;
    bool is_worst = layer->local_error == chart->worst && chart->worst > 0;
    fprintf(svg, "<g transform='translate(%d %d)'%s><title>", PLOT_LEFT, PLOT_TOP + row * ROW_HEIGHT,
            is_worst ? " font-weight='bold'" : "");
    write_text(svg, text_format("%s (%s)", layer->name, layer->op));
    fputs("</title><text x='-8' y='13' text-anchor='end'>", svg);
    write_text(svg, shortened(layer->name));
    fprintf(svg, "</text><rect y='3' width='%.1f' height='12' fill='%s'/>",
            offset_of_power(chart, log10(layer->local_error)), is_worst ? WORST_COLOUR : BAR_COLOUR);
    fprintf(svg, "<circle cx='%.1f' cy='9' r='3'/><text x='%d' y='13'>%.2g",
            offset_of_power(chart, log10(layer->relative_error)), PLOT_WIDTH + 12, layer->local_error);
    if (layer->saturated > 0)
        fprintf(svg, ", %.3g%% saturated", 100 * layer->saturated);
    fputs("</text></g>\n", svg);
}

void chart_draw(const rabbet_comparison *comparison, const char *title, const char *path) {
    char *text = NULL;
    size_t size = 0;
    Chart chart = {check_memory(open_memstream(&text, &size))};
    measure(&chart, comparison);
    write_heading(&chart, title);
    for (int row = 0; row < chart.row_count; row++)
        write_row(&chart, rabbet_comparison_layer(comparison, row), row);
    fputs("</svg>\n", chart.svg);
    file_write_text(path, check_memory(fclose(chart.svg) == 0 ? text : NULL));
    free(text);
}
