if(RABBET_SANITIZE OR CMAKE_C_FLAGS MATCHES "-fsanitize")
  add_compile_definitions(SANITIZED)
endif()

# Adds objects to the library, and to the archive that the tests link.
function(add_cpu_objects target)
  add_library(${target} OBJECT ${ARGN})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_sources(rabbet PRIVATE $<TARGET_OBJECTS:${target}>)
  target_sources(rabbet_internal PRIVATE $<TARGET_OBJECTS:${target}>)
endfunction()

file(GLOB engine_sources CONFIGURE_DEPENDS *.c layers/*.c steps/*.c)
file(GLOB_RECURSE all_sources CONFIGURE_DEPENDS *.c *.h)
add_custom_command(OUTPUT fingerprint.c DEPENDS fingerprint.cmake ${all_sources}
                   COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR} -DOUTPUT=fingerprint.c
                           -P ${CMAKE_CURRENT_SOURCE_DIR}/fingerprint.cmake)
add_cpu_objects(rabbet_cpu ${engine_sources} ${CMAKE_CURRENT_BINARY_DIR}/fingerprint.c)
set_source_files_properties(steps/int16.c PROPERTIES COMPILE_OPTIONS -ftree-vectorize)

# The kernels are compiled once for each instruction set, with the flags that follow its name.
file(GLOB kernel_sources CONFIGURE_DEPENDS kernels/*.c)
function(add_kernel_objects target isa sources)
  string(TOUPPER ${isa} upper)
  add_cpu_objects(${target} ${sources})
  target_compile_definitions(${target} PRIVATE ISA_${upper} ISA_TEXT="${isa}")
  target_compile_options(${target} PRIVATE -fno-math-errno -ftree-vectorize ${ARGN})
endfunction()

function(add_kernels isa)
  add_kernel_objects(rabbet_kernels_${isa} ${isa} "${kernel_sources}" ${ARGN})
endfunction()

# With a dot product of bytes, only the kernels that use it are compiled again.
function(add_dot_kernels isa)
  set(sources kernels/kernels.c kernels/integer_gemm.c kernels/integer_operands.c kernels/integer_quads.c)
  add_kernel_objects(rabbet_kernels_${isa}_dot ${isa} "${sources}" -DISA_DOT ${ARGN})
endfunction()

# For bfloat16, the float product is compiled again with another multiplication.
function(add_bf16_kernels isa)
  add_kernel_objects(rabbet_kernels_${isa}_bf16 ${isa} kernels/gemm.c -DISA_BF16 ${ARGN})
endfunction()

add_kernels(scalar)
add_bf16_kernels(scalar -Os)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_kernels(avx2 -mavx2 -mfma -mf16c)
  set(avx512_flags -mavx512f -mavx512vl -mavx512bw -mavx512dq -mfma)
  add_kernels(avx512 ${avx512_flags})
  add_dot_kernels(avx512 ${avx512_flags} -mavx512vnni)
  add_bf16_kernels(avx512 ${avx512_flags} -mavx512bf16)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_kernels(neon)
  add_dot_kernels(neon -march=armv8.2-a+dotprod)
endif()
