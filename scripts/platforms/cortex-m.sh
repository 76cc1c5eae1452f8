# Embedded models on Cortex-M cores, with no operating system, under QEMU.

configurations+=(cortex-m)
summaries["cortex-m"]="nnet codegen --embed on Cortex-M cores, run under QEMU"
packages_for["cortex-m"]="gcc-arm-none-eabi libnewlib-arm-none-eabi libstdc++-arm-none-eabi-newlib"
packages_for["cortex-m"]+=" qemu-system-arm make"

# Meson builds only the desktop's side. The tests cross-compile with the example's Makefile.
set_up_cortex-m() {
    options=(-Donly=embedded -Dquick=true)
}
