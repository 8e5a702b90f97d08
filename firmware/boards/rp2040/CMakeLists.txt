# firmware/Makefile runs this, and turns mgrc.bin into a UF2.
cmake_minimum_required(VERSION 3.18)

set(PICO_BOARD pico)
set(PICO_NO_PICOTOOL 1)
set(CMAKE_BUILD_TYPE Release)
# With OPT_OS_PICO, TinyUSB turns all interrupts off around its queue, which would delay the tick.
set(TINYUSB_OPT_OS OPT_OS_NONE)
include(${PICO_SDK_PATH}/pico_sdk_init.cmake)
project(mgrc C CXX ASM)
pico_sdk_init()

file(GLOB own CONFIGURE_DEPENDS *.c ../../core/*.c)
add_executable(mgrc ${own})
# The core is inlined into the tick, hence -flto. The SDK itself cannot be built with it.
set_source_files_properties(${own} PROPERTIES COMPILE_OPTIONS
    "-O2;-flto;-Wall;-Wextra;-Wshadow;-Werror")
target_include_directories(mgrc PRIVATE . ../../core)
target_link_libraries(mgrc pico_runtime pico_time pico_unique_id hardware_adc hardware_pwm
    hardware_spi hardware_watchdog tinyusb_device)
target_compile_definitions(mgrc PRIVATE
    PICO_NO_BINARY_INFO=1 # it holds the date, and the same source must give the same image
    PICO_CXX_DISABLE_ALLOCATION_OVERRIDES=1
    PICO_TIME_DEFAULT_ALARM_POOL_DISABLED=1
    PICO_PANIC_FUNCTION=board_crash
    PICO_STACK_SIZE=0x1000)
set_target_properties(mgrc PROPERTIES LINKER_LANGUAGE C)

# A miss in the flash's cache would cost the tick a microsecond.
pico_set_binary_type(mgrc copy_to_ram)
# The SDK's own versions of these are in the boot ROM, which the emulator lacks.
pico_set_float_implementation(mgrc compiler)
pico_set_double_implementation(mgrc compiler)
pico_set_mem_ops_implementation(mgrc compiler)
pico_set_bit_ops_implementation(mgrc compiler)

add_custom_command(TARGET mgrc POST_BUILD
    COMMAND ${CMAKE_OBJCOPY} -O binary $<TARGET_FILE:mgrc> mgrc.bin)
