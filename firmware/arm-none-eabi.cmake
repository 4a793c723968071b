# CMake toolchain file: a bare-metal Cortex-M. TINYSEC_CORE_FLAGS chooses another core than the
# firmware's own.
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_SYSTEM_PROCESSOR arm)
if(NOT CMAKE_C_COMPILER)
  set(CMAKE_C_COMPILER arm-none-eabi-gcc)
endif()
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)

if(NOT TINYSEC_CORE_FLAGS)
  set(TINYSEC_CORE_FLAGS "-mcpu=cortex-m7 -mthumb -mfpu=fpv5-d16 -mfloat-abi=hard")
endif()
set(CMAKE_C_FLAGS_INIT "${TINYSEC_CORE_FLAGS} -O2 -ffunction-sections -fdata-sections")
set(CMAKE_ASM_FLAGS_INIT "${TINYSEC_CORE_FLAGS}")
