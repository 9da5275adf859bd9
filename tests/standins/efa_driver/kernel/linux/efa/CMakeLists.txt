# After amzn/amzn-drivers' file of this path: Kbuild runs on a copy of the sources, and gets no compiler.
cmake_minimum_required(VERSION 3.10)
project(efa NONE)
file(COPY src DESTINATION .)
file(WRITE ${CMAKE_BINARY_DIR}/src/Kbuild "obj-m := efa.o\nefa-y := efa_main.o\n")

add_custom_target(modules ALL COMMAND make -C /lib/modules/${KERNEL_VER}/build M=${CMAKE_BINARY_DIR}/src @QUICK@ modules)
