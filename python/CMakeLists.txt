# The Python package: importable from build/python in a development build, and installed for a wheel.
find_package(Python 3.11 COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  message(NOTICE "Skipping the Python package: it needs the headers of Python 3.11 or later")
  return()
endif()

set(package ${CMAKE_CURRENT_BINARY_DIR}/rabbet)
file(GLOB extension_sources CONFIGURE_DEPENDS extension/*.c)
add_library(rabbet_python MODULE ${extension_sources})
target_link_libraries(rabbet_python PRIVATE rabbet Python::Module)
target_compile_definitions(rabbet_python PRIVATE Py_LIMITED_API=0x030b0000 PY_SSIZE_T_CLEAN)
# Python's type slots hold functions as void pointers.
target_compile_options(rabbet_python PRIVATE -Wno-pedantic)
set_target_properties(rabbet_python PROPERTIES PREFIX "" OUTPUT_NAME _core SUFFIX .abi3.so
                                               LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN)

if(SKBUILD)
  include(wheel.cmake)
  return()
endif()

file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/rabbet rabbet/[a-z]* rabbet/_*.py)
foreach(module ${modules})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/rabbet/${module} ${package}/${module} SYMBOLIC)
endforeach()
