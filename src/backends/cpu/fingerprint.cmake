# Writes OUTPUT, a C file with a hash of the sources under FOLDER. Packed weights are keyed by it.
file(GLOB_RECURSE sources ${FOLDER}/*.c ${FOLDER}/*.h)
set(hashes "")
foreach(source ${sources})
  file(SHA256 ${source} hash)
  string(APPEND hashes ${hash})
endforeach()
string(SHA256 hash "${hashes}")
file(WRITE ${OUTPUT} "const char cpu_fingerprint[] = \"${hash}\";\n")
