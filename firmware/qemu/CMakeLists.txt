# The harness, as an object that links with any model.o (see ../model).
cmake_minimum_required(VERSION 3.19)
project(tinysec_harness LANGUAGES C)

add_executable(harness harness.c)
set_target_properties(harness PROPERTIES SUFFIX .o)
target_include_directories(harness PRIVATE ../model)
target_compile_definitions(harness PRIVATE JOB_ADDRESS=${JOB}u UART_ADDRESS=${UART}u)
target_compile_options(harness PRIVATE -Wall -Wextra)
target_link_options(harness PRIVATE -r -nostdlib)
