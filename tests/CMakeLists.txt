find_library(cmocka_library cmocka REQUIRED)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC rabbet_internal ${cmocka_library})

# Each unit/NAME_test.c is a program.
file(GLOB unit_tests CONFIGURE_DEPENDS unit/*_test.c)
foreach(source ${unit_tests})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support)
  add_test(NAME ${name} COMMAND ${name})
endforeach()

target_compile_definitions(threads_test PRIVATE DIGITS_MODEL="${PROJECT_SOURCE_DIR}/examples/digits/digits.onnx")

file(GLOB kernel_suites CONFIGURE_DEPENDS kernels/*.c)
target_sources(kernels_test PRIVATE ${kernel_suites})

# What the Python tests drive.
add_library(toy MODULE ../examples/backend/toy.c)
target_include_directories(toy PRIVATE ../include)
add_library(toy_device MODULE tools/toy_device.c)
target_include_directories(toy_device PRIVATE ../include)
add_library(interrupter MODULE tools/interrupter.c)

add_executable(allocation_probe tools/allocation_probe.c)
target_link_libraries(allocation_probe PRIVATE rabbet_internal)
foreach(function malloc calloc realloc aligned_alloc posix_memalign mmap
                 arena_allocate arena_buffer arena_copy arena_text arena_string)
  target_link_options(allocation_probe PRIVATE LINKER:--wrap=${function})
endforeach()

add_executable(custom_op ../examples/custom_op/main.c)
target_link_libraries(custom_op PRIVATE rabbet)

add_executable(list_operators tools/list_operators.c)
target_link_libraries(list_operators PRIVATE rabbet_internal)
add_executable(list_tflite_schema tools/list_tflite_schema.c)
target_link_libraries(list_tflite_schema PRIVATE rabbet_internal)

add_library(unoptimized MODULE tools/skip_passes.c)
target_link_libraries(unoptimized PRIVATE -Wl,--whole-archive rabbet_internal -Wl,--no-whole-archive)
target_link_options(unoptimized PRIVATE LINKER:--wrap=passes_optimize)
