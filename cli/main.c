#include <errno.h>
#include <locale.h>
#include <signal.h>
#include <stdio.h>

#include "command.h"

static const Command *const commands[] = {&run_command,     &bench_command,     &inspect_command,
                                          &convert_command, &partition_command, &quantize_command,
                                          &compare_command, &build_command};

static void print_overview(FILE *stream) {
    fputs("Rabbet compiles and runs neural networks.\n\n"
          "Usage: rabbet COMMAND MODEL [options]\n"
          "       rabbet COMMAND --help\n"
          "       rabbet --version\n\n"
          "Commands:\n",
          stream);
    for (int i = 0; i < COUNT_OF(commands); i++)
        fprintf(stream, "  %-10s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\nExample:\n  rabbet run model.onnx -i photo.png\n", stream);
}

static const Command *find_command(const char *name) {
    Texts names = {0};
    for (int i = 0; i < COUNT_OF(commands); i++) {
        if (text_equal(commands[i]->name, name))
            return commands[i];
        texts_add(&names, commands[i]->name);
    }
    const char *hint = texts_suggest(names, name);
    fail_usage("there is no command '%s'%s", name,
               *hint ? hint : text_format("; the commands are %s", texts_join(names, ", ")));
}

static void perform(const Command *command, int count, char **words) {
    Call call = command_parse(command, count, words);
    if (call.help)
        command_print_help(command);
    else
        command->perform(&call);
}

int main(int argc, char **argv) {
    // Names are UTF-8 whatever the user's locale is, and numbers keep their decimal point.
    setlocale(LC_CTYPE, "C.UTF-8");
    // A write past the file size limit then fails like any other, and is cleaned up.
    signal(SIGXFSZ, SIG_IGN);
    if (argc < 2) {
        print_overview(stderr);
        fail_usage("a command is needed");
    }
    const char *first = argv[1];
    if (text_equal(first, "--version") || text_equal(first, "-V"))
        printf("rabbet %s\n", rabbet_version());
    else if (text_equal(first, "help") && argc > 2)
        command_print_help(find_command(argv[2]));
    else if (text_equal(first, "help") || text_equal(first, "--help") || text_equal(first, "-h"))
        print_overview(stdout);
    else
        perform(find_command(first), argc - 1, argv + 1);
    if (fflush(stdout) != 0 || ferror(stdout))
        fail("standard output: %s", strerror(errno));
    return 0;
}
