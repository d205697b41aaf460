# What comes first when pip builds the package.

# A newer compiler's warnings must not stop an installation.
add_compile_options(-w)

# pip cannot install what the build needs from the system, so this names all that is missing at once.
function(note_missing header package)
  find_path(folder ${header} PATH_SUFFIXES dlpack stb NO_CACHE)
  if(NOT folder)
    set(missing "${missing} ${package}" PARENT_SCOPE)
  endif()
endfunction()

note_missing(dlpack.h libdlpack-dev)
note_missing(ini.h libinih-dev)
note_missing(jansson.h libjansson-dev)
note_missing(stb_image.h libstb-dev)
note_missing(xxhash.h libxxhash-dev)
note_missing(zip.h libzip-dev)
find_package(Python 3.11 QUIET COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  string(APPEND missing " python3-dev")
endif()
if(missing)
  message(FATAL_ERROR "Rabbet's build needs packages that are missing. On Debian or Ubuntu:\n"
                      "  sudo apt-get install${missing}")
endif()
