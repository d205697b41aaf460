file(GLOB fuzzer_sources CONFIGURE_DEPENDS *.c)
add_executable(fuzzer EXCLUDE_FROM_ALL ${fuzzer_sources})
target_link_libraries(fuzzer PRIVATE rabbet_command rabbet_internal)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer LINKER:--wrap=_Exit,--wrap=mmap)
