# Writes the files in FOLDER as C arrays in OUTPUT. Strings would be longer than the standard allows.
file(GLOB names RELATIVE ${FOLDER} ${FOLDER}/*.cu ${FOLDER}/*.cuh)
list(LENGTH names count)
foreach(name ${names})
  file(READ ${FOLDER}/${name} digits HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes ${digits})
  string(APPEND quoted_names "\"${name}\",\n")
  string(APPEND texts "(const char[]){${bytes}0},\n")
endforeach()
string(SHA256 digest "${texts}")
file(WRITE ${OUTPUT} "#include \"device/compiler.h\"
const char *const kernel_file_names[] = {${quoted_names}};
const char *const kernel_file_texts[] = {${texts}};
const int kernel_file_count = ${count};
const char kernel_files_digest[] = \"${digest}\";
")
