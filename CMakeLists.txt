cmake_minimum_required(VERSION 3.22)
project(rabbet VERSION 0.1.0 LANGUAGES C)

option(RABBET_CLI "Build the rabbet command" ON)
option(RABBET_TESTS "Build the C tests" OFF)
option(RABBET_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(RABBET_FUZZ "Build the fuzzer, with Clang. Nothing else in such a build is fit for use." OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla -Werror
                    -Wno-missing-field-initializers)
if(RABBET_SANITIZE)
  add_compile_options(-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()
if(RABBET_FUZZ)
  # Tracing comparisons would halve the speed, and the mutators know the formats.
  add_compile_options(-fsanitize=fuzzer-no-link -fno-sanitize-coverage=trace-cmp)
  add_compile_definitions(FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
endif()

find_package(Threads REQUIRED)
find_path(RABBET_DLPACK_FOLDER dlpack.h PATH_SUFFIXES dlpack REQUIRED)
find_path(RABBET_XXHASH_FOLDER xxhash.h REQUIRED)

# The tests reach inside the library, so they link its objects as an archive.
file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.c)
list(FILTER library_sources EXCLUDE REGEX "/src/backends/")
add_library(rabbet_objects OBJECT ${library_sources})
target_include_directories(rabbet_objects PUBLIC include src)
target_include_directories(rabbet_objects SYSTEM PUBLIC ${RABBET_DLPACK_FOLDER} ${RABBET_XXHASH_FOLDER})
target_compile_definitions(rabbet_objects PRIVATE RABBET_VERSION="${PROJECT_VERSION}")
target_link_libraries(rabbet_objects PUBLIC Threads::Threads m ${CMAKE_DL_LIBS})

# The portable kernels rely on the compiler for their vector loops. Nothing reads errno after mathematics.
file(GLOB op_sources CONFIGURE_DEPENDS src/ops/*.c src/graph/convert.c)
set_source_files_properties(${op_sources} PROPERTIES COMPILE_OPTIONS "-fno-math-errno;-ftree-vectorize")

# Most of the code only reads, checks and rewrites graphs, and is better small than fast.
file(GLOB_RECURSE graph_sources CONFIGURE_DEPENDS src/api/*.c src/driver/*.c src/formats/*.c src/passes/*.c)
set_source_files_properties(${graph_sources} PROPERTIES COMPILE_OPTIONS
                            "$<$<CONFIG:Release>:-Os;-fno-asynchronous-unwind-tables>")

add_library(rabbet SHARED)
target_link_libraries(rabbet PRIVATE rabbet_objects)
target_include_directories(rabbet PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
set_target_properties(rabbet PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)

include(GNUInstallDirs)

add_library(rabbet_internal STATIC EXCLUDE_FROM_ALL)
target_link_libraries(rabbet_internal PUBLIC rabbet_objects)

add_subdirectory(src/backends/cpu)
add_subdirectory(src/backends/cuda)

include(cmake/install.cmake)

if(RABBET_CLI)
  add_subdirectory(cli)
endif()

if(SKBUILD OR (RABBET_TESTS AND NOT CMAKE_CROSSCOMPILING))
  add_subdirectory(python)
  add_subdirectory(plugins/tensorflow)
endif()

add_executable(varying_shapes EXCLUDE_FROM_ALL bench/varying_shapes.c)
target_link_libraries(varying_shapes PRIVATE rabbet)

add_executable(classify EXCLUDE_FROM_ALL examples/classify.c)
target_link_libraries(classify PRIVATE rabbet)

if(RABBET_CLI AND (RABBET_FUZZ OR RABBET_TESTS))
  add_subdirectory(tests/fuzz)
endif()

if(RABBET_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
