# The ways into a user's build: CMake, pkg-config and a plain install.

configurations+=(cmake)
summaries["cmake"]="users' projects: FetchContent, add_subdirectory, find_package and pkg-config"
packages_for["cmake"]="cmake make git g++-mingw-w64-x86-64-posix clang-19"

set_up_cmake() {
    options=(-Donly=packaging)
}
