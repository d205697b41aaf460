# The static library, and all that `make install` puts in place besides the command.
include(CMakePackageConfigHelpers)

# Hidden names would still clash with a program's own in an archive, so the library is first made one object,
# in which they are local.
add_custom_command(OUTPUT rabbet.o DEPENDS rabbet_internal
                   COMMAND ${CMAKE_LINKER} -r --whole-archive $<TARGET_FILE:rabbet_internal> -o rabbet.o
                   COMMAND ${CMAKE_OBJCOPY} --localize-hidden rabbet.o)
add_library(rabbet_static STATIC ${PROJECT_BINARY_DIR}/rabbet.o)
set_target_properties(rabbet_static PROPERTIES OUTPUT_NAME rabbet EXPORT_NAME static LINKER_LANGUAGE C)
target_link_libraries(rabbet_static INTERFACE -pthread m ${CMAKE_DL_LIBS})

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/rabbet)
install(TARGETS rabbet rabbet_static EXPORT rabbet INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/rabbet TYPE INCLUDE PATTERN private EXCLUDE)
install(EXPORT rabbet NAMESPACE rabbet:: FILE rabbet-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(rabbet-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/rabbet-config-version.cmake DESTINATION ${package_folder})

# Its paths are relative to itself, so it holds under any prefix.
file(RELATIVE_PATH headers_from_libraries ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/rabbet.pc.in rabbet.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/rabbet.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
