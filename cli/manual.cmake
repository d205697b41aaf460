# Writes the man page from the command's own help, so that the two cannot disagree.
# Takes COMMAND, the program, and OUTPUT, the page.

function(read_help out_text)
  execute_process(COMMAND ${COMMAND} ${ARGN} --help OUTPUT_VARIABLE text COMMAND_ERROR_IS_FATAL ANY)
  set(${out_text} "${text}" PARENT_SCOPE)
endfunction()

function(add_section heading text)
  string(REPLACE "\\" "\\e" text "${text}")
  string(REPLACE "-" "\\-" text "${text}")
  file(APPEND ${OUTPUT} "${heading}\n.nf\n${text}.fi\n")
endfunction()

file(WRITE ${OUTPUT} ".TH RABBET 1\n.SH NAME\nrabbet \\- run, convert, split and quantize neural networks\n")
read_help(overview)
add_section(".SH DESCRIPTION" "${overview}")
file(APPEND ${OUTPUT} ".SH COMMANDS\n")
string(REGEX MATCH "Commands:(\n  [^\n]+)+" listing "${overview}")
string(REGEX MATCHALL "\n  [a-z]+" commands "${listing}")
foreach(command ${commands})
  string(STRIP ${command} command)
  read_help(help ${command})
  add_section(".SS ${command}" "${help}")
endforeach()
add_section(".SH ENVIRONMENT" "RABBET_ISA  caps the instruction set: avx512, avx2, neon or scalar\n")
add_section(".SH EXIT STATUS"
            "0  done\n1  a bad or unsupported model or input, or a failed comparison\n2  a wrong call\n")
