# One binary for many x86-64 processors, of which the old ones are emulated.

configurations+=(dispatch)
summaries["dispatch"]="one binary that picks SSE2, AVX2 or AVX-512 at run time, under qemu-user"
packages_for["dispatch"]="cmake make git qemu-user"

set_up_dispatch() {
    options=(-Donly=dispatch)
}
