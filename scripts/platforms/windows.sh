# 64-bit Windows, under Wine.

configurations+=(windows)
summaries["windows"]="MinGW's GCC for Windows, run under Wine"
# Without its preloader, Wine may find the addresses that it needs taken, and not start a program.
packages_for["windows"]="g++-mingw-w64-x86-64-posix libz-mingw-w64-dev wine64 wine64-preloader graphviz"
slowdowns["windows"]=3
launchers["windows"]="scripts/platforms/wine"

# build_libcsv_for_windows PREFIX: Debian has it for Linux alone, so this compiles Debian's source.
build_libcsv_for_windows() (
    mkdir -p "$1/libcsv/lists/partial" && cd "$1/libcsv" || return
    local apt=(apt-get -qq -o "Dir::Etc::SourceList=$PWD/sources.list" -o Dir::Etc::SourceParts=-
        -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD" -o "APT::Sandbox::User=$(id -un)")
    # shellcheck disable=SC2016 # apt fills these in
    apt-get indextargets --no-release-info --format 'deb-src $(REPO_URI) $(RELEASE) main' \
        'Created-By: Packages' "Release: $(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)" |
        head -n 1 >sources.list
    "${apt[@]}" update && "${apt[@]}" source --download-only libcsv &&
        tar -xf libcsv_*.orig.tar.* --strip-components=1 &&
        x86_64-w64-mingw32-gcc-posix -O2 -c libcsv.c && cp csv.h "$1/include" &&
        x86_64-w64-mingw32-ar rcs "$1/lib/libcsv.a" libcsv.o && rm -r "$1/libcsv"
)

set_up_windows() {
    local library prefix=${XDG_CACHE_HOME:-$HOME/.cache}/nnet/windows
    # These are headers alone, and so serve any system. The rest of /usr/include does not.
    mkdir -p "$prefix/include" "$prefix/lib/pkgconfig"
    for library in boost CLI doctest eigen3 hwy nlohmann protozero; do
        ln -sfn "/usr/include/$library" "$prefix/include/$library"
    done
    printf 'Name: CLI11\nDescription:\nVersion: %s\n' "$(pkg-config --modversion CLI11)" \
        >"$prefix/lib/pkgconfig/CLI11.pc"
    [[ -f $prefix/lib/libcsv.a ]] || build_libcsv_for_windows "$prefix" ||
        echo "dev: libcsv's source cannot be had, so the tests of CSV files are skipped" >&2
    printf "[constants]\nproject = '%s'\nprefix = '%s'\n" "$PWD" "$prefix" >"$prefix/constants.ini"
    options=(-Dquick=true -Dinstruction_set=native
        --cross-file "$prefix/constants.ini" --cross-file scripts/platforms/windows.ini)
}
