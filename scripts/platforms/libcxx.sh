# Clang with LLVM's own standard library, as on macOS.

configurations+=(libcxx)
summaries["libcxx"]="Clang with libc++"
packages_for["libcxx"]="clang-19 libc++-19-dev libc++abi-19-dev"

set_up_libcxx() {
    compiler=(CXX=clang++-19)
    options=(-Dquick=true -Dinstruction_set=native -Dcpp_args=-stdlib=libc++
        -Dcpp_link_args=-stdlib=libc++)
}
