# What a wheel holds beside the modules. It cannot hold links, so each library goes in once, under its soname.
set_target_properties(rabbet_cli PROPERTIES INSTALL_RPATH $ORIGIN)
# This older kind of search path also serves the libraries that the command's libraries need.
target_link_options(rabbet_cli PRIVATE LINKER:--disable-new-dtags)

install(TARGETS rabbet_python rabbet_cli DESTINATION rabbet COMPONENT wheel)
install(FILES $<TARGET_FILE:rabbet> RENAME $<TARGET_SONAME_FILE_NAME:rabbet> DESTINATION rabbet COMPONENT wheel)
install(PROGRAMS command.py RENAME rabbet DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
if(TARGET rabbet_cuda)
  set_target_properties(rabbet_cuda PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS rabbet_cuda DESTINATION rabbet COMPONENT wheel)
endif()

# The command's libraries come along, with their licences, but for those that Python itself needs.
install(CODE [[
  file(GET_RUNTIME_DEPENDENCIES EXECUTABLES $<TARGET_FILE:rabbet_cli> RESOLVED_DEPENDENCIES_VAR libraries
       PRE_EXCLUDE_REGEXES "^ld-" "^lib(c|m|dl|pthread|z|crypto|rabbet)\\.so")
  foreach(library ${libraries})
    cmake_path(GET library FILENAME name)
    file(COPY_FILE ${library} ${CMAKE_INSTALL_PREFIX}/rabbet/${name})
    execute_process(COMMAND dpkg-query --search */${name} OUTPUT_VARIABLE owner)
    string(REGEX MATCH "^[^:]+" package "${owner}")
    file(INSTALL /usr/share/doc/${package}/copyright DESTINATION ${CMAKE_INSTALL_PREFIX}/rabbet/licences
         RENAME ${name}.txt OPTIONAL)
  endforeach()
]] COMPONENT wheel)
