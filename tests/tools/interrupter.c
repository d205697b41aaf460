// Preloaded, it interrupts the process as that closes the first file that it has written.
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdio_ext.h>

__attribute__((visibility("default"))) int fclose(FILE *stream) {
    if (__fwritable(stream) && fileno(stream) >= 0)
        raise(SIGINT);
    int (*real_close)(FILE *) = NULL;
    *(void **)&real_close = dlsym(RTLD_NEXT, "fclose");
    return real_close(stream);
}
