include(GNUInstallDirs)

find_library(inih_library inih REQUIRED)
find_library(jansson_library jansson REQUIRED)
find_library(stb_library stb REQUIRED)
find_library(zip_library zip REQUIRED)

file(GLOB cli_sources CONFIGURE_DEPENDS *.c)
list(FILTER cli_sources EXCLUDE REGEX "/main\\.c$")

# The fuzzer links all but main.
add_library(rabbet_command OBJECT ${cli_sources})
target_include_directories(rabbet_command PUBLIC ${PROJECT_SOURCE_DIR}/include INTERFACE ${PROJECT_SOURCE_DIR})
target_link_libraries(rabbet_command PUBLIC ${inih_library} ${jansson_library} ${stb_library} ${zip_library} m)

add_executable(rabbet_cli main.c)
target_link_libraries(rabbet_cli PRIVATE rabbet_command rabbet)

# The installed command finds the library beside it, wherever the prefix is.
file(RELATIVE_PATH library_folder ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(rabbet_cli PROPERTIES OUTPUT_NAME rabbet RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
                                            INSTALL_RPATH "$ORIGIN/${library_folder}")
install(TARGETS rabbet_cli)

add_custom_command(TARGET rabbet_cli POST_BUILD BYPRODUCTS rabbet.1
                   COMMAND ${CMAKE_COMMAND} -DCOMMAND=$<TARGET_FILE:rabbet_cli> -DOUTPUT=rabbet.1
                           -P ${CMAKE_CURRENT_SOURCE_DIR}/manual.cmake)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/rabbet.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
