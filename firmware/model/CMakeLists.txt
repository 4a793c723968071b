# Compiles an export with the adapter, and links the two into model.o: a relocatable object that
# holds what the adapter can reach and nothing else, so that its section sizes are the true cost.
cmake_minimum_required(VERSION 3.19)
project(tinysec_model LANGUAGES C)

set(TINYSEC_EXPORT "" CACHE PATH "A folder written by `tinysec export`")
if(NOT EXISTS "${TINYSEC_EXPORT}/manifest.json")
  message(FATAL_ERROR "Set TINYSEC_EXPORT to a folder written by `tinysec export`.")
endif()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${TINYSEC_EXPORT}/manifest.json")
file(READ "${TINYSEC_EXPORT}/manifest.json" manifest)
string(JSON name GET "${manifest}" name)
string(TOUPPER "${name}" NAME)
include(calls.cmake)
tinysec_write_calls("${manifest}" "${CMAKE_CURRENT_BINARY_DIR}/tinysec-calls.h")

if(NOT TINYSEC_SECTIONS AND NOT TINYSEC_IN_FLASH)
  # The linker script places the weights, so the kernels need not prefetch them.
  add_compile_definitions("${NAME}_DTCM=")
endif()
add_subdirectory("${TINYSEC_EXPORT}" export)
if(TINYSEC_PROFILED)
  # Records what was inlined where, for the table of layers. It changes no instruction.
  target_compile_options(${name} PRIVATE -gdwarf-4 -g1
    "-fdebug-prefix-map=${CMAKE_SOURCE_DIR}=source" "-fdebug-prefix-map=${CMAKE_BINARY_DIR}=build")
endif()
if(TINYSEC_SECTIONS)
  foreach(memory itcm dtcm axi)
    string(TOUPPER ${memory} MEMORY)
    target_compile_definitions(${name} PRIVATE
      "${NAME}_${MEMORY}=__attribute__((section(\".tinysec_${memory}\")))")
  endforeach()
endif()

# A target name that no export can have.
add_executable(tinysec-model adapter.c)
set_target_properties(tinysec-model PROPERTIES OUTPUT_NAME model SUFFIX .o)
target_include_directories(tinysec-model PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_link_options(tinysec-model PRIVATE -r -nostdlib LINKER:--gc-sections)
foreach(root model stateful rows answers reset infer infer_fixed scores self_test)
  target_link_options(tinysec-model PRIVATE LINKER:--undefined=tinysec_${root})
endforeach()
# Spelt as files, since an export may be named m or c.
target_link_libraries(tinysec-model PRIVATE ${name} -l:libm.a -l:libc.a -l:libgcc.a)
