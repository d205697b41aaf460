# The CUDA back end, with the host for its device.
add_library(cuda_on_host MODULE host_device.c host_library.c host_threads.c
            ${PROJECT_SOURCE_DIR}/src/graph/minifloat.c)
target_link_libraries(cuda_on_host PRIVATE rabbet_cuda_planning ${CMAKE_DL_LIBS})
target_compile_definitions(cuda_on_host PRIVATE SHIM_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}"
                           KERNEL_FOLDER="${PROJECT_SOURCE_DIR}/src/backends/cuda/kernels")
