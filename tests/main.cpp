// Compiles doctest's runner and main() once, for every test program.
#ifndef _WIN32
#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>
#else
#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <string_view>

#include "support/children.hpp"

int main(int argc, char** argv) {
    if (argc > 2 && std::string_view{argv[1]} == "--play")
        children::part::play(argv[2], {argv + 3, argv + argc});
    return doctest::Context{argc, argv}.run();
}
#endif
