# A stand-in for a user's project.
cmake_minimum_required(VERSION 3.19)
project(application LANGUAGES C)
add_subdirectory(mlp)
add_executable(application main.c)
target_link_libraries(application PRIVATE mlp_placed)
target_link_options(application PRIVATE
  -nostartfiles "-T${CMAKE_SOURCE_DIR}/application.ld" LINKER:--gc-sections)
add_custom_command(TARGET application POST_BUILD
  COMMAND "${CMAKE_OBJCOPY}" -O binary application application.bin)
