# The module is built where the toolkit and cuDNN are found. CUDAToolkit_ROOT and CUDNN_ROOT say where.
find_package(CUDAToolkit 12.8 QUIET)
set(cudnn_hints ${CUDNN_ROOT} $ENV{CUDNN_ROOT} ${CUDAToolkit_LIBRARY_ROOT} ${CUDAToolkit_BIN_DIR}/..)
find_path(RABBET_CUDNN_FOLDER cudnn_graph.h HINTS ${cudnn_hints} PATH_SUFFIXES include)
find_library(RABBET_CUDNN_LIBRARY NAMES cudnn libcudnn.so.9 HINTS ${cudnn_hints} PATH_SUFFIXES lib lib64)
if(RABBET_CUDNN_FOLDER)
  # Its operation for attention came with 9.13.
  file(STRINGS ${RABBET_CUDNN_FOLDER}/cudnn_graph.h cudnn_attention REGEX OPERATION_SDPA_FWD_DESCRIPTOR)
endif()
if(NOT TARGET CUDA::nvrtc OR NOT TARGET CUDA::cublasLt OR NOT RABBET_CUDNN_LIBRARY OR NOT cudnn_attention)
  message(NOTICE "Skipping the CUDA back end and its tests: they need CUDA 12.8 and cuDNN 9.13, or later ones")
  return()
endif()

file(GLOB kernel_files CONFIGURE_DEPENDS kernels/*)
add_custom_command(OUTPUT kernel_files.c DEPENDS embed.cmake ${kernel_files}
                   COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}/kernels -DOUTPUT=kernel_files.c
                           -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake)

# All that works without a GPU, which the tests link with a device of their own.
file(GLOB planning_sources CONFIGURE_DEPENDS *.c ops/*.c)
set(base_sources arena.c error.c file.c machine.c map.c vector.c)
list(TRANSFORM base_sources PREPEND ${PROJECT_SOURCE_DIR}/src/base/)
add_library(rabbet_cuda_planning OBJECT ${planning_sources} ${base_sources} device/compiler.c kernel_files.c)
target_include_directories(rabbet_cuda_planning PUBLIC . ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(rabbet_cuda_planning PUBLIC CUDA::nvrtc Threads::Threads m)
target_link_options(rabbet_cuda_planning INTERFACE LINKER:--as-needed)

add_library(rabbet_cuda MODULE device/blas.c device/device.c device/dnn.c device/dnn_graph.c)
target_include_directories(rabbet_cuda SYSTEM PRIVATE ${RABBET_CUDNN_FOLDER})
target_link_libraries(rabbet_cuda PRIVATE rabbet_cuda_planning CUDA::cudart CUDA::cublasLt ${RABBET_CUDNN_LIBRARY})
set_target_properties(rabbet_cuda PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set_target_properties(rabbet_cuda PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS rabbet_cuda DESTINATION ${CMAKE_INSTALL_LIBDIR})

if(RABBET_TESTS)
  add_subdirectory(${PROJECT_SOURCE_DIR}/tests/cuda ${PROJECT_BINARY_DIR}/tests/cuda)
endif()
