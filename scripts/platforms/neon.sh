# 64-bit Arm, under qemu-user.

configurations+=(neon)
summaries["neon"]="GCC for 64-bit Arm, run under qemu-user"
packages_for["neon"]="g++-aarch64-linux-gnu qemu-user"
slowdowns["neon"]=4
launchers["neon"]="qemu-aarch64 -L /usr/aarch64-linux-gnu"

set_up_neon() {
    options=(-Dprograms=false -Dinstruction_set=portable --cross-file scripts/platforms/neon.ini)
}
