# The newest GCC and Highway of conda-forge, with this system's C library and other packages.

configurations+=(newest)
summaries["newest"]="the newest GCC and Highway of conda-forge, for this processor"

set_up_newest() {
    local home=${XDG_CACHE_HOME:-$HOME/.cache}/nnet/newest system
    local gcc=$home/bin/x86_64-conda-linux-gnu-g++
    [[ -x $gcc ]] || conda_install "$home" gxx_linux-64 libhwy || return
    system=$(g++ -print-multiarch)
    compiler=("CXX=$gcc --sysroot=/ -B/usr/lib/$system -idirafter /usr/include/$system"
        "LDFLAGS=-Wl,-rpath,$home/lib:/usr/lib/$system")
    options=(-Dinstruction_set=native "--pkg-config-path=$home/lib/pkgconfig")
}
