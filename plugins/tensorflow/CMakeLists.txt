# The TensorFlow plug-in, which lies in the Python package. It finds TensorFlow's functions when it is loaded.
find_library(jansson_library jansson REQUIRED)

file(GLOB plugin_sources CONFIGURE_DEPENDS *.c)
add_library(rabbet_tensorflow MODULE ${plugin_sources})
target_link_libraries(rabbet_tensorflow PRIVATE rabbet ${jansson_library} Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(rabbet_tensorflow PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python/rabbet
                                                   INSTALL_RPATH $ORIGIN)
if(SKBUILD)
  install(TARGETS rabbet_tensorflow DESTINATION rabbet COMPONENT wheel)
endif()
